// DOM helpers. Text is inserted only as text nodes, never as HTML.

const DOWNLOAD_TIMEOUT_MILLISECONDS = 60_000;
const PANEL_IDS = ["welcome", "upload", "player", "captions", "downloads"];

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const storage = {
  get: (name, defaultValue) => JSON.parse(localStorage.getItem(`screenasr.${name}`)) ?? defaultValue,
  set: (name, value) => localStorage.setItem(`screenasr.${name}`, JSON.stringify(value)),
  // The event's key is null when the whole storage is cleared.
  onChangeInOtherTab: (name, listener) => addEventListener("storage", ({ key }) => [null, `screenasr.${name}`].includes(key) && listener()),
};

/** Stores the value of `control` under its id, and restores it on the next visit. */
export function persistControl(control, onChange = () => {}) {
  control.value = storage.get(control.id, control.value);
  onChange(control.value);
  control.addEventListener("input", () => {
    storage.set(control.id, control.value);
    onChange(control.value);
  });
}

export function setCaptionSize(targetDocument, pixels) {
  targetDocument.documentElement.style.setProperty("--caption-size", `${pixels}px`);
}

/** Resolves to the value of the button that closed the dialog. */
export function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export function downloadText(filename, text) {
  const href = URL.createObjectURL(new Blob([text]));
  createElement("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_TIMEOUT_MILLISECONDS);
}

export function showNotice(message) {
  getElement("notice").hidden = !message;
  getElement("notice-text").textContent = message ? message[0].toUpperCase() + message.slice(1) : "";
}

export function showStatus(state, text) {
  getElement("state").dataset.state = state;
  getElement("state").textContent = text;
}

/** Shows the panels in `ids`, and hides the others. */
export function showPanels(...ids) {
  for (const id of PANEL_IDS) getElement(id).hidden = !ids.includes(id);
}

export const getVisiblePanels = () => PANEL_IDS.filter((id) => !getElement(id).hidden);
