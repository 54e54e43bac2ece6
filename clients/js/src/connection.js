// One WebSocket connection, and the detection of a silent outage.

import { AsyncQueue, ClientError, getDirectOptions } from "./socket.js";

const MESSAGE_TOO_BIG = 1009;
const ABNORMAL_CLOSURE = 1006;
const CONNECT_RETRY_SECONDS = 0.2;
const MAX_PING_INTERVAL_SECONDS = 5;
const MIN_PINGS_PER_TIMEOUT = 3;

export class ResponseTimeoutError extends ClientError {}

export class Connection {
  #socket;
  #messages = new AsyncQueue(); // `{isOpen}`, each parsed message, then `{closeCode}`.

  constructor(url) {
    this.#socket = new WebSocket(url, getDirectOptions(url));
    this.#socket.onopen = () => this.#messages.push({ isOpen: true });
    this.#socket.onmessage = ({ data }) => this.#messages.push(JSON.parse(data));
    this.#socket.onerror = this.#socket.onclose = ({ code }) => this.#messages.push({ closeCode: code ?? ABNORMAL_CLOSURE });
  }

  get bufferedBytes() {
    return this.#socket.bufferedAmount;
  }

  async waitUntilOpen(timeoutSeconds) {
    const message = await this.#messages.pop(timeoutSeconds);
    if (!message?.isOpen) throw new ClientError("connection", `cannot connect to ${this.#socket.url}`, CONNECT_RETRY_SECONDS);
  }

  sendMessage(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message instanceof Uint8Array ? message : JSON.stringify(message));
  }

  /** Sends `pingMessage` to a silent server. Throws a `ClientError` for whatever ends the connection. */
  async receiveMessage(getTimeoutSeconds, pingMessage = null) {
    const intervalSeconds = Math.min(getTimeoutSeconds() / MIN_PINGS_PER_TIMEOUT, MAX_PING_INTERVAL_SECONDS);
    // Counts intervals, not elapsed time, so that a blocked event loop is not taken for an outage.
    for (let index = 0; index < Math.round(getTimeoutSeconds() / intervalSeconds); index++) {
      if (index && pingMessage) this.sendMessage(pingMessage);
      const message = await this.#messages.pop(intervalSeconds);
      if (message?.closeCode) {
        const retryAfter = message.closeCode === MESSAGE_TOO_BIG ? null : 0;
        throw new ClientError("connection", `the connection was lost (close code ${message.closeCode})`, retryAfter);
      }
      if (message?.fatal) throw new ClientError(message.code, message.message, message.retry_after);
      if (message) return message;
    }
    throw new ResponseTimeoutError("connection", `the server has not responded for ${getTimeoutSeconds()} s`, 0);
  }

  /** Does not wait for the socket's close event, which a silent outage delays by minutes. */
  close() {
    this.#socket.close();
    this.#messages.push({ closeCode: ABNORMAL_CLOSURE });
  }
}
