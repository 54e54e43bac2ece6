// The URL of the server that served this page, and its access token.

import { getElement, showDialog } from "./dom.js";
import { Uploads } from "./sdk/index.js";

export const serverUrl = new URL(".", location);

/** Calls `callback` with the token. On each `unauthorized` error, prompts for a token and retries. */
export async function callWithToken(callback) {
  for (;;) {
    const token = sessionStorage.getItem("screenasr.token") ?? undefined;
    try {
      return await callback(token);
    } catch (error) {
      if (error.code !== "unauthorized") throw error;
      getElement("token-error").hidden = token === undefined;
      sessionStorage.removeItem("screenasr.token");
      if (!(await showDialog(getElement("token-dialog")))) throw error;
      sessionStorage.setItem("screenasr.token", getElement("token").value.trim());
      getElement("token").value = "";
    }
  }
}

export const callUploadApi = (callback) => callWithToken((token) => callback(new Uploads(serverUrl, { token })));
