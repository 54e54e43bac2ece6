import { createElement } from "./dom.js";

const DEFAULT_MAX_FINALS = 300;
const AUTOSCROLL_MARGIN_PIXELS = 80;

/** Renders the finals, followed by the partial. Rendered words keep their position. */
export class CaptionView {
  #root;
  #maxFinals;
  #finals = createElement("div", { className: "finals", role: "log" });
  #partial = createElement("span", { className: "partial", ariaHidden: "true" });
  #content = createElement("div", {}, this.#finals, this.#partial);
  #wordByElement = new WeakMap();
  #isFollowing = true; // False while the user has scrolled up from the newest caption.
  #previousScrollTop = 0;

  /** At most `maxFinals` finals stay in the DOM. */
  constructor(root, maxFinals = DEFAULT_MAX_FINALS) {
    this.#root = root;
    this.#maxFinals = maxFinals;
    root.classList.add("captions");
    root.tabIndex = 0;
    root.replaceChildren(this.#content);
    let previousLayoutKey = 0;
    const handleResize = () => {
      // Lines wrap differently only if the width or the font size has changed.
      const layoutKey = root.clientWidth * parseFloat(getComputedStyle(root).fontSize);
      if (layoutKey !== previousLayoutKey) this.#content.style.minHeight = "";
      previousLayoutKey = layoutKey;
      this.#scrollToEnd();
    };
    const resizeObserver = new root.ownerDocument.defaultView.ResizeObserver(handleResize);
    for (const element of [root, this.#content]) resizeObserver.observe(element);
    root.addEventListener("scroll", () => this.#updateFollowing());
  }

  clearCaptions(maxFinals = DEFAULT_MAX_FINALS) {
    this.#maxFinals = maxFinals;
    this.#isFollowing = true;
    this.#finals.replaceChildren();
    this.#partial.replaceChildren();
    this.#content.style.minHeight = "";
  }

  getWord(element) {
    return this.#wordByElement.get(element);
  }

  showCaption(caption) {
    this.#updateFollowing(); // The scroll event of a user's scrolling may still be pending.
    if (caption.type === "final") {
      this.#partial.replaceChildren();
      this.appendFinal(caption);
    } else {
      const words = caption.text.split(" ");
      const stableWords = words.slice(0, caption.stable).map((word) => `${word} `);
      const provisional = createElement("span", { className: "provisional" }, words.slice(caption.stable).join(" "));
      this.#partial.replaceChildren(stableWords.join(""), provisional);
    }
    // The height never decreases, so a shorter partial does not scroll the lines above it.
    this.#content.style.minHeight = `${this.#content.offsetHeight}px`;
    this.#scrollToEnd();
  }

  appendFinal({ words, text }) {
    const children = words?.flatMap((word) => [this.#renderWord(word), " "]) ?? [`${text} `];
    this.#finals.append(createElement("span", { className: "segment" }, ...children));
    if (this.#finals.childElementCount > this.#maxFinals) {
      // Half are removed at once, because each removal rewraps the lines.
      for (const segment of [...this.#finals.children].slice(0, this.#maxFinals / 2)) segment.remove();
      this.#content.style.minHeight = "";
    }
  }

  /** A resize also moves the end out of view, so only scrolling up stops the following. */
  #updateFollowing() {
    const { scrollHeight, scrollTop, clientHeight } = this.#root;
    if (scrollHeight - scrollTop - clientHeight < AUTOSCROLL_MARGIN_PIXELS) this.#isFollowing = true;
    else if (scrollTop < this.#previousScrollTop) this.#isFollowing = false;
    this.#previousScrollTop = scrollTop;
  }

  #scrollToEnd() {
    if (!this.#isFollowing || this.#maxFinals === Infinity) return;
    this.#root.scrollTop = this.#root.scrollHeight;
    this.#previousScrollTop = this.#root.scrollTop;
  }

  #renderWord(word) {
    const element = createElement("span", { className: "word" }, word.text);
    if (word.source) element.dataset.source = word.source;
    this.#wordByElement.set(element, word);
    return element;
  }
}
