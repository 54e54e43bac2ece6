"""Converts typed samples to a stream's encoding."""

import struct
from collections.abc import Buffer

from screenasr_client.protocol import Encoding

_INT16_SCALE = 2**15
_MAX_FLOAT_SAMPLE = 100.0  # A mix may exceed 1, but values above this are on an integer scale.


def encode_samples(pcm: Buffer, encoding: Encoding) -> bytes:
    """Bytes are returned unchanged. An array of int16, float32 or float64 is converted to `encoding`."""
    view = memoryview(pcm)
    data, sample_format = view.tobytes(), view.format.lstrip("@=<")
    if sample_format in ("B", "b", "c", "h" if encoding == "s16le" else "f"):
        return data
    if sample_format not in ("h", "f", "d"):
        raise TypeError(f"pcm must be bytes, or samples of int16, float32 or float64, not {view.format!r}")
    samples = [sample for (sample,) in struct.iter_unpack(f"<{sample_format}", data)]
    if sample_format == "h":
        samples = [sample / _INT16_SCALE for sample in samples]
    elif not all(abs(sample) <= _MAX_FLOAT_SAMPLE for sample in samples):
        raise ValueError("float samples in pcm must be numbers from -1 to 1")
    if encoding == "f32le":
        return struct.pack(f"<{len(samples)}f", *samples)
    integers = (max(-_INT16_SCALE, min(round(sample * _INT16_SCALE), _INT16_SCALE - 1)) for sample in samples)
    return struct.pack(f"<{len(samples)}h", *integers)
