// A recording session: uploads a file, then plays it with its captions.

import { createElement, getElement, showNotice } from "./dom.js";
import { glossary } from "./glossary.js";
import { callUploadApi } from "./server.js";
import { renderTranscript } from "./transcripts/render.js";
import { TranscriptSession } from "./transcripts/session.js";
import { createRecord } from "./transcripts/store.js";

const SEEK_TOLERANCE_SECONDS = 0.01;

const waitForEvent = (target, eventName) => new Promise((resolve) => target.addEventListener(eventName, resolve, { once: true }));

export class RecordingSession extends TranscriptSession {
  #file;
  #objectUrl = null;
  #frameDecoder = null; // A second video element, so that decoding a frame does not seek the player.
  #frameQueue = Promise.resolve(); // Serializes the seeks of the frame decoder.

  constructor(file) {
    super(createRecord(file.name.replace(/\.[^.]+$/, ""), null));
    this.#file = file;
  }

  async fetchTranscript(shouldReadScreen, signal) {
    const onProgress = (done, total) => {
      getElement("upload-status").textContent = `Captioning ${this.#file.name}`;
      if (total) getElement("progress").value = done / total;
    };
    getElement("upload-status").textContent = `Sending ${this.#file.name}`;
    getElement("progress").removeAttribute("value");
    const options = { terms: glossary.userTerms, banned: glossary.bannedWords, screen: shouldReadScreen, onProgress, signal };
    const { transcript, notes } = await callUploadApi((uploads) => uploads.caption(this.#file, options));
    this.record.transcript = transcript;
    showNotice([...notes, ...(transcript.segments.length ? [] : ["No speech was recognized."])].join("\n"));
  }

  async loadPlayer(view) {
    const player = getElement("player");
    player.onerror = () => {
      player.hidden = true;
      showNotice("This browser cannot play the file, but its captions are ready.");
    };
    player.src = this.#objectUrl = URL.createObjectURL(this.#file);
    const elements = [...getElement("captions").querySelectorAll(".word")];
    let currentElement = null;
    player.ontimeupdate = () => {
      currentElement?.classList.remove("playing");
      currentElement = elements.findLast((element) => view.getWord(element).start <= player.currentTime + SEEK_TOLERANCE_SECONDS);
      currentElement?.classList.add("playing");
      if (!player.paused && !getElement("captions").matches(":hover")) currentElement?.scrollIntoView({ block: "nearest" });
    };
    await this.#updateTextTrack();
  }

  async saveTranscript() {
    await super.saveTranscript();
    if (this.#objectUrl) await this.#updateTextTrack();
  }

  async #updateTextTrack() {
    const { text: vtt } = await renderTranscript(this.transcript, "vtt");
    const track = createElement("track", { kind: "captions", label: "Captions", src: URL.createObjectURL(new Blob([vtt], { type: "text/vtt" })) });
    getElement("player").replaceChildren(track);
    track.track.mode = "showing";
  }

  seekTo(time) {
    getElement("player").currentTime = time;
  }

  getFrame(time) {
    return (this.#frameQueue = this.#frameQueue.then(() => this.#decodeFrame(time)).catch(() => null));
  }

  close() {
    Object.assign(getElement("player"), { onerror: null, ontimeupdate: null }).removeAttribute("src");
    getElement("player").load();
    URL.revokeObjectURL(this.#objectUrl);
  }

  async #decodeFrame(time) {
    if (!getElement("player").videoWidth) return null;
    if (!this.#frameDecoder) await waitForEvent((this.#frameDecoder = createElement("video", { src: this.#objectUrl, muted: true })), "loadeddata");
    this.#frameDecoder.currentTime = time + SEEK_TOLERANCE_SECONDS;
    await waitForEvent(this.#frameDecoder, "seeked");
    return createImageBitmap(this.#frameDecoder);
  }
}
