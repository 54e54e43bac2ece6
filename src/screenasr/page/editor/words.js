// Actions on a caption word: show its evidence, seek to it, and correct it.

import { createElement, getElement, showDialog } from "../dom.js";
import { glossary } from "../glossary.js";

const SOURCE_LABELS = {
  ocr: "Read from the screen",
  scene: "Seen in a picture",
  related: "Close to something on screen",
  domain: "Likely for the screen’s topic",
  caption: "From a description of the screen",
  terms: "From your terms",
};
const MAX_CROP_WIDTH_PIXELS = 420;
const MAX_CROP_HEIGHT_PIXELS = 220;
const MAX_CROP_SCALE = 1.5;
const CROP_MARGIN_PIXELS = 24;
const MAX_TOOLTIP_WIDTH_PIXELS = MAX_CROP_WIDTH_PIXELS + 30;
const TOOLTIP_GAP_PIXELS = 8;

/** The elements that show the source of `word`: a crop of its frame, if there is one, and a label. */
async function renderEvidence(word, session) {
  if (!word.source) return [];
  const label = createElement("figcaption", {}, SOURCE_LABELS[word.source] ?? word.source);
  const frame = word.origin && (await session.getFrame(word.origin.time));
  if (!frame) return [label];
  const [left, top, right, bottom] = word.origin.box;
  const [width, height] = [right - left + 2 * CROP_MARGIN_PIXELS, bottom - top + 2 * CROP_MARGIN_PIXELS];
  const scale = Math.min(MAX_CROP_WIDTH_PIXELS / width, MAX_CROP_HEIGHT_PIXELS / height, MAX_CROP_SCALE);
  const canvas = createElement("canvas", { width: width * scale, height: height * scale, role: "img", ariaLabel: "The part of the screen" });
  const crop = [left - CROP_MARGIN_PIXELS, top - CROP_MARGIN_PIXELS, width, height];
  canvas.getContext("2d").drawImage(frame, ...crop, 0, 0, canvas.width, canvas.height);
  frame.close();
  return [canvas, label];
}

async function correctWord(element, word, session) {
  const [, prefix, hypothesis, suffix] = word.text.match(/^([¿¡"(]*)(.*?)([.,?!:;")]*)$/);
  getElement("correction").value = getElement("hypothesis").textContent = hypothesis;
  getElement("add-spoken-form").checked = false;
  getElement("correction-evidence").replaceChildren(...(await renderEvidence(word, session)));
  const dialogResult = showDialog(getElement("correction-dialog"));
  getElement("correction").select();
  if (!(await dialogResult)) return;
  const text = getElement("correction").value.trim().replace(/\s+/g, " ");
  glossary.addTerms([{ text, spoken: getElement("add-spoken-form").checked && text !== hypothesis ? [hypothesis] : [] }]);
  Object.assign(word, { text: prefix + text + suffix, source: "terms", origin: null });
  element.textContent = word.text;
  element.dataset.source = word.source;
  await session.saveTranscript();
}

/** `getSession()` returns the displayed session. It has `getFrame(time)`, and a recording's has `seekTo(time)`. */
export function bindWordActions(root, view, getSession) {
  let tooltipTarget = null;

  /** Shows the evidence for `element`, or hides the tooltip if `element` is not a word with a source. */
  async function updateTooltip(element) {
    tooltipTarget = element;
    const word = view.getWord(element);
    const children = word ? await renderEvidence(word, getSession()) : [];
    if (tooltipTarget !== element) return;
    const tooltip = getElement("evidence");
    tooltip.replaceChildren(...children);
    tooltip.hidden = !children.length;
    if (tooltip.hidden) return;
    const { left, bottom, top } = element.getBoundingClientRect();
    const fitsBelow = bottom + TOOLTIP_GAP_PIXELS + tooltip.offsetHeight < innerHeight;
    tooltip.style.left = `${Math.max(Math.min(left, innerWidth - MAX_TOOLTIP_WIDTH_PIXELS), 0)}px`;
    tooltip.style.top = `${fitsBelow ? bottom + TOOLTIP_GAP_PIXELS : top - TOOLTIP_GAP_PIXELS - tooltip.offsetHeight}px`;
  }

  function activateWord(element, shouldCorrect) {
    const [word, session] = [view.getWord(element), getSession()];
    if (!word) return;
    updateTooltip(null);
    if (session.seekTo && !shouldCorrect) session.seekTo(word.start);
    else correctWord(element, word, session);
  }

  // The captions are a single tab stop, and the arrow keys move the focus between words.
  function moveFocus(focusedElement, step) {
    const elements = [...root.querySelectorAll(".word")];
    const target = focusedElement === root ? elements.at(step > 0 ? 0 : -1) : elements[elements.indexOf(focusedElement) + step];
    if (target) Object.assign(target, { tabIndex: -1, role: "button" }).focus();
  }

  root.onpointerover = ({ target }) => updateTooltip(target);
  root.onpointerleave = () => updateTooltip(null);
  root.addEventListener("focusin", ({ target }) => updateTooltip(target));
  root.addEventListener("focusout", () => updateTooltip(null));
  root.onclick = ({ target }) => activateWord(target, false);
  root.ondblclick = ({ target }) => getSession().seekTo && activateWord(target, true);
  root.onkeydown = (event) => {
    if (event.key === "ArrowRight" || event.key === "ArrowLeft") moveFocus(event.target, event.key === "ArrowRight" ? 1 : -1);
    else if (event.key === "Enter" || event.key === " ") activateWord(event.target, event.key === "Enter");
    else return;
    event.preventDefault();
  };
}
