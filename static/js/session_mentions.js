// The dialog in which the summary for an `@session` mention is generated and edited.
import { delegateEvent, htmx, queryOne, subscribeToEvent } from "./dom.js";
import { readFragment } from "./http.js";
import "./summary_form.js";

/**
 * @param {(params: Record<string, string>, control: Element) => Promise<boolean>} addChip Resolves
 *   to whether the chip was added, and shows a failure beside `control`.
 */
export function bindSessionMentions(addChip) {
  /** @type {HTMLDialogElement} */
  const dialog = queryOne("#summary-dialog");

  subscribeToEvent("desk:mention-session", async (summaryUrl) => {
    const fragment = await readFragment(fetch(summaryUrl));
    if (!fragment) return;
    dialog.replaceChildren(fragment);
    htmx.process(dialog);
    dialog.showModal();
    queryOne("[data-generate]", dialog).click();
  });
  delegateEvent(dialog, "click", "[data-cancel]", () => dialog.close());
  dialog.addEventListener("close", () => queryOne("#stop-summary", dialog)?.click());
  delegateEvent(dialog, "submit", "form", async (form, event) => {
    event.preventDefault();
    /** @type {HTMLTextAreaElement | null} */
    const textarea = queryOne("textarea", form);
    if (!textarea) return; // the summary is still being written
    const params = { summary_of: form.dataset.sourcePk ?? "", text: textarea.value };
    if (await addChip(params, queryOne("[data-needs-summary]", form))) dialog.close();
  });
}
