import { storage } from "./dom.js";

const equalsIgnoreCase = (left, right) => left.toLowerCase() === right.toLowerCase();
const quoteCell = (text) => (/[|"]|^#/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

/** The user's terms and banned words, which are stored, and the slides' terms, which are not. Fires "change". */
class Glossary extends EventTarget {
  deckTerms = [];

  constructor() {
    super();
    addEventListener("storage", () => this.#dispatchChange()); // Fired by changes in another tab.
  }

  get terms() {
    return storage.get("glossary", []);
  }

  get bannedWords() {
    return storage.get("banned", []);
  }

  /** The terms to send to the server. */
  get userTerms() {
    const bannedKeys = new Set(this.bannedWords.map((word) => word.toLowerCase()));
    return [...this.deckTerms.filter(({ text }) => !bannedKeys.has(text.toLowerCase())), ...this.terms];
  }

  addTerms(newTerms) {
    const terms = new Map(this.terms.map((term) => [term.text.toLowerCase(), term]));
    for (const { text, weight, spoken = [] } of newTerms) {
      const existing = terms.get(text.toLowerCase());
      terms.set(text.toLowerCase(), { text, weight: weight ?? existing?.weight ?? 1, spoken: [...new Set([...(existing?.spoken ?? []), ...spoken])] });
    }
    this.#saveEntries([...terms.values()], this.bannedWords.filter((word) => !terms.has(word.toLowerCase())));
  }

  banWord(word) {
    this.#saveEntries(this.terms.filter(({ text }) => !equalsIgnoreCase(text, word)), [...this.bannedWords.filter((other) => !equalsIgnoreCase(other, word)), word]);
  }

  /** Removes `word` from both the terms and the banned words. */
  removeWord(word) {
    this.#saveEntries(this.terms.filter(({ text }) => !equalsIgnoreCase(text, word)), this.bannedWords.filter((other) => !equalsIgnoreCase(other, word)));
  }

  setDeckTerms(terms) {
    this.deckTerms = terms;
    this.#dispatchChange();
  }

  /** The header row keeps a term such as "2001" from being read as a weight. */
  toTermsFile() {
    const rows = this.terms.map(({ text, weight, spoken }) => [quoteCell(text), weight, ...spoken.map(quoteCell)].join("|"));
    return ["term|weight|spoken", ...rows, ""].join("\n");
  }

  #saveEntries(terms, bannedWords) {
    storage.set("glossary", terms);
    storage.set("banned", bannedWords);
    this.#dispatchChange();
  }

  #dispatchChange() {
    this.dispatchEvent(new Event("change"));
  }
}

export const glossary = new Glossary();
