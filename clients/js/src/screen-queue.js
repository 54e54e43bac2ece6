/**
 * The screens that wait for a congested socket. A screen is due when it would be shown at real-time speed, and only
 * then supersedes earlier ones. A slow link therefore carries a live sender's newest screen, and all those of a faster sender.
 */
export class ScreenQueue {
  #entries = [];
  #lastTime = 0;
  #lastDueAt = -Infinity;

  get isEmpty() {
    return !this.#entries.length;
  }

  /** Returns when `screen` is due, on the clock of `now`. */
  push(screen, now) {
    this.#lastDueAt = Math.max(this.#lastDueAt + screen.time - this.#lastTime, now);
    this.#lastTime = screen.time;
    this.#entries.push({ screen, dueAt: this.#lastDueAt });
    return this.#lastDueAt;
  }

  shift() {
    return this.#entries.shift().screen;
  }

  dropSuperseded(now) {
    this.#entries.splice(0, this.#entries.findLastIndex(({ dueAt }) => dueAt <= now));
  }

  clear() {
    this.#entries = [];
  }
}
