// Entry point of the settings page: scrolls a form's result into view, and clears stale results.
import { delegateEvent, queryAll } from "./dom.js";

/** @param {ParentNode} root */
function clearResults(root) {
  for (const result of queryAll("[data-form-result]", root)) result.replaceChildren();
}

delegateEvent(document, "input", "form", clearResults);
delegateEvent(document, "htmx:beforeRequest", "form", () => clearResults(document));
delegateEvent(document, "htmx:afterSettle", "section", (section) => {
  section.querySelector("[data-form-result]:has(*)")?.scrollIntoView({ block: "nearest" });
});
