import { CaptionView } from "./caption-view.js";
import { getElement, persistControl, setCaptionSize } from "./dom.js";
import { watch } from "./sdk/index.js";

const OVERLAY_TIMEOUT_MILLISECONDS = 6000; // An overlay clears after this long without a caption.
const DEFAULT_OVERLAY_SIZE_PIXELS = 40;

// The channel is in the fragment, which browsers do not send and servers do not log.
const parameters = new URLSearchParams(location.hash.slice(1));
const isOverlay = parameters.has("overlay");
const view = new CaptionView(getElement("captions"));
let clearTimer;

document.documentElement.classList.toggle("overlay", isOverlay);
if (isOverlay) setCaptionSize(document, Number(parameters.get("size")) || DEFAULT_OVERLAY_SIZE_PIXELS);
else persistControl(getElement("size"), (pixels) => setCaptionSize(document, pixels));
addEventListener("hashchange", () => location.reload());

for await (const event of watch(new URL(".", location), parameters.get("channel") ?? "")) {
  if (event.type === "connection") {
    getElement("state").textContent = event.state === "open" ? "Live captions" : "Waiting for the presenter";
    continue;
  }
  view.showCaption(event);
  clearTimeout(clearTimer);
  if (isOverlay) clearTimer = setTimeout(() => view.clearCaptions(), OVERLAY_TIMEOUT_MILLISECONDS);
}
