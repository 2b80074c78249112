// Entry point of every page: htmx hooks, dialogs, the sidebar drawer, copy buttons and shortcuts.
import {
  bindDialogDismissal,
  delegateEvent,
  findClosest,
  htmx,
  isImeEvent,
  queryAll,
  queryOne,
} from "./dom.js";
import { bindCommands } from "./commands.js";
import { bindMenus } from "./menus.js";
import { configureHtmx } from "./htmx_hooks.js";
import { copyToClipboard, fetchText, readFragment } from "./http.js";
import { PopoverElement } from "./popover.js";
import { bindSearchBoxes } from "./search_box.js";
import { bindSessionList, openAdjacentSession } from "./session_list.js";
import { bindNotificationSettings, EventStream, refreshListOnEvents } from "./stream.js";

function storeTimeZone() {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  document.cookie = `desk_time_zone=${timeZone}; path=/; max-age=31536000; samesite=lax`;
}

/** Dispatch again the toggle, input and focus events that fired before htmx added its listeners. */
function replayEarlyEvents() {
  for (const details of queryAll("details[open]")) details.dispatchEvent(new Event("toggle"));
  for (const input of /** @type {HTMLInputElement[]} */ (queryAll("input[type=search]"))) {
    if (input.value === input.defaultValue) continue;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
  document.activeElement?.dispatchEvent(new Event("focus"));
}

/** Start keyboard navigation in the content, since the sidebar has a tab stop for each session. */
function focusContent() {
  if (document.activeElement !== document.body || location.hash || queryOne("[autofocus]")) return;
  queryOne("main > div.scroller")?.focus({ preventScroll: true });
}

/** @param {string} id */
function openDialog(id) {
  const dialog = /** @type {HTMLDialogElement} */ (queryOne(`#${id}`));
  if (!dialog.open) dialog.showModal();
  // The previous query is selected, so that typing or pasting replaces it.
  /** @type {HTMLInputElement | null} */ (dialog.querySelector("[data-steers]"))?.select();
  return dialog;
}

function bindDialogButtons() {
  delegateEvent(document, "click", "[data-opens]", (button, event) => {
    event.preventDefault();
    openDialog(button.dataset.opens ?? "");
  });
}

function bindSidebarDrawer() {
  const { classList } = queryOne("#sidebar");
  document.addEventListener("click", ({ target }) => {
    if (findClosest(target, "[data-drawer]")) classList.toggle("open");
    else if (!findClosest(target, "#sidebar")) classList.remove("open");
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") classList.remove("open");
  });
}

/**
 * Open the dialog that copies a quote to another session. Its form posts `quoteFields`.
 * @param {Record<string, string>} quoteFields
 */
async function openDestinationDialog(quoteFields) {
  const dialog = queryOne("#quote-destination");
  const fragment = await readFragment(fetch(dialog.dataset.source ?? ""));
  if (!fragment) return;
  for (const [name, value] of Object.entries(quoteFields)) {
    const input = Object.assign(document.createElement("input"), { type: "hidden", name, value });
    queryOne("form", fragment).append(input);
  }
  dialog.replaceChildren(fragment);
  htmx.process(openDialog(dialog.id));
}

function bindQuoteButtons() {
  delegateEvent(document, "click", "[data-carry]", (button) => {
    /** @type {HTMLInputElement} */
    const chipInput = queryOne("input", button.parentElement ?? button);
    openDestinationDialog({ chip: chipInput.value });
  });
  delegateEvent(document, "click", "[data-excerpt]", ({ dataset }) => {
    if (queryOne("desk-composer")) return;
    openDestinationDialog({ excerpt: dataset.excerpt ?? "", place: dataset.place ?? "" });
  });
}

function bindCopyButtons() {
  delegateEvent(document, "click", "[data-copy]", (button) => {
    const textUrl = button.dataset.copy;
    const text = textUrl
      ? fetchText(textUrl)
      : queryOne("pre", findClosest(button, "figure") ?? button).textContent;
    copyToClipboard(text ?? "");
  });
}

/**
 * Keep the Enter that confirms an IME candidate from submitting a form.
 * @param {KeyboardEvent} event
 */
function suppressImeEnter(event) {
  if (event.key !== "Enter" || !isImeEvent(event)) return;
  event.stopPropagation();
  if (!event.isComposing) event.preventDefault();
}

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
  const { key } = event;
  const isTyping = findClosest(event.target, "input, textarea, select, dialog");
  const hasModifier = event.ctrlKey || event.metaKey;
  if (
    hasModifier
      ? key?.toLowerCase() === "k" && !event.shiftKey
      : !isTyping && (key === "/" || key === "?")
  ) {
    event.preventDefault();
    openDialog(key === "?" ? "help" : "switcher");
  } else if (!isTyping && !hasModifier && !event.altKey && !event.defaultPrevented) {
    if (key === "n") queryOne("#new-session")?.click();
    else if (key === "]" || key === "[") openAdjacentSession(key === "]" ? "ArrowDown" : "ArrowUp");
  }
}

customElements.define("desk-popover", PopoverElement);
new EventStream().start();
refreshListOnEvents();
bindSessionList();
bindNotificationSettings();
storeTimeZone();
configureHtmx();
bindDialogButtons();
bindDialogDismissal();
bindMenus();
bindCommands();
bindSidebarDrawer();
bindQuoteButtons();
bindCopyButtons();
document.addEventListener("DOMContentLoaded", replayEarlyEvents);
addEventListener("keydown", suppressImeEnter, { capture: true });
bindSearchBoxes();
focusContent();
document.addEventListener("keydown", handleShortcut);
