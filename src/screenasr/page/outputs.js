// Secondary outputs for live captions: a picture-in-picture window, and broadcast links.

import { CaptionView } from "./caption-view.js";
import { createElement, getElement, setCaptionSize, showNotice, storage } from "./dom.js";
import { channelOf, revokeBroadcast } from "./sdk/index.js";
import { serverUrl } from "./server.js";

export let floatingView = null;

export function updateFloatingStyle() {
  const floatingDocument = window.documentPictureInPicture?.window?.document;
  if (!floatingDocument) return;
  floatingDocument.documentElement.dataset.theme = getElement("theme").value;
  setCaptionSize(floatingDocument, getElement("size").value);
}

async function openFloatingWindow() {
  const floatingWindow = await documentPictureInPicture.requestWindow({ width: 900, height: 160 });
  const root = createElement("div");
  floatingWindow.document.documentElement.className = "viewer floating";
  floatingWindow.document.head.append(createElement("link", { rel: "stylesheet", href: new URL("page/captions.css", serverUrl) }));
  floatingWindow.document.body.append(root);
  const view = (floatingView = new CaptionView(root));
  floatingWindow.addEventListener("pagehide", () => floatingView === view && (floatingView = null));
  updateFloatingStyle();
}

/** Undefined until the user requests a link. The key is stored, so that a link saved in OBS stays valid. */
export const getBroadcastKey = () => storage.get("broadcast", undefined);

async function showLinksDialog(onChange) {
  if (!isSecureContext) throw new Error("Audience links need HTTPS, or localhost.");
  if (!getBroadcastKey()) {
    storage.set("broadcast", crypto.randomUUID());
    onChange();
  }
  getElement("link").value = `${new URL("watch", serverUrl)}#channel=${await channelOf(getBroadcastKey())}`;
  getElement("obs-link").value = `${getElement("link").value}&overlay`;
  getElement("local-only").hidden = !/^(localhost|127\.|\[::1\])/.test(location.hostname);
  getElement("copy").textContent = "Copy link";
  getElement("links-dialog").showModal();
}

async function revokeLinks(onChange) {
  const key = getBroadcastKey();
  storage.set("broadcast", null);
  onChange();
  getElement("links-dialog").close();
  try {
    await revokeBroadcast(serverUrl, key);
    showNotice("The links no longer work.");
  } catch {
    showNotice("The links get no new captions. The server cannot be reached, so it may show them the last captions for another minute.");
  }
}

export function bindOutputControls(catchErrors, onBroadcastChange) {
  getElement("float").hidden = !window.documentPictureInPicture;
  getElement("float").onclick = catchErrors(openFloatingWindow);
  getElement("audience").onclick = catchErrors(() => showLinksDialog(onBroadcastChange));
  getElement("revoke").onclick = () => revokeLinks(onBroadcastChange);
  storage.onChangeInOtherTab("broadcast", () => {
    getElement("links-dialog").close(); // Its links are stale.
    onBroadcastChange();
  });
  getElement("copy").onclick = catchErrors(async () => {
    await navigator.clipboard.writeText(getElement("link").value);
    getElement("copy").textContent = "Copied";
  });
  for (const id of ["link", "obs-link"]) getElement(id).onfocus = () => getElement(id).select();
}
