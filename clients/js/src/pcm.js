const INT16_SCALE = 2 ** 15;
const MAX_FLOAT_SAMPLE = 100; // A mix may exceed 1, but values above this are on an integer scale.

export function toBytes(data) {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw new TypeError(`expected a typed array or an ArrayBuffer, not ${data?.constructor?.name ?? data}`);
}

/** Bytes are returned unchanged. An Int16Array or a float array is converted to `encoding`. */
export function encodeSamples(pcm, encoding) {
  const bytes = toBytes(pcm);
  const arrayType = pcm[Symbol.toStringTag]; // Unlike `instanceof`, this works for an array from another realm.
  if (!(pcm.BYTES_PER_ELEMENT > 1) || arrayType === (encoding === "f32le" ? "Float32Array" : "Int16Array")) return bytes;
  if (arrayType === "Int16Array") return toBytes(Float32Array.from(pcm, (sample) => sample / INT16_SCALE));
  if (!arrayType.startsWith("Float")) throw new TypeError(`pcm must be bytes, an Int16Array or a float array, not ${arrayType}`);
  if (!pcm.every((sample) => Math.abs(sample) <= MAX_FLOAT_SAMPLE)) throw new RangeError("float samples in pcm must be numbers from -1 to 1");
  if (encoding === "f32le") return toBytes(Float32Array.from(pcm));
  return toBytes(Int16Array.from(pcm, (sample) => Math.max(-INT16_SCALE, Math.min(Math.round(sample * INT16_SCALE), INT16_SCALE - 1))));
}
