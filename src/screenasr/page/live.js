// A live session: captures the screen and audio, and receives the captions.

import { getElement, showNotice, showStatus } from "./dom.js";
import { glossary } from "./glossary.js";
import { getBroadcastKey } from "./outputs.js";
import { captureAudio, Client, ScreenSampler } from "./sdk/index.js";
import { callWithToken, serverUrl } from "./server.js";
import { showActiveTerms } from "./terms-panel.js";
import { TranscriptSession } from "./transcripts/session.js";
import { createRecord } from "./transcripts/store.js";

const FRAME_INTERVAL_SECONDS = 0.5;
const CAPTURE_FRAMES_PER_SECOND = 5;
const FRAME_TIME_TOLERANCE_SECONDS = 0.01;
const METER_RANGE_DECIBELS = 60;
const MAX_REPORTED_REJECTIONS = 3;
const MAX_FRAME_HISTORY_BYTES = 64e6;
const MAX_BUFFER_BYTES = 256 * 2 ** 20;
const NO_SHARED_AUDIO_MESSAGE = "This share has no sound. Pick a tab and tick “Share tab audio”, or listen to the microphone.";

/** Appends each stream to `streams` as it opens, so that the caller can stop it after a later error. */
async function openDevices(audioSource, streams) {
  if (!isSecureContext) throw new Error("Browsers allow capture only over HTTPS or on localhost. Start the server with --tls-cert, or open it as localhost.");
  if (!navigator.mediaDevices?.getDisplayMedia) throw new Error("This browser cannot share a screen.");
  const rejectWithMessage = (message) => (error) => Promise.reject(new Error(`${message} (${error.message}).`));
  const rawAudio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const displayOptions = { video: { frameRate: CAPTURE_FRAMES_PER_SECOND }, audio: audioSource !== "microphone" && rawAudio, selfBrowserSurface: "exclude" };
  streams.push(await navigator.mediaDevices.getDisplayMedia(displayOptions).catch(rejectWithMessage("No screen was shared")));
  const hasNoAudio = !streams[0].getAudioTracks().length;
  if (audioSource === "shared" && hasNoAudio) throw new Error(NO_SHARED_AUDIO_MESSAGE);
  if (audioSource === "both" && hasNoAudio) showNotice("This share has no sound, so only the microphone is heard.");
  // Noise suppression harms recognition more than noise does. Only shared audio can cause an echo.
  const audio = { ...rawAudio, echoCancellation: audioSource === "both" };
  if (audioSource !== "shared") streams.push(await navigator.mediaDevices.getUserMedia({ audio }).catch(rejectWithMessage("The microphone cannot be used")));
}

export class LiveSession extends TranscriptSession {
  #onCaption;
  #streams = [];
  #frameHistory = []; // Sent frames, from which a word's evidence is cropped.
  #audioCapture;
  #screenSampler;
  #client;
  #stopPromise = null;
  #isPaused = false;
  #isSampling = false;
  #isReconnecting = false;
  #lastSampleTime = -Infinity;

  constructor(onCaption) {
    super(createRecord("talk", { duration: 0, segments: [] }));
    this.#onCaption = onCaption;
  }

  /** Resolves when the capture has ended and the last final has been shown. */
  async run(audioSource, onStarted) {
    const sendTerms = () => this.#sendTerms();
    try {
      await openDevices(audioSource, this.#streams);
      this.#audioCapture = await captureAudio(this.#streams);
      this.#screenSampler = new ScreenSampler(this.#streams[0]);
      showStatus("busy", "Connecting");
      const options = {
        sampleRate: this.#audioCapture.sampleRate,
        terms: glossary.userTerms,
        banned: glossary.bannedWords,
        reportTerms: true,
        maxBufferBytes: MAX_BUFFER_BYTES,
        reconnectFor: Infinity, // After Stop too: the user decides when to discard the held audio.
        broadcast: getBroadcastKey(),
      };
      this.#client = await callWithToken((token) => new Client(serverUrl, { ...options, token, start: this.transcript.duration }).connect());
      this.updateBroadcastKey(); // It may have changed while connecting.
      this.#reportRejections(this.#client.rejected);
      glossary.addEventListener("change", sendTerms);
      this.#audioCapture.start((pcm, level) => this.#handleAudio(pcm, level));
      this.#updateStatus();
      onStarted();
      this.#watchTracks();
      for await (const event of this.#client) this.#handleEvent(event);
    } finally {
      glossary.removeEventListener("change", sendTerms);
      await this.stop();
      getElement("discard").hidden = true;
      getElement("state").title = "";
      showActiveTerms([]);
      await this.saveTranscript();
    }
  }

  continueFrom(previousSession) {
    this.record = previousSession.record;
    this.#frameHistory = previousSession.#frameHistory;
  }

  updateBroadcastKey() {
    this.#client.setBroadcast(getBroadcastKey() ?? null);
  }

  stop() {
    this.#stopPromise ??= this.#closeStream();
    this.#updateStatus();
    return this.#stopPromise;
  }

  discardHeldAudio() {
    this.#client.abort();
  }

  /** While paused, no frame is captured. */
  set isPaused(isPaused) {
    this.#isPaused = isPaused;
    if (!this.#client || this.#stopPromise) return;
    this.#screenSampler.forget();
    if (isPaused) this.#client.sendScreenText("").catch(() => {});
    this.#updateStatus();
  }

  async getFrame(time) {
    const frame = this.#frameHistory.find((entry) => Math.abs(entry.time - time) < FRAME_TIME_TOLERANCE_SECONDS);
    return frame && createImageBitmap(frame.image);
  }

  // The client's rejections are ignored from here on, because `run` reports the stream's error once.
  async #closeStream() {
    await this.#audioCapture?.stop();
    for (const stream of this.#streams) for (const track of stream.getTracks()) track.stop();
    await this.#client?.close().catch(() => {});
  }

  #watchTracks() {
    const [display, microphone] = this.#streams;
    for (const track of this.#streams.flatMap((stream) => stream.getTracks())) {
      const isMicrophone = !display.getTracks().includes(track);
      track.onended = () => {
        if (isMicrophone) showNotice("The microphone was disconnected, or its permission was withdrawn, so the share has stopped.");
        this.stop();
      };
      if (track.readyState === "ended") track.onended();
    }
    for (const track of microphone?.getTracks() ?? []) track.onmute = track.onunmute = () => this.#updateStatus();
  }

  #handleAudio(pcm, level) {
    this.#client.sendAudio(pcm).catch(() => {});
    this.transcript.duration = this.#client.time;
    getElement("level").value = Math.max(1 + (20 * Math.log10(level)) / METER_RANGE_DECIBELS, 0);
    const isFrameDue = this.#client.time - this.#lastSampleTime >= FRAME_INTERVAL_SECONDS;
    if (isFrameDue && !this.#isPaused && !this.#isSampling) this.#sampleScreen().catch(() => {});
  }

  async #sampleScreen() {
    const time = (this.#lastSampleTime = this.#client.time);
    this.#isSampling = true;
    const image = await this.#screenSampler.sample().finally(() => (this.#isSampling = false));
    if (!image || this.#isPaused) return;
    this.#frameHistory.push({ time, image });
    while (this.#frameHistory.reduce((sum, frame) => sum + frame.image.size, 0) > MAX_FRAME_HISTORY_BYTES) this.#frameHistory.shift();
    await this.#client.sendFrame(image, time);
  }

  #handleEvent(event) {
    if (event.type === "final") {
      this.transcript.segments.push({ words: event.words });
      this.saveTranscript();
    }
    if (event.type === "final" || event.type === "partial") this.#onCaption(event);
    if (event.type === "partial") this.#showLag(this.#client.time - event.end);
    if (event.type === "progress" && event.shedding !== "nothing") this.#showLag(event.lag, ", the server is overloaded");
    if (event.type === "active_terms") showActiveTerms(event.terms);
    if (event.type === "error") showNotice(event.message);
    if (event.type === "connection") {
      this.#isReconnecting = event.state === "reconnecting";
      getElement("state").title = event.reason ?? "";
      getElement("lag").textContent = "–";
      this.#updateStatus();
    }
  }

  #updateStatus() {
    getElement("share").disabled ||= Boolean(this.#stopPromise);
    getElement("discard").hidden = !(this.#isReconnecting && this.#stopPromise);
    if (this.#isReconnecting) {
      const minutes = Math.floor(MAX_BUFFER_BYTES / Int16Array.BYTES_PER_ELEMENT / this.#audioCapture.sampleRate / 60);
      showStatus("busy", this.#stopPromise ? "No connection; keep this tab open to caption the rest" : `No connection; retrying, and holding up to ${minutes} min of audio`);
    } else if (this.#stopPromise) showStatus("busy", "Finishing");
    else if (this.#streams[1]?.getTracks().some((track) => track.muted)) showStatus("busy", "The microphone is muted");
    else showStatus("live", this.#isPaused ? "Live, not reading the screen" : "Live, reading the screen");
  }

  #showLag(seconds, suffix = "") {
    getElement("lag").textContent = `${Math.max(seconds, 0).toFixed(1)} s${suffix}`;
  }

  async #sendTerms() {
    if (this.#stopPromise) return;
    const responses = Promise.all([this.#client.setTerms(glossary.userTerms), this.#client.banTerms(glossary.bannedWords)]);
    await responses.then(([rejected]) => this.#reportRejections(rejected), (error) => showNotice(error.message));
  }

  #reportRejections(rejected) {
    if (rejected.length) showNotice(rejected.slice(0, MAX_REPORTED_REJECTIONS).map(({ term, reason }) => `Cannot use “${term}”: ${reason}.`).join("\n"));
  }
}
