import { Connection, ResponseTimeoutError } from "./connection.js";
import { encodeSamples, toBytes } from "./pcm.js";
import { ReplayBuffer } from "./replay-buffer.js";
import { ScreenQueue } from "./screen-queue.js";
import { AsyncQueue, buildUrl, ClientError, describeLostSpan, sleep } from "./socket.js";
import { buildTermsRequests } from "./terms.js";

const TERMS_TIMEOUT_SECONDS = 60; // The server answers no ping while it compiles a term list.
const MAX_TIMEOUT_FACTOR = 8;
const MIN_STABLE_CONNECTION_SECONDS = 10;
const FALLBACK_RECONNECT_SECONDS = 60; // Without `reconnectFor`: after `close`, or for a repeated server fault.
const MIN_BACKOFF_SECONDS = 0.1;
const MAX_BACKOFF_SECONDS = 2;
const MAX_BACKOFF_JITTER = 0.3; // A fraction of the delay.
const MAX_BUFFERED_SECONDS = 45; // With more than this unacknowledged, `sendAudio` is limited to real time.
const MAX_BURST_SECONDS = 5; // The jitter that this limit allows a live source.
const MAX_IMAGE_CHARACTERS = 8 * 2 ** 20 - 100; // The message limit, less the JSON around the image.
const MAX_SOCKET_BUFFER_BYTES = 4 * 2 ** 20;
const SOCKET_POLL_INTERVAL_SECONDS = 0.02; // A WebSocket has no event for a drained buffer.
const START_DEFAULTS = { version: 1, sample_rate: 16000, channels: 1, encoding: "s16le", terms: [], start: 0, resume_from: 0 };

const toSnakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const getMonotonicSeconds = () => performance.now() / 1000;

/** One stream. It reconnects automatically, and resumes with no word lost or repeated. */
export class Client {
  rejected = [];
  #url;
  #reconnectTimeoutSeconds;
  #responseTimeoutSeconds;
  #timeoutFactor = 1;
  #maxBufferBytes;
  #options;
  #replayBuffer;
  #connection = null;
  #state = "disconnected"; // Then "handshaking" once the socket is open, and "ready".
  #events = new AsyncQueue();
  #pendingRequests = [];
  #senderWakeups = new Set();
  #audioAdmittedAt = -Infinity;
  #closedAt = Infinity;
  #screenQueue = new ScreenQueue();
  #isStarted = false;
  #closePromise = null;
  #error = null;

  constructor(url = "ws://127.0.0.1:8765", { reconnectFor, maxBufferBytes = 256 * 2 ** 20, responseTimeout = 15, ...options } = {}) {
    if (!(maxBufferBytes > 0 && responseTimeout > 0)) throw new RangeError("maxBufferBytes and responseTimeout must be positive");
    const startFields = Object.entries(options)
      .filter(([, value]) => value != null)
      .map(([name, value]) => [toSnakeCase(name), value]);
    this.#url = buildUrl(url, "/v1/stream", "ws");
    this.#reconnectTimeoutSeconds = reconnectFor;
    this.#responseTimeoutSeconds = responseTimeout;
    this.#maxBufferBytes = maxBufferBytes;
    this.#options = { ...START_DEFAULTS, ...Object.fromEntries(startFields) };
    this.#replayBuffer = new ReplayBuffer(this.#options);
  }

  get time() {
    return this.#replayBuffer.time;
  }

  async connect() {
    this.rejected = await this.#openConnection();
    this.#isStarted = true;
    this.#runStream();
    return this;
  }

  async *[Symbol.asyncIterator]() {
    for (let event; (event = await this.#events.pop()); ) yield event;
    this.#events.push(null); // Restores the end marker for other iterators.
    if (this.#error) throw this.#error;
  }

  async sendAudio(pcm) {
    const bytes = encodeSamples(pcm, this.#options.encoding);
    const chunkBytes = this.#replayBuffer.bytesPerSecond;
    // The audio of one call is enqueued at once, so that calls keep their order. A whole file must not overflow.
    if (bytes.length > this.#maxBufferBytes) this.#maxBufferBytes += bytes.length;
    for (let start = 0; start < bytes.length; start += chunkBytes) this.#enqueueMessage(bytes.slice(start, start + chunkBytes));
    await this.#waitForCapacity(bytes.length / chunkBytes);
  }

  async sendFrame(frame, time = this.time) {
    const image = toBytes(frame instanceof Blob ? await frame.arrayBuffer() : frame).toBase64();
    if (image.length > MAX_IMAGE_CHARACTERS) {
      throw new ClientError("bad_frame", `the frame is ${image.length} bytes in base64, over the limit of ${MAX_IMAGE_CHARACTERS}; scale it down`);
    }
    if (image === this.#replayBuffer.screenMessage?.image) return false;
    await this.#sendScreen({ type: "frame", image, time });
    return true;
  }

  async sendScreenText(text, time = this.time) {
    await this.#sendScreen({ type: "screen_text", text, time });
  }

  async sendFrameCaption(text, time = this.time) {
    this.#checkOpen();
    this.#replayBuffer.captionMessage = { type: "frame_caption", text, time };
    this.#sendMessage(this.#replayBuffer.captionMessage);
  }

  setTerms(terms) {
    return this.#updateTerms("replace", terms);
  }

  addTerms(terms) {
    return this.#updateTerms("add", terms);
  }

  async banTerms(words) {
    await this.#updateTerms("ban", words);
  }

  /** The key is a field of the start message, so the stream resumes on a new connection. */
  setBroadcast(key) {
    if ((key ?? null) === this.#replayBuffer.broadcastKey) return;
    this.#replayBuffer.broadcastKey = key ?? null;
    if (this.#state === "ready") this.#connection.close();
  }

  async flush() {
    await this.#sendRequest({ type: "flush" });
  }

  async close() {
    this.#closedAt = Math.min(this.#closedAt, getMonotonicSeconds());
    await (this.#closePromise ??= this.#sendRequest({ type: "close" }));
  }

  abort() {
    this.#error ??= new ClientError("closed", "the stream was aborted", null, this.#replayBuffer.getUnfinalizedSpan());
    this.#connection?.close();
  }

  async #updateTerms(action, terms) {
    const responses = await Promise.all(buildTermsRequests(action, terms).map((request) => this.#sendRequest(request)));
    return responses.flatMap(({ rejected }) => rejected);
  }

  /** Audio at real-time speed is admitted to a full buffer too, because a live source cannot wait. */
  async #waitForCapacity(audioSeconds) {
    const buffer = this.#replayBuffer;
    const dueAt = Math.max(this.#audioAdmittedAt, getMonotonicSeconds() - MAX_BURST_SECONDS) + audioSeconds;
    while (buffer.bufferedBytes > MAX_BUFFERED_SECONDS * buffer.bytesPerSecond && !this.#error && !this.#closePromise) {
      // Audio is discarded only during an outage, so a slow server makes the caller wait instead.
      const isBlocked = this.#state !== "disconnected" && buffer.bufferedBytes > this.#maxBufferBytes;
      if (!isBlocked && getMonotonicSeconds() >= dueAt) {
        this.#audioAdmittedAt = dueAt;
        return;
      }
      const { promise, resolve } = Promise.withResolvers();
      const timer = isBlocked ? undefined : setTimeout(resolve, Math.max(dueAt - getMonotonicSeconds(), 0) * 1000);
      this.#senderWakeups.add(resolve);
      await promise;
      this.#senderWakeups.delete(resolve);
      clearTimeout(timer);
    }
  }

  #sendRequest(request) {
    this.#enqueueMessage(request);
    const { promise, resolve, reject } = Promise.withResolvers();
    this.#pendingRequests.push({ request, resolve, reject });
    return promise;
  }

  #checkOpen() {
    if (this.#error || this.#closePromise || !this.#isStarted) throw this.#error ?? new ClientError("closed", "the stream is not open");
  }

  #enqueueMessage(message) {
    this.#checkOpen();
    this.#sendQueuedScreens({ force: message.type === "close" });
    this.#replayBuffer.addMessage(message);
    if (this.#state === "disconnected") this.#replayBuffer.trimAudio(this.#maxBufferBytes);
    this.#sendMessage(message);
  }

  /** Waits while the socket is congested, but not past the moment at which the screen is due. */
  async #sendScreen(screen) {
    this.#checkOpen();
    this.#replayBuffer.addScreen(screen);
    const dueAt = this.#screenQueue.push(screen, getMonotonicSeconds());
    this.#sendQueuedScreens({ force: false });
    while (!this.#screenQueue.isEmpty && getMonotonicSeconds() < dueAt) {
      await sleep(SOCKET_POLL_INTERVAL_SECONDS);
      this.#sendQueuedScreens({ force: false });
    }
  }

  #sendQueuedScreens({ force }) {
    this.#screenQueue.dropSuperseded(getMonotonicSeconds());
    // Without a ready connection, the replay buffer holds the screens.
    const canSend = () => force || this.#state !== "ready" || this.#connection.bufferedBytes <= MAX_SOCKET_BUFFER_BYTES;
    while (!this.#screenQueue.isEmpty && canSend()) this.#sendMessage(this.#screenQueue.shift());
  }

  #sendMessage(message) {
    if (this.#state === "ready") this.#connection.sendMessage(message);
  }

  /** Resolves to the terms that the server rejected. */
  async #openConnection() {
    if (this.#error) throw this.#error;
    const connection = (this.#connection = new Connection(this.#url));
    let rejected = [];
    try {
      await connection.waitUntilOpen(this.#responseTimeoutSeconds);
      this.#state = "handshaking";
      const handshake = this.#replayBuffer.buildHandshake();
      for (const request of handshake) {
        connection.sendMessage(request);
        let event;
        while (!(event = await connection.receiveMessage(() => TERMS_TIMEOUT_SECONDS)).rejected) {
          if (event.type === "error") throw new ClientError(event.code, event.message);
        }
        rejected = rejected.concat(event.rejected);
      }
      if (handshake[0].broadcast !== this.#replayBuffer.broadcastKey) {
        this.#closeConnection(); // The key changed during the handshake, and no audio may be published under the previous one.
        return this.#openConnection();
      }
    } catch (error) {
      this.#closeConnection();
      throw this.#error ?? error;
    }
    this.#state = "ready";
    this.#screenQueue.clear();
    for (const message of this.#replayBuffer.iterateReplayMessages()) this.#sendMessage(message);
    return rejected;
  }

  #closeConnection() {
    this.#state = "disconnected";
    this.#connection.close();
    this.#wakeSenders();
  }

  async #runStream() {
    try {
      for (let outageStartedAt = null; ; ) {
        const [initialOffset, connectedAt] = [this.#replayBuffer.offset, getMonotonicSeconds()];
        const error = await this.#runConnection(initialOffset);
        if (!error) return;
        // Only progress or a stable connection ends an outage, so that repeated failures at one offset time out.
        const wasStable = getMonotonicSeconds() - connectedAt > MIN_STABLE_CONNECTION_SECONDS;
        if (outageStartedAt === null || this.#replayBuffer.offset > initialOffset || wasStable) outageStartedAt = getMonotonicSeconds();
        await this.#reconnectWithBackoff(error, outageStartedAt);
        this.#events.push({ type: "connection", state: "open" });
        const lost = this.#replayBuffer.popLostSpan();
        if (lost) this.#events.push({ type: "error", code: "audio_lost", message: `the outage outlasted the buffer; ${describeLostSpan(lost)}`, fatal: false, lost });
      }
    } catch (error) {
      this.#error ??= new ClientError(error.code, error.message, error.retryAfter, this.#replayBuffer.getUnfinalizedSpan());
      for (const { reject } of this.#pendingRequests.splice(0)) reject(this.#error);
    } finally {
      this.#events.push(null);
      this.#wakeSenders();
    }
  }

  #getReconnectDeadline(lastError, outageStartedAt) {
    if (this.#reconnectTimeoutSeconds != null) return outageStartedAt + this.#reconnectTimeoutSeconds;
    if (lastError.code === "internal") return outageStartedAt + FALLBACK_RECONNECT_SECONDS;
    return Math.max(outageStartedAt, this.#closedAt) + FALLBACK_RECONNECT_SECONDS;
  }

  async #reconnectWithBackoff(lastError, outageStartedAt) {
    let backoffSeconds = MIN_BACKOFF_SECONDS;
    while (lastError.retryAfter != null && getMonotonicSeconds() < this.#getReconnectDeadline(lastError, outageStartedAt) && !this.#error) {
      this.#events.push({ type: "connection", state: "reconnecting", reason: lastError.message });
      await sleep(Math.max(lastError.retryAfter, backoffSeconds) * (1 + MAX_BACKOFF_JITTER * Math.random()));
      backoffSeconds = Math.min(2 * backoffSeconds, MAX_BACKOFF_SECONDS);
      try {
        return await this.#openConnection();
      } catch (error) {
        lastError = error;
      }
    }
    throw lastError;
  }

  /** Returns null if the stream was closed, or else the error that ended the connection. */
  async #runConnection(initialOffset) {
    try {
      for (;;) {
        const event = await this.#connection.receiveMessage(() => this.#getResponseTimeout(), { type: "ping" });
        this.#handleEvent(event);
        if (event.type === "closed") return null;
        if (this.#replayBuffer.offset > initialOffset) this.#timeoutFactor = 1;
      }
    } catch (error) {
      // A slow link or server must not time out every time.
      if (error instanceof ResponseTimeoutError) this.#timeoutFactor = Math.min(2 * this.#timeoutFactor, MAX_TIMEOUT_FACTOR);
      return error;
    } finally {
      this.#closeConnection();
    }
  }

  #getResponseTimeout() {
    const hasTerms = this.#pendingRequests.some(({ request }) => request.type === "terms");
    return Math.max(this.#responseTimeoutSeconds * this.#timeoutFactor, hasTerms ? TERMS_TIMEOUT_SECONDS : 0);
  }

  #handleEvent(event) {
    const isRejected = event.code === "bad_terms";
    if (isRejected || ["flushed", "closed", "terms_set"].includes(event.type)) {
      const { request, resolve, reject } = this.#pendingRequests.shift();
      this.#replayBuffer.completeRequest(request, !isRejected);
      if (isRejected) reject(new ClientError(event.code, event.message));
      else resolve(event);
    } else if (event.type === "active_terms") {
      this.#replayBuffer.screenTerms.recordTerms(event);
      if (this.#options.report_terms) this.#events.push(event);
    } else if (event.type !== "pong") {
      if ("audio_offset" in event) this.#replayBuffer.acknowledgeAudio(event);
      this.#events.push(event);
      this.#wakeSenders();
    }
  }

  #wakeSenders() {
    for (const wakeSender of this.#senderWakeups) wakeSender();
  }
}
