import { ChipOrder } from "./chip_order.js";
import { CodeChips } from "./code_chips.js";
import { CommandMenu } from "./command_menu.js";
import { ComposerFields } from "./composer_fields.js";
import { ContextPins } from "./context_pins.js";
import {
  clearInlineErrors,
  delegateEvent,
  findClosest,
  publishEvent,
  queryAll,
  queryOne,
  showInlineError,
  showToast,
  subscribeToEvent,
} from "./dom.js";
import { DraftSync, SAVE_DELAY_MS } from "./draft.js";
import { FileMentions } from "./file_mentions.js";
import { postForm, readFragment } from "./http.js";
import { ImageWarning } from "./image_warning.js";
import { PromptHistory } from "./prompt_history.js";
import { bindSessionMentions } from "./session_mentions.js";

/** @import { PopoverElement } from "./popover.js" */
/** @import { StagedBarElement } from "./staged_bar.js" */
/** @import { TrackedText } from "./tracked_text.js" */

const MAX_QUOTES = 5;

/** `<desk-composer>`: edits and sends a message with its chips. Publishes `desk:sent`. */
export class ComposerElement extends HTMLElement {
  #sessionUrl = "";
  /** @type {HTMLFormElement} */
  #form;
  /** @type {ComposerFields} */
  #fields;
  /** @type {DraftSync} */
  #draft;
  /** @type {FileMentions} */
  #mentions;
  /** @type {CommandMenu} */
  #commandMenu;
  /** @type {PromptHistory} */
  #history;
  /** The text for which the user chose "Send as message". A recovery button sends it again. */
  #confirmedText = "";
  /**
   * The undo stack of removed chips that have no marker, with the text at the time of removal.
   * @type {{chip: HTMLElement, text: string, nextSibling: Element | null}[]}
   */
  #removedChips = [];

  connectedCallback() {
    const sessionUrl = this.#sessionUrl = queryOne("desk-transcript").dataset.url ?? "";
    this.#form = queryOne("#composer", this);
    this.#fields = new ComposerFields(this.#form);
    this.#draft = new DraftSync(this.#fields, sessionUrl);
    const codeChips = new CodeChips(this.#fields, this.#draft, sessionUrl);
    this.#mentions = new FileMentions(this.#fields, codeChips, sessionUrl, (event) => {
      this.#handleEnter(event);
    });
    this.#commandMenu = new CommandMenu(this.#fields, sessionUrl, () => this.#requestSend({}));
    this.#history = new PromptHistory(this.#fields, this.#draft, sessionUrl);
    this.#form.addEventListener("submit", (event) => this.#handleSubmit(event));
    this.#form.addEventListener("keydown", (event) => this.#handleKey(event));
    this.#fields.textarea.addEventListener("input", () => this.#draft.scheduleSave(SAVE_DELAY_MS));
    delegateEvent(this.#fields.chipList, "click", "[data-remove]", (button) => {
      this.#removeChip(findClosest(button, "[data-chip]") ?? button);
    });
    delegateEvent(document, "click", "[data-excerpt]", ({ dataset }) => {
      this.addQuote({ excerpt: dataset.excerpt ?? "", place: dataset.place ?? "" });
    });
    subscribeToEvent("desk:status", (status) => void (this.#form.dataset.status = status));
    this.#bindUploads();
    this.#commandMenu.start();
    this.#history.start();
    this.#draft.start();
    new ChipOrder(this.#fields.chipList, () => this.#draft.scheduleSave()).start();
    new ImageWarning(this.#form).start();
    new ContextPins(sessionUrl).start();
    bindSessionMentions((params, control) => this.addQuote(params, control));
  }

  /**
   * @override
   * @param {FocusOptions} [options]
   */
  focus(options) {
    this.#fields.textarea.focus(options);
  }

  /**
   * Post `params` to `quote/`, and add the returned chip unless it is a duplicate or over the limit.
   * @param {Record<string, string>} params
   * @param {Element} [control] A failure is shown beside it, or in a toast if it is omitted.
   * @returns {Promise<boolean>} whether the chip was added
   */
  addQuote(params, control) {
    this.focus();
    return new Promise((resolve) => {
      this.#draft.enqueueRequest(async () => resolve(await this.#fetchQuote(params, control)));
    });
  }

  /** @type {(params: Record<string, string>, control?: Element) => Promise<boolean>} */
  async #fetchQuote(params, control) {
    const request = postForm(`${this.#sessionUrl}quote/`, new URLSearchParams(params));
    const chip = await readFragment(request, control);
    if (!chip) return false;
    const quoteValues = queryAll('[data-chip="passage"] input', this.#fields.chipList)
      .map((input) => input.getAttribute("value"));
    const isDuplicate = quoteValues.includes(queryOne("input", chip).getAttribute("value"));
    if (isDuplicate || quoteValues.length >= MAX_QUOTES) {
      const message = isDuplicate ? this.#form.dataset.sameQuote : this.#form.dataset.tooMany;
      if (control) showInlineError(control, message);
      else showToast(message);
      return false;
    }
    this.#fields.chipList.append(chip);
    this.#draft.scheduleSave();
    return true;
  }

  /** @param {SubmitEvent} event */
  #handleSubmit(event) {
    event.preventDefault();
    const { name = "", value = "" } = /** @type {HTMLButtonElement} */ (event.submitter) ?? {};
    if (name === "keep") this.#draft.enqueueRequest(() => this.#draft.resolveConflict(value));
    else this.#requestSend(name ? { [name]: value } : {});
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.defaultPrevented) return;
    const { key, shiftKey } = event, { textarea, chipList } = this.#fields;
    const focusedChip = findClosest(event.target, "[data-chip]");
    if (focusedChip && (key === "Backspace" || key === "Delete")) this.#removeChip(focusedChip);
    else if (event.target !== textarea) return;
    else if (key === "Enter" && !shiftKey) this.#handleEnter(event);
    else if (key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey) && !shiftKey) {
      if (!this.#restoreChip()) return;
    } else if (
      key === "Backspace" && !textarea.selectionEnd && !event.repeat && !event.isComposing
    ) {
      const lastChip = queryAll("[data-chip]:not([data-marker])", chipList).at(-1);
      if (lastChip) this.#removeChip(lastChip);
    } else return;
    event.preventDefault();
  }

  /** @param {KeyboardEvent} event */
  #handleEnter({ ctrlKey, metaKey }) {
    this.#requestSend(ctrlKey || metaKey ? { steer: "1" } : {});
  }

  /**
   * Queue a send of the current text. Text that is typed later stays for the next message.
   * @param {Record<string, string>} params
   */
  async #requestSend(params) {
    if (this.#form.hasAttribute("aria-busy")) return;
    this.#form.setAttribute("aria-busy", "true");
    this.#mentions.convertPendingMention();
    this.#commandMenu.hide();
    const { value } = this.#fields.textarea, tracker = this.#fields.trackText();
    if (params.as_message) this.#confirmedText = value;
    else if (value && value === this.#confirmedText) params = { ...params, as_message: "1" };
    const commandStatus = this.#commandMenu.hasCommandSyntax && !params.as_message &&
      await this.#commandMenu.runPageCommand(value);
    /** @type {StagedBarElement} */
    const stagedBar = queryOne("desk-staged", this);
    const hasMessage = this.#fields.textarea.value.trim() || queryOne("[data-chip]", this.#form);
    // A recovery button (`way`) repeats a send that was already confirmed.
    const needsConfirmation = stagedBar.hasChanges && hasMessage && !params.way &&
      commandStatus !== "no-turn";
    if (commandStatus === "done" || needsConfirmation && !await stagedBar.confirmSend()) {
      tracker.stop();
      return this.#form.removeAttribute("aria-busy");
    }
    this.#draft.enqueueRequest(() => this.#sendMessage(tracker, params));
  }

  /** @type {(tracker: TrackedText, params: Record<string, string>) => Promise<void>} */
  async #sendMessage(tracker, params) {
    const result = await this.#draft.submitDraft(tracker, params)
      .finally(() => this.#form.removeAttribute("aria-busy"));
    if (!result) return;
    this.#removedChips = [];
    this.#confirmedText = "";
    this.#history.handleSent();
    if (result.url) return location.assign(result.url);
    if (result.warning) showToast(result.warning);
    clearInlineErrors(this);
    queryOne("#send-error", this).replaceChildren();
    queryOne("#missing-tools", this).replaceChildren();
    if (result.commandResult) this.#commandMenu.showResult(result.commandResult);
    publishEvent("desk:sent");
    if (result.opensContext) publishEvent("desk:open-context");
  }

  /**
   * Remove `chip`. A code chip's marker is deleted too, so the browser's undo restores both.
   * @param {HTMLElement} chip
   */
  #removeChip(chip) {
    const { textarea } = this.#fields, { marker } = chip.dataset;
    if (marker) {
      for (let offset; (offset = textarea.value.indexOf(marker)) >= 0;) {
        this.#fields.replaceText(offset, offset + marker.length, "");
      }
    } else {
      this.#removedChips.push({ chip, text: textarea.value, nextSibling: chip.nextElementSibling });
    }
    chip.remove();
    /** @type {PopoverElement} */
    const popover = queryOne("desk-popover");
    popover.hide();
    this.focus();
    this.#draft.scheduleSave();
  }

  /** Restore the last removed chip, unless the text changed since. Return whether it is restored. */
  #restoreChip() {
    const removal = this.#removedChips.at(-1);
    if (removal?.text !== this.#fields.textarea.value) return false;
    this.#removedChips.pop();
    const { chip, nextSibling } = removal;
    this.#fields.chipList.insertBefore(chip, nextSibling?.isConnected ? nextSibling : null);
    this.#draft.scheduleSave();
    return true;
  }

  #bindUploads() {
    /** @type {HTMLInputElement} */
    const fileInput = queryOne('[type="file"]', this.#form);
    delegateEvent(this, "click", "[data-attach]", () => fileInput.click());
    fileInput.addEventListener("change", () => {
      if (this.#uploadFiles(fileInput.files)) fileInput.value = "";
    });
    this.#fields.textarea.addEventListener("paste", (event) => {
      // Office programs put an image of the copied text on the clipboard, so text takes precedence.
      if (event.clipboardData?.getData("text/plain")) return;
      if (this.#uploadFiles(event.clipboardData?.files)) event.preventDefault();
    });
    delegateEvent(document, "dragover", ".main", (_main, event) => {
      if (event.dataTransfer.types.includes("Files")) event.preventDefault();
    });
    delegateEvent(document, "drop", ".main", (_main, event) => {
      if (this.#uploadFiles(event.dataTransfer.files)) event.preventDefault();
    });
  }

  /**
   * Queue an upload for each of `files`. Return whether there is any.
   * @param {FileList | null | undefined} files
   */
  #uploadFiles(files) {
    const attachButton = queryOne("[data-attach]", this);
    const { maxBytes, tooLarge = "" } = attachButton.dataset;
    clearInlineErrors(this);
    for (const file of files ?? []) {
      // The server resets the connection of a very large upload, before it can name the limit.
      if (file.size > Number(maxBytes)) {
        showInlineError(attachButton, tooLarge.replace("{name}", () => file.name));
        continue;
      }
      this.#draft.enqueueRequest(async () => {
        const body = new FormData();
        body.set("file", file);
        const chip = await readFragment(postForm(`${this.#sessionUrl}upload/`, body), attachButton);
        if (chip) this.#fields.chipList.append(chip);
        this.#draft.scheduleSave();
      });
    }
    return Boolean(files?.length);
  }
}
