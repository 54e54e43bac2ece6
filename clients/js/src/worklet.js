// Runs on the audio thread, which is not throttled in a hidden tab.

const BLOCK_SECONDS = 0.08;
const RENDER_QUANTUM_SAMPLES = 128;

registerProcessor(
  "screenasr-capture",
  class extends AudioWorkletProcessor {
    #block = new Int16Array(Math.round(BLOCK_SECONDS * sampleRate));
    #sampleCount = 0;
    #peakLevel = 0;
    #isStopped = false;

    constructor() {
      super();
      this.port.onmessage = () => {
        this.#isStopped = true;
        this.#postBlock();
      };
    }

    process([input]) {
      if (this.#isStopped) return false;
      // An ended source has no channels. Silence replaces it, so that media time keeps advancing.
      for (const sample of input[0] ?? new Float32Array(RENDER_QUANTUM_SAMPLES)) {
        this.#peakLevel = Math.max(this.#peakLevel, Math.abs(sample));
        this.#block[this.#sampleCount++] = Math.max(-1, Math.min(1, sample)) * 32767;
        if (this.#sampleCount === this.#block.length) this.#postBlock();
      }
      return true;
    }

    #postBlock() {
      this.port.postMessage({ pcm: this.#block.slice(0, this.#sampleCount), level: this.#peakLevel, isLast: this.#isStopped });
      this.#sampleCount = this.#peakLevel = 0;
    }
  },
);
