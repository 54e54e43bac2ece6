// Browser capture: media streams to PCM, and a shared screen to its changed frames.

import { ClientError, sleep } from "./socket.js";

const DEVICE_LATENCY_SECONDS = 0.2; // Audio that may still be between the device and the worklet.
const DRAIN_TIMEOUT_SECONDS = 2;
const MAX_FRAME_SIDE_PIXELS = 3840;
const THUMBNAIL_DOWNSCALE_FACTOR = 4;
const MIN_CHANGE_LEVELS = 12; // Of a thumbnail pixel's 8-bit green channel.
const JPEG_QUALITY = 0.9;

export async function captureAudio(streams) {
  const audioStreams = streams.filter((stream) => stream.getAudioTracks().length);
  if (!audioStreams.length) throw new ClientError("no_audio", "none of the streams has an audio track");
  const context = new AudioContext(); // At the default rate, since Firefox cannot connect a device at any other.
  await context.audioWorklet.addModule(new URL("./worklet.js", import.meta.url));
  const node = new AudioWorkletNode(context, "screenasr-capture", { channelCount: 1, channelCountMode: "explicit" });
  const sources = audioStreams.map((stream) => context.createMediaStreamSource(stream));
  for (const source of sources) source.connect(node);
  node.connect(context.destination); // The node outputs silence, but only a connected node is guaranteed to run.
  let drained = null;
  return {
    sampleRate: context.sampleRate,
    // The port queues messages until `onmessage` is set, so audio captured while connecting is not lost.
    start(onAudio) {
      drained = Promise.withResolvers();
      node.port.onmessage = ({ data }) => {
        onAudio(data.pcm, data.level);
        if (data.isLast) drained.resolve();
      };
      context.resume();
    },
    async stop() {
      await sleep(DEVICE_LATENCY_SECONDS);
      node.port.postMessage("stop");
      await Promise.race([drained?.promise, sleep(DRAIN_TIMEOUT_SECONDS)]);
      for (const source of sources) source.disconnect();
      await context.close();
    },
  };
}

/** Call `sample` from the audio callback: a hidden tab throttles animation frames and timers. */
export class ScreenSampler {
  #video = document.createElement("video");
  #ignoredRegions;
  #previousPixels = null; // The thumbnail of the last frame returned.

  constructor(stream, { ignore = [] } = {}) {
    this.#ignoredRegions = ignore;
    this.#video.muted = true;
    this.#video.srcObject = new MediaStream(stream.getVideoTracks());
    this.#video.play().catch(() => {}); // The track may end before playback starts.
  }

  async sample() {
    const { videoWidth, videoHeight } = this.#video;
    if (!videoWidth) return null;
    const scale = Math.min(1, MAX_FRAME_SIDE_PIXELS / Math.max(videoWidth, videoHeight));
    const thumbnail = this.#drawFrame(scale / THUMBNAIL_DOWNSCALE_FACTOR);
    const pixels = thumbnail.getImageData(0, 0, thumbnail.canvas.width, thumbnail.canvas.height).data;
    if (!this.#hasChanged(pixels)) return null;
    this.#previousPixels = pixels;
    return this.#drawFrame(scale).canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
  }

  forget() {
    this.#previousPixels = null;
  }

  #hasChanged(pixels) {
    if (this.#previousPixels?.length !== pixels.length) return true;
    for (let index = 1; index < pixels.length; index += 4) {
      if (Math.abs(pixels[index] - this.#previousPixels[index]) >= MIN_CHANGE_LEVELS) return true;
    }
    return false;
  }

  #drawFrame(scale) {
    const [width, height] = [this.#video.videoWidth, this.#video.videoHeight].map((side) => Math.ceil(side * scale));
    const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    context.imageSmoothingQuality = "medium";
    context.drawImage(this.#video, 0, 0, width, height);
    context.fillStyle = "gray";
    for (const region of this.#ignoredRegions) context.fillRect(...region.map((value) => value * scale));
    return context;
  }
}
