// Selecting sessions in the list page, and the toolbar that acts on them.
import { delegateEvent, publishEvent, queryAll, queryOne, subscribeToEvent } from "./dom.js";

const CHECKBOX_SELECTOR = "#session-list [name=session]";
const toolbar = queryOne("#bulk-actions");
/** @type {HTMLInputElement} */
const selectAllCheckbox = queryOne("[data-select-all]", toolbar);
/** The pks of the selected sessions, which outlive a refresh of the list. */
let selectedPks = new Set();
let anchorPk = "";

const getCheckboxes = () => /** @type {HTMLInputElement[]} */ (queryAll(CHECKBOX_SELECTOR));

/** @param {(checkbox: HTMLInputElement, index: number) => boolean} isSelected */
function setSelection(isSelected) {
  const checkboxes = getCheckboxes();
  selectedPks = new Set(checkboxes.filter(isSelected).map(({ value }) => value));
  for (const checkbox of checkboxes) checkbox.checked = selectedPks.has(checkbox.value);
  toolbar.hidden = selectedPks.size === 0;
  queryOne("[data-selected-count]", toolbar).textContent = `${selectedPks.size}`;
  selectAllCheckbox.checked = selectedPks.size === checkboxes.length;
  selectAllCheckbox.indeterminate = !selectAllCheckbox.checked;
}

delegateEvent(document, "click", CHECKBOX_SELECTOR, (element, event) => {
  const { value, checked } = /** @type {HTMLInputElement} */ (element);
  const pks = getCheckboxes().map((checkbox) => checkbox.value);
  const bounds = [value, event.shiftKey && pks.includes(anchorPk) ? anchorPk : value]
    .map((pk) => pks.indexOf(pk));
  setSelection((checkbox, index) =>
    Math.min(...bounds) <= index && index <= Math.max(...bounds) ? checked : checkbox.checked
  );
  anchorPk = value;
});
selectAllCheckbox.addEventListener("change", () => {
  const { checked } = selectAllCheckbox;
  setSelection(() => checked);
});
subscribeToEvent("htmx:afterSwap", () => setSelection(({ value }) => selectedPks.has(value)));
subscribeToEvent("desk:selection-done", () => {
  setSelection(() => false);
  publishEvent("desk:refresh-list");
});
addEventListener("pageshow", () => setSelection(({ checked }) => checked));
