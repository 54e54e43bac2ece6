import { buildUrl, ClientError, getDirectOptions } from "./socket.js";

/** A client for the server's upload routes. */
export class Uploads {
  #server;
  #token;

  constructor(server = "http://127.0.0.1:8765", { token } = {}) {
    this.#server = server;
    this.#token = token;
  }

  async caption(file, { onProgress, signal, ...options } = {}) {
    const response = await this.#postFile("/v1/recordings", file, { options: JSON.stringify(options) }, signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let incompleteLine = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = chunk.value.split("\n");
      lines[0] = incompleteLine + lines[0];
      incompleteLine = lines.pop();
      for (const event of lines.map((line) => JSON.parse(line))) {
        if (event.type === "error") throw new ClientError(event.error.code, event.error.message);
        if (event.type === "transcript") return { transcript: event.transcript, notes: event.notes };
        onProgress?.(event.done, event.total);
      }
    }
    throw new ClientError("connection", "the response ended before the transcript");
  }

  async readTerms(file) {
    return (await (await this.#postFile("/v1/terms", file)).json()).terms;
  }

  async render(transcript, format, { signal } = {}) {
    return (await this.#postFile("/v1/subtitles", new Blob([JSON.stringify(transcript)]), { format }, signal)).text();
  }

  async #postFile(path, file, fields = {}, signal = undefined) {
    const body = new FormData();
    for (const [name, value] of Object.entries({ ...fields, file })) body.append(name, value);
    // `fetch` would fail on such a header with the same error as on a network failure.
    if (/[^\x20-\xff]/.test(this.#token ?? "")) throw new ClientError("unauthorized", "the token has characters that an HTTP header cannot carry");
    const headers = this.#token ? { Authorization: `Bearer ${this.#token}` } : {};
    const url = buildUrl(this.#server, path, "http");
    const response = await fetch(url, { method: "POST", body, headers, signal, ...getDirectOptions(url) }).catch((error) => {
      throw signal?.aborted ? error : new ClientError("connection", `cannot upload the file to ${url}`);
    });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({ error: { code: "connection", message: response.statusText } }));
    throw new ClientError(response.status === 401 ? "unauthorized" : error.code, error.message);
  }
}
