import { createElement, downloadText, getElement } from "./dom.js";
import { glossary } from "./glossary.js";
import { callUploadApi } from "./server.js";

const MAX_GROUP_ROWS = 40;
const MAX_INFERRED_ROWS = 10;
const MAX_GLOSSARY_ROWS = 500;
const MAX_PREVIEW_ROWS = 1000;
const ACTIONS = {
  Pin: (text) => glossary.addTerms([{ text }]),
  Ban: (text) => glossary.banWord(text),
  Remove: (text) => glossary.removeWord(text),
  Allow: (text) => glossary.removeWord(text),
};
let activeTerms = [];

export function showActiveTerms(terms) {
  activeTerms = terms.toSorted((left, right) => right.weight - left.weight);
  // Rendering waits for `pointerleave`, so that a button does not move just before a click.
  if (!getElement("term-lists").matches(":hover")) renderTermLists();
}

const isDeck = (file) => /\.(pdf|pptx)$/i.test(file.name);
export const isTermsSource = (file) => getElement("terms-file").accept.split(",").some((suffix) => file.name.toLowerCase().endsWith(suffix));

export async function loadTerms(file) {
  const terms = await callUploadApi((uploads) => uploads.readTerms(file));
  if (isDeck(file)) glossary.setDeckTerms(terms);
  else glossary.addTerms(terms);
  showTermsPreview(file.name, terms);
}

const formatSpokenForms = (spoken) => spoken.map((form) => `“${form}”`).join(", ");

function showTermsPreview(filename, terms) {
  const renderRow = (...cells) => createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell)));
  const rows = terms.slice(0, MAX_PREVIEW_ROWS).map(({ text, spoken, weight }) => renderRow(text, formatSpokenForms(spoken), Number(weight.toPrecision(3))));
  if (terms.length > rows.length) rows.push(renderRow(`and ${(terms.length - rows.length).toLocaleString()} more`, "", ""));
  getElement("terms-preview").hidden = false;
  getElement("terms-preview-title").textContent = `Loaded ${terms.length.toLocaleString()} ${terms.length === 1 ? "term" : "terms"} from ${filename}`;
  getElement("terms-preview-rows").replaceChildren(...rows);
}

function renderGroup(title, texts, actions, maxRows = MAX_GROUP_ROWS, spokenForms = new Map()) {
  if (!texts.length) return [];
  const renderButton = (text, action) => createElement("button", { ariaLabel: `${action} ${text}`, onclick: () => ACTIONS[action](text) }, action);
  const renderRow = (text) => {
    const row = createElement("li", {}, createElement("span", {}, text), ...actions.map((action) => renderButton(text, action)));
    if (spokenForms.get(text)?.length) row.append(createElement("small", {}, `spoken as ${formatSpokenForms(spokenForms.get(text))}`));
    return row;
  };
  const rows = texts.slice(0, maxRows).map(renderRow);
  if (texts.length > maxRows) rows.push(createElement("li", { className: "text-muted" }, `and ${texts.length - maxRows} more`));
  return [createElement("h3", {}, title), createElement("ul", {}, ...rows)];
}

function renderTermLists() {
  const lists = getElement("term-lists");
  const spokenForms = new Map(glossary.terms.map(({ text, spoken }) => [text, spoken]));
  const glossaryTexts = [...spokenForms.keys()].reverse();
  const listedKeys = new Set([...glossaryTexts, ...glossary.bannedWords].map((text) => text.toLowerCase()));
  // A term can have two sources, as it does after a reconnection.
  const getUnlistedTexts = (terms) => [...new Set(terms.map(({ text }) => text))].filter((text) => !listedKeys.has(text.toLowerCase()));
  const getActiveTexts = (...sources) => getUnlistedTexts(activeTerms.filter(({ source, text }) => sources.includes(source) && !text.includes(" ")));
  const focusedElement = lists.contains(document.activeElement) && document.activeElement;
  const groups = [
    ...renderGroup("Your glossary", glossaryTexts, ["Remove"], MAX_GLOSSARY_ROWS, spokenForms),
    ...renderGroup("On screen", getActiveTexts("ocr", "caption"), ["Pin", "Ban"]),
    ...renderGroup("In pictures", getActiveTexts("scene"), ["Pin", "Ban"], MAX_INFERRED_ROWS),
    ...renderGroup("From your deck", getUnlistedTexts(glossary.deckTerms), ["Pin", "Ban"]),
    ...renderGroup("Likely for this topic", getActiveTexts("domain", "related"), ["Pin", "Ban"], MAX_INFERRED_ROWS),
    ...renderGroup("Banned", glossary.bannedWords, ["Allow"], Infinity),
  ];
  lists.replaceChildren(...(groups.length ? groups : [createElement("p", { className: "text-muted" }, "Words read from your screen will appear here. Pin one to keep it, or ban one that misleads.")]));
  if (focusedElement) ([...lists.querySelectorAll("button")].find((button) => button.ariaLabel === focusedElement.ariaLabel) ?? lists).focus();
}

getElement("add-term").onsubmit = (event) => {
  event.preventDefault();
  const text = getElement("new-term").value.trim();
  if (text) glossary.addTerms([{ text }]);
  getElement("new-term").value = "";
};
getElement("close-terms-preview").onclick = () => (getElement("terms-preview").hidden = true);
getElement("term-lists").onpointerleave = renderTermLists;
getElement("save-glossary").onclick = () => downloadText("glossary.txt", glossary.toTermsFile());
glossary.addEventListener("change", renderTermLists);
renderTermLists();
