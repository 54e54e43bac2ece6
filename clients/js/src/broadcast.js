// Subscribes to a broadcast, and revokes one.

import { Connection } from "./connection.js";
import { buildUrl, ClientError, getDirectOptions, sleep } from "./socket.js";

const RETRY_DELAY_SECONDS = 2;
const REVOKE_TIMEOUT_SECONDS = 5;
const RESPONSE_TIMEOUT_SECONDS = 15; // The server sends an update at least every 5 s.
const CHANNEL_BYTES = 16;

export async function channelOf(key) {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(key));
  return new Uint8Array(digest, 0, CHANNEL_BYTES).toHex();
}

export async function revokeBroadcast(server, key) {
  const url = buildUrl(server, "/v1/watch", "http");
  const request = { method: "DELETE", headers: { "X-Broadcast-Key": key }, signal: AbortSignal.timeout(REVOKE_TIMEOUT_SECONDS * 1000) };
  const response = await fetch(url, { ...request, ...getDirectOptions(url) }).catch(() => null);
  if (!response?.ok) throw new ClientError("connection", `cannot revoke the broadcast at ${url}`);
}

export async function* watch(server, channel) {
  for (let seen = 0; ; await sleep(RETRY_DELAY_SECONDS)) {
    const connection = new Connection(buildUrl(server, "/v1/watch", "ws"));
    try {
      await connection.waitUntilOpen(RESPONSE_TIMEOUT_SECONDS);
      connection.sendMessage({ channel, seen });
      for (let isFirst = true; ; isFirst = false) {
        const update = await connection.receiveMessage(() => RESPONSE_TIMEOUT_SECONDS);
        if (isFirst) yield { type: "connection", state: "open" };
        seen = update.seen;
        yield* update.captions;
      }
    } catch (error) {
      if (!(error instanceof ClientError)) throw error;
    } finally {
      connection.close();
    }
    yield { type: "connection", state: "reconnecting" };
  }
}
