import { buildTermsRequests, ScreenTerms } from "./terms.js";

const MAX_SCREENS = 64;
const MAX_SCREEN_CHARACTERS = 32 * 2 ** 20;

const getTermText = (term) => term.text ?? term;
const countCharacters = (screen) => (screen.image ?? screen.text).length;

/** The state that a client re-sends after it reconnects, since the server keeps none for a dropped stream. */
export class ReplayBuffer {
  captionMessage = null;
  screenTerms = new ScreenTerms();
  #startMessage;
  #bytesPerSample; // Of all channels together.
  #terms;
  #screens = []; // Those shown during the buffered audio.
  #pendingMessages = []; // Unacknowledged audio and unanswered requests, in order.
  #releasedBytes = 0;
  #totalBytes = 0;
  #lostFrom = null;

  constructor(startMessage) {
    this.#startMessage = { ...startMessage };
    this.#bytesPerSample = (startMessage.encoding === "f32le" ? 4 : 2) * startMessage.channels;
    this.#terms = new Map(startMessage.terms.map((term) => [getTermText(term), term]));
    this.bytesPerSecond = this.#bytesPerSample * startMessage.sample_rate;
    this.offset = startMessage.resume_from;
    this.broadcastKey = startMessage.broadcast ?? null;
  }

  get time() {
    return this.#toMediaTime(this.#totalBytes);
  }

  get bufferedBytes() {
    return this.#totalBytes - this.#releasedBytes;
  }

  get screenMessage() {
    return this.#screens.at(-1);
  }

  addMessage(message) {
    this.#pendingMessages.push(message);
    this.#totalBytes += message.byteLength ?? 0;
  }

  addScreen(screen) {
    const screens = this.#screens;
    if (!countCharacters(screen)) screens.length = 0; // The caller has hidden the screen, so no frame may be sent later.
    screens.push(screen);
    while (screens.length > MAX_SCREENS || screens.reduce((sum, other) => sum + countCharacters(other), 0) > MAX_SCREEN_CHARACTERS) {
      const durations = screens.slice(1).map(({ time }, index) => time - screens[index].time);
      screens.splice(durations.indexOf(Math.min(...durations)), 1);
    }
  }

  /** Records a final or progress event, and releases the audio before its `audio_offset`. */
  acknowledgeAudio({ offset, audio_offset, words }) {
    this.offset = Math.max(this.offset, offset);
    if (words) this.#startMessage.last_word = words.at(-1);
    const { start, sample_rate } = this.#startMessage;
    this.#releaseAudio(Math.floor((audio_offset - start) * sample_rate) * this.#bytesPerSample);
  }

  /** Discards the oldest audio beyond `maxBytes`. Valid only between connections. */
  trimAudio(maxBytes) {
    if (this.bufferedBytes <= maxBytes) return;
    this.#releaseAudio(Math.ceil((this.#totalBytes - maxBytes) / this.#bytesPerSample) * this.#bytesPerSample);
    const start = this.#toMediaTime(this.#releasedBytes);
    if (start <= this.offset) return;
    this.#lostFrom ??= Math.max(this.offset, this.#startMessage.start);
    this.offset = start;
    this.#startMessage.last_word = null;
  }

  /** The unfinalized audio that `trimAudio` has discarded since the last call, or null. */
  popLostSpan() {
    const start = this.#lostFrom;
    this.#lostFrom = null;
    return start === null ? null : [start, this.offset];
  }

  getUnfinalizedSpan() {
    const start = this.#lostFrom ?? Math.max(this.offset, this.#startMessage.start);
    return start < this.time ? [start, this.time] : null;
  }

  /** Removes an answered request. An accepted change of terms moves into the next handshake. */
  completeRequest(request, isAccepted) {
    this.#pendingMessages.splice(this.#pendingMessages.indexOf(request), 1);
    if (!isAccepted || request.type !== "terms") return;
    if (request.action === "ban") {
      this.#startMessage.banned = request.terms;
      return;
    }
    if (request.action !== "add") this.#terms.clear();
    for (const term of request.terms) this.#terms.set(getTermText(term), term);
  }

  /** The start message, then the terms that do not fit in it. `report_terms` is set for `screenTerms`. */
  buildHandshake() {
    const [{ terms }, ...additions] = buildTermsRequests("add", this.#terms.values());
    const position = { start: this.#toMediaTime(this.#releasedBytes), resume_from: this.offset };
    const report_terms = this.#startMessage.report_terms || "screen";
    return [{ ...this.#startMessage, ...position, type: "start", terms, broadcast: this.broadcastKey, report_terms }, ...additions];
  }

  /** Each screen precedes the audio that it was shown with. */
  *iterateReplayMessages() {
    const screens = [...this.#screens];
    let position = this.#releasedBytes;
    yield* this.screenTerms.buildMessages(this.#toMediaTime(position));
    if (this.captionMessage) yield this.captionMessage;
    for (const message of this.#pendingMessages) {
      position += message.byteLength ?? 0;
      while (screens.length && (message.type === "close" || screens[0].time <= this.#toMediaTime(position))) yield screens.shift();
      yield message;
    }
    yield* screens;
  }

  #toMediaTime(position) {
    return this.#startMessage.start + position / this.bytesPerSecond;
  }

  #releaseAudio(position) {
    const pending = this.#pendingMessages;
    const requests = [];
    while (this.#releasedBytes < position && pending.length) {
      const message = pending.shift();
      if (message instanceof Uint8Array) {
        const remainder = message.subarray(position - this.#releasedBytes);
        if (remainder.length) pending.unshift(remainder);
        this.#releasedBytes += message.length - remainder.length;
      } else {
        requests.push(message);
      }
    }
    pending.unshift(...requests);
    while (this.#screens[1]?.time <= this.#toMediaTime(this.#releasedBytes)) this.#screens.shift();
  }
}
