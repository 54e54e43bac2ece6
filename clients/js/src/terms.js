// Term lists of any length, and the screen's terms that outlive a connection.

const MAX_BATCH_TERMS = 20_000;
const MAX_BATCH_CHARACTERS = 2 ** 20; // Of JSON. Leaves room for multi-byte characters and the banned words.
const MAX_FRAME_CAPTION_CHARACTERS = 5000;
const SCREEN_SOURCES = ["ocr", "caption"];
const MAX_SCREEN_TERMS = 1500; // As many as the server keeps active.

/** Splits `items` into one or more arrays, each within both limits. */
function batchItems(items, maxCount, maxCharacters) {
  const batches = [[]];
  let characterCount = 0;
  for (const item of items) {
    const { length } = JSON.stringify(item);
    if (batches.at(-1).length === maxCount || characterCount + length > maxCharacters) {
      batches.push([]);
      characterCount = 0;
    }
    batches.at(-1).push(item);
    characterCount += length;
  }
  return batches;
}

/** The `terms` requests that apply `action` to all of `terms`, each of which fits in a message. */
export function buildTermsRequests(action, terms) {
  if (typeof terms === "string") throw new TypeError("terms must be an iterable of terms, not a string");
  const batches = action === "ban" ? [[...terms]] : batchItems(terms, MAX_BATCH_TERMS, MAX_BATCH_CHARACTERS);
  return batches.map((batch, index) => ({ type: "terms", action: index ? "add" : action, terms: batch }));
}

/** The terms that the server has read from the screen. Restoring them needs no second OCR pass. */
export class ScreenTerms {
  #texts = [];

  /** Merges, because a new connection reports no terms until they have been restored. */
  recordTerms({ terms }) {
    const screenTerms = terms.filter(({ source }) => SCREEN_SOURCES.includes(source)).sort((left, right) => right.weight - left.weight);
    this.#texts = [...new Set([...screenTerms.map(({ text }) => text), ...this.#texts])].slice(0, MAX_SCREEN_TERMS);
  }

  /** Frame captions, which the server never drops under load. After the empty last one, their weights decay. */
  buildMessages(time) {
    if (!this.#texts.length) return [];
    const batches = batchItems(this.#texts, Infinity, MAX_FRAME_CAPTION_CHARACTERS);
    return [...batches, []].map((texts) => ({ type: "frame_caption", text: texts.join("\n"), time }));
  }
}
