// Tracks which characters of the composer existed at one moment, through all later edits.

/** @typedef {{start: number, end: number, length: number}} Edit `length` characters replaced a range. */

/**
 * Return the edit that turns `oldText` into `newText`. It starts at or before `maxStart`, and ends
 * at or after `minEnd`.
 * @type {(oldText: string, newText: string, maxStart: number, minEnd: number) => Edit}
 */
export function findEdit(oldText, newText, maxStart, minEnd) {
  let start = 0, suffixLength = 0;
  const startLimit = Math.min(maxStart, oldText.length, newText.length);
  while (start < startLimit && oldText[start] === newText[start]) start++;
  const suffixLimit = Math.min(oldText.length - start, newText.length - Math.max(start, minEnd));
  while (
    suffixLength < suffixLimit && oldText.at(-1 - suffixLength) === newText.at(-1 - suffixLength)
  ) suffixLength++;
  return {
    start,
    end: oldText.length - suffixLength,
    length: newText.length - suffixLength - start,
  };
}

export class TrackedText {
  /** One digit for each character: 1 if it is tracked, 0 if it was typed later. */
  #mask;
  #activeTrackers;

  /**
   * @param {string} text
   * @param {Set<TrackedText>} activeTrackers Contains this tracker until it is stopped.
   */
  constructor(text, activeTrackers) {
    this.#mask = "1".repeat(text.length);
    this.#activeTrackers = activeTrackers.add(this);
  }

  get isActive() {
    return this.#activeTrackers.has(this);
  }

  stop() {
    this.#activeTrackers.delete(this);
  }

  /**
   * Return the tracked characters of `text`, and the untracked ones.
   * @param {string} text
   */
  splitText(text) {
    const parts = ["", ""];
    for (const { 0: run, index } of this.#mask.matchAll(/1+|0+/g)) {
      parts[run[0] === "1" ? 0 : 1] += text.slice(index, index + run.length);
    }
    return parts;
  }

  /**
   * If `inheritsTracking`, the inserted characters are tracked if the replaced ones were.
   * @type {(edit: Edit, inheritsTracking?: boolean) => void}
   */
  recordEdit({ start, end, length }, inheritsTracking = false) {
    const digit = inheritsTracking && this.#mask[start] || "0";
    this.#mask = this.#mask.slice(0, start) + digit.repeat(length) + this.#mask.slice(end);
  }
}
