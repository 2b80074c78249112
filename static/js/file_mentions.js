import {
  delegateEvent,
  getAdjacentOption,
  parseHtml,
  publishEvent,
  queryAll,
  queryOne,
} from "./dom.js";

/** @import { CodeChips } from "./code_chips.js" */
/** @import { ComposerFields } from "./composer_fields.js" */

/** @typedef {{start: number, rawText: string, query: string, lineSuffix: string}} Mention */

const MAX_MENTION_CHARS = 300;
const PARTIAL_MENTION_PATTERN =
  /(?<=^|[\s(（，。：、\p{Script=Han}])@([^\s@⟦:]*)(:\d*(?:-\d*)?)?$/u;
const DELIMITERS = "\\s,;!?)，。；！？）、";
// A mention with line numbers is complete whatever follows it. One without needs a delimiter.
const COMPLETE_MENTION_PATTERN = new RegExp(
  `(?<=^|[\\s(（，。：、\\p{Script=Han}])@([^@⟦:：${DELIMITERS}]+?(?:[:：]\\d+(?:-\\d+)?(?=[^\\d-])|(?=[.:]?[${DELIMITERS}]|：\\D)))`,
  "gu",
);

/**
 * Return whether to preselect `path` for `query`. `@Test`, or a fuzzy match of `@login_required`,
 * is more often plain text than a file.
 * @type {(query: string, path: string) => boolean}
 */
function isLikelyFile(query, path) {
  if (/[/\\:]/.test(query)) return true;
  if (!/^[A-Za-z]+$/.test(query)) return path.toLowerCase().includes(query.toLowerCase());
  const isLowerCase = query === query.toLowerCase();
  return isLowerCase && path.toLowerCase().split("/").some((name) => name.startsWith(query));
}

/** @param {ParentNode} options */
const isPending = (options) => Boolean(queryOne("[data-pending]", options));

/** @param {ParentNode} options */
const getSelectedOption = (options) => queryOne("[aria-selected=true]", options);

/** @param {HTMLElement | null} option */
const getOptionKey = (option) => option?.dataset.path ?? option?.dataset.summaryUrl;

/**
 * Offers completions for `@path` and `@session` mentions, and converts complete paths to code chips.
 * Publishes `desk:mention-session` with the URL of the summary form of a chosen session.
 */
export class FileMentions {
  #fields;
  #codeChips;
  #sessionUrl;
  #requestSend;
  #listbox;
  #wasLastInputTyped = false;
  /** Incremented to discard the responses of earlier requests. */
  #requestNumber = 0;
  #isAccepting = false;

  /**
   * @param {ComposerFields} fields
   * @param {CodeChips} codeChips
   * @param {string} sessionUrl
   * @param {(event: KeyboardEvent) => void} requestSend Called for an Enter that selects no file.
   */
  constructor(fields, codeChips, sessionUrl, requestSend) {
    this.#fields = fields;
    this.#codeChips = codeChips;
    this.#sessionUrl = sessionUrl;
    this.#requestSend = requestSend;
    this.#listbox = queryOne("#completions", fields.form);
    const { textarea } = fields;
    textarea.addEventListener(
      "input",
      (event) => this.#handleInput(/** @type {InputEvent} */ (event)),
    );
    textarea.addEventListener("compositionend", ({ data }) => this.#convertMentions(data.length));
    textarea.addEventListener("keydown", (event) => this.#handleKey(event));
    textarea.addEventListener("blur", () => this.#hideCompletions());
    delegateEvent(this.#listbox, "mousedown", "[role=option]", (option, event) => {
      event.preventDefault();
      const mention = this.#getMentionAtCaret();
      if (mention) this.#selectOption(option, mention);
    });
  }

  /** Before a send, convert a typed mention that ends at the caret and so has no delimiter. */
  convertPendingMention() {
    this.#hideCompletions();
    if (this.#wasLastInputTyped) this.#convertMentions(0, " ");
    this.#wasLastInputTyped = false;
  }

  #hideCompletions() {
    this.#requestNumber++;
    this.#listbox.hidden = true;
  }

  /** @returns {Mention | null} */
  #getMentionAtCaret() {
    const { value, selectionEnd } = this.#fields.textarea;
    const text = value.slice(Math.max(0, selectionEnd - MAX_MENTION_CHARS), selectionEnd);
    const match = PARTIAL_MENTION_PATTERN.exec(text);
    if (!match) return null;
    const [rawText, query, lineSuffix = ""] = match;
    return { start: selectionEnd - rawText.length, rawText, query, lineSuffix };
  }

  /** @param {InputEvent} event */
  #handleInput({ inputType = "", data }) {
    if (this.#fields.isReplacing) return this.#hideCompletions();
    if (inputType === "insertText" || inputType === "insertLineBreak") {
      this.#convertMentions(data?.length ?? 1);
    }
    const isPaste = inputType === "insertFromPaste";
    this.#wasLastInputTyped = !isPaste && !inputType.startsWith("history");
    if (!isPaste || !this.#listbox.hidden) this.#updateCompletions();
  }

  /**
   * Convert the mentions that the last `typedLength` characters completed, if they name a file
   * exactly. Pasted text is skipped, so that it cannot attach a file that the user did not request.
   * @type {(typedLength: number, delimiter?: string) => void}
   */
  #convertMentions(typedLength, delimiter = "") {
    const { value, selectionEnd } = this.#fields.textarea, typedStart = selectionEnd - typedLength;
    const offset = Math.max(0, typedStart - MAX_MENTION_CHARS);
    const text = value.slice(offset, selectionEnd) + delimiter;
    // In reverse order, so that a replacement does not shift the offsets of the remaining matches.
    const matches = [...text.matchAll(COMPLETE_MENTION_PATTERN)].reverse();
    for (const { 0: rawText, 1: mention, index } of matches) {
      const start = offset + index, end = start + rawText.length;
      const punctuationLength = /\d$/.test(rawText) ? 0 : Number(/[.:：]/.test(value[end] ?? ""));
      if (this.#codeChips.isPastedRange(start, end) || end + punctuationLength < typedStart) {
        continue;
      }
      this.#codeChips.scheduleConversion(start, rawText, { mention, optional: "1" });
    }
  }

  /**
   * Return the options for `mention` with the likely one selected, or null if the request fails.
   * @param {Mention} mention
   */
  async #fetchOptions({ query, rawText }) {
    const url = `${this.#sessionUrl}complete/?${new URLSearchParams({ q: query })}`;
    const html = await fetch(url).then((response) => response.ok ? response.text() : null)
      .catch(() => null);
    if (html === null) return null;
    const options = parseHtml(html), firstOption = queryOne("[data-path]", options);
    const path = firstOption?.dataset.path ?? "";
    // While the workspace is being listed, a better match than a partial one may still be found.
    const isFinal = !isPending(options) || path === query;
    if (path && isFinal && isLikelyFile(rawText.slice(1), path)) firstOption.ariaSelected = "true";
    return options;
  }

  /** Show the options for the mention at the caret, and refresh them until they are complete. */
  async #updateCompletions() {
    const mention = this.#getMentionAtCaret(), listbox = this.#listbox;
    if (!mention) return this.#hideCompletions();
    const requestNumber = ++this.#requestNumber;
    do {
      const options = await this.#fetchOptions(mention);
      if (requestNumber !== this.#requestNumber) return;
      if (!options?.firstElementChild) return this.#hideCompletions();
      const isRefresh = !listbox.hidden && listbox.dataset.mention === mention.rawText;
      const selectedKey = isRefresh && getOptionKey(getSelectedOption(listbox));
      const newOptions = queryAll("[role=option]", options);
      if (newOptions.some((option) => getOptionKey(option) === selectedKey)) {
        for (const each of newOptions) each.ariaSelected = `${getOptionKey(each) === selectedKey}`;
      }
      listbox.dataset.mention = mention.rawText;
      listbox.hidden = false;
      listbox.replaceChildren(options);
    } while (isPending(listbox));
  }

  /** @type {(option: HTMLElement, mention: Mention) => void} */
  #selectOption(option, { start, rawText, lineSuffix }) {
    this.#hideCompletions();
    if (option.dataset.summaryUrl) {
      this.#fields.replaceText(start, start + rawText.length, "");
      return publishEvent("desk:mention-session", option.dataset.summaryUrl);
    }
    const mention = option.dataset.path + lineSuffix.replace(/[:-]$/, "");
    this.#codeChips.scheduleConversion(start, rawText, { mention });
  }

  /**
   * Accept the selected option for the mention as it is now, never one from a stale list. With no
   * selection, Tab accepts the first option and Enter sends the message.
   * @param {KeyboardEvent} event
   */
  async #acceptCompletion(event) {
    if (this.#isAccepting) return;
    const mention = this.#getMentionAtCaret(), { textarea } = this.#fields, text = textarea.value;
    /** @type {ParentNode | null} */
    let options = this.#listbox.dataset.mention === mention?.rawText ? this.#listbox : null;
    const getChoice = () =>
      options && (getSelectedOption(options) ??
        (event.key === "Tab" ? queryOne("[role=option]", options) : null));
    this.#isAccepting = true;
    while (mention && (!options || (isPending(options) && !getSelectedOption(options)))) {
      options = await this.#fetchOptions(mention);
      if (!options) break;
    }
    this.#isAccepting = false;
    const option = getChoice(), hasFailed = mention && !options;
    if (mention && option) {
      // Characters that were typed during the request may have made it another mention.
      const followingText = textarea.value.slice(mention.start + mention.rawText.length);
      const isExtended = textarea.value !== text && /^[\w./\\-]/.test(followingText);
      if (!isExtended) this.#selectOption(option, mention);
    } else if (hasFailed) this.#hideCompletions();
    else if (event.key === "Enter" && textarea.value === text) this.#requestSend(event);
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.isComposing || event.shiftKey) return;
    // A second Enter must not send the message before the first has attached its file.
    if (this.#isAccepting && event.key === "Enter") return event.preventDefault();
    if (this.#listbox.hidden) return;
    if (event.key === "Enter" || event.key === "Tab") this.#acceptCompletion(event);
    else if (event.key === "Escape") this.#hideCompletions();
    else if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      const options = queryAll("[role=option]", this.#listbox);
      const currentIndex = options.findIndex((option) => option.ariaSelected === "true");
      const nextOption = getAdjacentOption(options, currentIndex, event.key);
      for (const option of options) option.ariaSelected = `${option === nextOption}`;
      nextOption?.scrollIntoView({ block: "nearest" });
    } else return;
    event.preventDefault();
  }
}
