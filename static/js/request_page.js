// Copies a selection in a reply to the field of Find origin.
import { findClosest, queryOne } from "./dom.js";

const phraseInput = /** @type {HTMLInputElement} */ (queryOne("#origin-form [name=phrase]"));

document.addEventListener("selectionchange", () => {
  const selection = getSelection(), text = selection?.toString().trim();
  if (text && findClosest(selection?.anchorNode ?? null, ".reply")) {
    phraseInput.value = text.replaceAll(/\s+/g, " ").slice(0, phraseInput.maxLength);
  }
});
