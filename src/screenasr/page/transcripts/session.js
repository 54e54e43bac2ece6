import { showNotice } from "../dom.js";
import { saveRecord } from "./store.js";

const DISPLAYED_ID_KEY = "screenasr.transcript";

/** The id of the transcript that this tab displayed last, which a reload displays again. */
export const getDisplayedId = () => sessionStorage.getItem(DISPLAYED_ID_KEY);

/** A stored transcript. Subclasses add its source: a share, or a recording. */
export class TranscriptSession {
  hasUnsavedChanges = false;
  #saveCount = 0;

  constructor(record) {
    this.record = record;
  }

  get transcript() {
    return this.record.transcript;
  }

  markDisplayed() {
    sessionStorage.setItem(DISPLAYED_ID_KEY, this.record.id);
  }

  async saveTranscript() {
    if (!this.transcript.segments.length) return;
    const saveNumber = ++this.#saveCount;
    this.hasUnsavedChanges = true;
    try {
      const previousId = this.record.id;
      await saveRecord(this.record);
      if (getDisplayedId() === previousId) this.markDisplayed();
      if (saveNumber === this.#saveCount) this.hasUnsavedChanges = false;
    } catch (error) {
      showNotice(`This browser cannot store the transcript (${error?.name}). Download it before you leave the page or open another.`);
    }
  }

  /** Frames are not stored. */
  async getFrame() {
    return null;
  }

  close() {}
}
