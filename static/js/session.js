// Entry point of the session page: defines its custom elements and binds its shortcuts.
import { ComposerElement } from "./composer.js";
import { findClosest, publishEvent, queryOne, subscribeToEvent } from "./dom.js";
import { PaneElement } from "./pane.js";
import { bindPendingActionKey } from "./pending_action.js";
import { QuoteMarks } from "./quote_marks.js";
import { reportViews } from "./read_marks.js";
import { SelectionMenu } from "./selection.js";
import { StagedBarElement } from "./staged_bar.js";
import { TranscriptElement } from "./transcript.js";

const TOTALS_REFRESH_DELAY_MS = 1000;

function clickStopButton() {
  const button = queryOne("#composer .stop");
  if (button?.checkVisibility()) button.click();
}

function bindShortcuts() {
  /** @type {TranscriptElement} */
  const transcript = queryOne("desk-transcript");
  /** @type {ComposerElement} */
  const composer = queryOne("desk-composer");
  /** @type {PaneElement} */
  const pane = queryOne("desk-pane");
  const selectionMenu = new SelectionMenu(transcript, (passage) => composer.addQuote(passage));

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (event.defaultPrevented || hasModifier || event.isComposing) return;
    if (findClosest(target, "dialog")) return;
    if (key === "Escape") {
      if (findClosest(target, "[data-composer]")) transcript.focus({ preventScroll: true });
      // Escape in an editor's textarea leaves the pane open, to keep the text.
      else if (pane.isOpen && !findClosest(target, "textarea")) pane.close();
      return;
    }
    if (findClosest(target, "input, textarea, select") || !/^[a-z]$/i.test(key)) return;
    const paneLink = queryOne(`[data-key="${key}"]`);
    if (paneLink) paneLink.click();
    else if (key === "q") selectionMenu.quoteSelection();
    else if (key === "i") composer.focus();
    else if (key === "S" && event.shiftKey) clickStopButton();
    else if (key === "O" && event.shiftKey) transcript.toggleAllRows();
    else return;
    event.preventDefault();
  });
}

/** Reload the header's totals after this session's usage is indexed, and after its log changes. */
function refreshTotalsOnEvents() {
  let timer = 0;
  function scheduleRefresh() {
    timer ||= setTimeout(() => {
      timer = 0;
      publishEvent("desk:refresh-totals");
    }, TOTALS_REFRESH_DELAY_MS);
  }
  const sessionPk = Number(queryOne("desk-transcript").dataset.keyOf);
  subscribeToEvent("desk:event", ({ type, session }) => {
    if (session === sessionPk && (type === "listed" || type === "changed")) scheduleRefresh();
  });
}

// A module runs after the document is parsed, so `connectedCallback` can query children.
// Constructors must not: `Range.cloneContents` constructs partial copies of these elements.
customElements.define("desk-staged", StagedBarElement);
customElements.define("desk-transcript", TranscriptElement);
customElements.define("desk-composer", ComposerElement);
customElements.define("desk-pane", PaneElement);
bindShortcuts();
bindPendingActionKey();
refreshTotalsOnEvents();
reportViews(queryOne("desk-transcript").dataset.readUrl ?? "");
new QuoteMarks(queryOne("desk-transcript")).start();
