// Errors, URLs and queues that the other modules share.

const LOCAL_HOST = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f[\da-f]{2}:[\da-f]+\])$/;
const NODE_DISPATCHER = Symbol.for("undici.globalDispatcher.2");

export const describeLostSpan = ([start, end]) => `the audio from ${start.toFixed(1)} s to ${end.toFixed(1)} s was not transcribed`;

export class ClientError extends Error {
  constructor(code, message, retryAfter = null, lost = null) {
    super(lost ? `${message}; ${describeLostSpan(lost)}` : message);
    this.name = "ClientError";
    this.code = code;
    this.retryAfter = retryAfter;
    this.lost = lost;
  }
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** The `scheme` URL of `path` on `server`, which is an http(s) or ws(s) URL with an optional path prefix. */
export function buildUrl(server, path, scheme) {
  const url = new URL(server);
  const prefix = url.pathname.replace(/\/(v1\/stream)?$/, "");
  return `${scheme}${/^(https|wss):/.test(url.protocol) ? "s" : ""}://${url.host}${prefix}${path}`;
}

let directDispatcher;

/** The options of `fetch` or `WebSocket` that keep a local `url` off the proxy that Node.js takes from its environment. */
export function getDirectOptions(url) {
  // Node.js exports no dispatcher class, so the class is taken from the instance that it has installed.
  const Dispatcher = globalThis[NODE_DISPATCHER]?.constructor;
  if (Dispatcher?.name !== "EnvHttpProxyAgent" || !LOCAL_HOST.test(new URL(url).hostname)) return undefined;
  return { dispatcher: (directDispatcher ??= new Dispatcher({ noProxy: "*" })) };
}

/** An unbounded FIFO queue whose `pop` waits for an item. */
export class AsyncQueue {
  #items = [];
  #waiters = [];

  push(item) {
    if (this.#waiters.length) this.#waiters.shift()(item);
    else this.#items.push(item);
  }

  /** Resolves to undefined after `timeoutSeconds`, if given. */
  async pop(timeoutSeconds) {
    if (this.#items.length) return this.#items.shift();
    const { promise, resolve } = Promise.withResolvers();
    this.#waiters.push(resolve);
    const handleTimeout = () => this.#waiters.splice(this.#waiters.indexOf(resolve), 1)[0]();
    const timer = timeoutSeconds && setTimeout(handleTimeout, timeoutSeconds * 1000);
    return promise.finally(() => clearTimeout(timer));
  }
}
