// In a form with a summary, Enter in the instructions generates it instead of submitting the form.
import { delegateEvent, isImeEvent, queryOne } from "./dom.js";

delegateEvent(document, "keydown", ".summary-form [name=instructions]", (_input, event) => {
  if (event.key !== "Enter" || isImeEvent(event)) return;
  event.preventDefault();
  queryOne(".summary-form [data-generate]")?.click();
});
