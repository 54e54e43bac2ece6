// The dialog that lists the saved transcripts.

import { createElement, getElement } from "../dom.js";
import { joinTexts } from "./render.js";
import { listRecords } from "./store.js";

const MAX_PREVIEW_WORDS = 20;

function renderRow(record, actions) {
  const words = record.transcript.segments.flatMap((segment) => segment.words);
  const date = new Date(record.createdAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const summary = createElement(
    "div",
    {},
    createElement("strong", {}, record.name),
    createElement("span", { className: "text-muted" }, ` ${date} · ${words.length.toLocaleString()} words`),
    createElement("p", { className: "text-muted" }, joinTexts(words.slice(0, MAX_PREVIEW_WORDS))),
  );
  const renderButton = ([label, action]) => createElement("button", { type: "button", ariaLabel: `${label} ${record.name}`, onclick: () => action(record) }, label);
  return createElement("li", {}, summary, ...Object.entries(actions).map(renderButton));
}

export async function showTranscriptList(onOpen, onDelete) {
  const dialog = getElement("transcripts-dialog");
  const actions = {
    Open(record) {
      dialog.close();
      onOpen(record);
    },
    async Delete(record) {
      if (!confirm(`Delete “${record.name}” from this browser? This cannot be undone.`)) return;
      dialog.close(); // An error is shown behind the dialog.
      if (await onDelete(record)) await showTranscriptList(onOpen, onDelete);
    },
  };
  const rows = (await listRecords()).map((record) => renderRow(record, actions));
  getElement("transcript-list").replaceChildren(...rows);
  getElement("no-transcripts").hidden = rows.length > 0;
  dialog.showModal();
}
