import { EMPTY_CONTENTS, getChipValues, isEqual } from "./composer_fields.js";
import { htmx, parseHtml, queryAll, queryOne, showToast, subscribeToEvent } from "./dom.js";
import { DraftBackupStore } from "./draft_backup.js";
import { getErrorMessage, postForm, TaskQueue } from "./http.js";

/** @import { ComposerFields, Contents } from "./composer_fields.js" */
/** @import { TrackedText } from "./tracked_text.js" */

export const SAVE_DELAY_MS = 300;
// Longer bases would exceed the size limits of a request and of localStorage. Bases are optional.
const MAX_BASE_CHARS = 200_000;

/**
 * Return the JSON of a successful `response`, else null.
 * @param {Response | null} response
 */
const readResult = async (response) =>
  response?.ok ? await response.json().catch(() => null) : null;

/** @param {Contents[]} bases */
function buildMergeParams(bases) {
  const messages = bases.map(({ text, chips }) => ({
    text: text.toWellFormed(),
    chips: getChipValues(chips).map((value) => JSON.parse(value)),
  }));
  return { keep: "both", bases: JSON.stringify(messages) };
}

/** Synchronizes the composer with the server's draft, and submits the draft exactly once. */
export class DraftSync {
  #fields;
  #sessionUrl;
  #backups;
  #revisionInput;
  #errorContainer;
  /** Each request needs the revision that the previous one returned. */
  #requests = new TaskQueue(console.error);
  /** What the server last confirmed. */
  #savedContents;
  /**
   * The first and the latest save since `#savedContents` that got no response.
   * @type {Contents[]}
   */
  #unconfirmedSaves = [];
  /** @type {{contents: Contents, tracker: TrackedText, chipElements: HTMLElement[]} | null} */
  #submission = null;
  #needsMerge = false;
  #saveTimer = 0;
  #lastError = document.body.dataset.failed;

  /**
   * @param {ComposerFields} fields
   * @param {string} sessionUrl
   */
  constructor(fields, sessionUrl) {
    this.#fields = fields;
    this.#sessionUrl = sessionUrl;
    this.#backups = new DraftBackupStore(sessionUrl);
    this.#revisionInput =
      /** @type {HTMLInputElement} */ (queryOne('[name="revision"]', fields.form));
    this.#errorContainer = queryOne("#send-error", fields.form);
    // `value` may already include text that was typed before the scripts loaded.
    this.#savedContents = { text: fields.textarea.defaultValue, chips: fields.chipList.innerHTML };
  }

  start() {
    subscribeToEvent("desk:event", ({ type }) => type === "connected" && this.#restoreAndSave());
    subscribeToEvent("desk:edited", () => { // a rewind or its undo may have changed the draft
      this.enqueueRequest(() => {
        this.#needsMerge = true;
        return this.#saveDraft();
      });
    });
    addEventListener("pagehide", () => this.#updateBackup());
    this.#restoreAndSave();
  }

  /** @param {() => Promise<unknown>} task */
  enqueueRequest(task) {
    this.#requests.enqueue(task);
  }

  scheduleSave(delayMs = 0) {
    this.#updateBackup();
    clearTimeout(this.#saveTimer);
    this.#saveTimer = setTimeout(() => this.enqueueRequest(() => this.#saveDraft()), delayMs);
  }

  /**
   * Resolve a conflict with another tab's draft.
   * @param {string} keep "both", "mine" or "theirs"
   */
  async resolveConflict(keep) {
    if (keep === "theirs") this.#confirmSave(this.#fields.getContents(), null);
    const params = keep === "theirs" ? buildMergeParams([this.#savedContents]) : { keep };
    if (await this.#saveDraft(params)) this.#errorContainer.replaceChildren();
  }

  /**
   * Send the text that `tracker` covers. Return the server's result, or null if it was not sent.
   * @param {TrackedText} tracker
   * @param {Record<string, string>} params
   * @returns {Promise<{url?: string, warning?: string, commandResult?: string, opensContext?: boolean} | null>}
   */
  async submitDraft(tracker, params) {
    const hasSaveFailed = (this.#submission || this.#needsMerge) && !await this.#saveDraft();
    if (hasSaveFailed && (this.#submission || !this.#revisionInput.value)) {
      tracker.stop();
      showToast(this.#lastError);
      return null;
    }
    const [text] = tracker.splitText(this.#fields.textarea.value);
    const chipElements = queryAll("[data-chip]", this.#fields.chipList)
      .filter((chip) => text.includes(chip.dataset.marker ?? ""));
    const isEmpty = !(text.trim() || chipElements.length || params.way);
    // A merge that changed the contents stops the tracker, since the user has not seen the result.
    if (!tracker.isActive || !this.#revisionInput.value || isEmpty) {
      tracker.stop();
      return null;
    }
    const contents = { text, chips: chipElements.map((chip) => chip.outerHTML).join("") };
    const earlierSaves = this.#unconfirmedSaves, isNew = this.#isNewDraft();
    this.#submission = { contents, tracker, chipElements };
    this.#unconfirmedSaves = [...earlierSaves.slice(0, 1), contents];
    this.#updateBackup();
    const response = await this.#postContents("send", contents, params);
    const result = await readResult(response);
    if (result?.duplicate && isNew) { // another tab sent equal text at the same revision
      this.#submission = null;
      this.#unconfirmedSaves = earlierSaves;
      if (await this.#saveDraft()) return this.submitDraft(tracker, params);
      tracker.stop();
      return null;
    }
    if (result) await this.#finishSubmission(true, result.revision);
    else if (await this.#showErrorResponse(response)) {
      const draftRevision = response?.headers.get("Draft-Revision") ?? null;
      if (draftRevision === null) this.#unconfirmedSaves = earlierSaves;
      else this.#confirmSave(contents, draftRevision);
      await this.#finishSubmission(false);
      if (draftRevision === null) return null;
    } else showToast(this.#lastError);
    this.scheduleSave();
    return result;
  }

  #getBases() {
    return [this.#savedContents, ...this.#unconfirmedSaves].filter(({ text }) =>
      text.length <= MAX_BASE_CHARS
    );
  }

  /** Return whether all the contents were typed on this page, and no request has included them. */
  #isNewDraft() {
    return isEqual(this.#savedContents, EMPTY_CONTENTS) && !this.#unconfirmedSaves.length;
  }

  /**
   * Record that the server stores `contents`. If `revision` is null, the next save merges.
   * @type {(contents: Contents, revision: string | number | null) => void}
   */
  #confirmSave(contents, revision) {
    this.#savedContents = contents;
    this.#unconfirmedSaves = [];
    this.#revisionInput.value = `${revision ?? ""}`;
    this.#needsMerge = !this.#revisionInput.value;
  }

  /**
   * @param {"draft" | "send"} endpoint
   * @param {Contents} contents
   * @param {Record<string, string>} params
   */
  async #postContents(endpoint, contents, params) {
    // Multipart, since URL encoding triples the size of Chinese text and is slow to decode.
    const body = new FormData(this.#fields.form);
    body.delete("chip");
    for (const value of getChipValues(contents.chips)) body.append("chip", value);
    for (const entry of Object.entries({ ...params, text: contents.text })) body.set(...entry);
    const response = await postForm(`${this.#sessionUrl}${endpoint}/`, body).catch(() => null);
    if (!response?.ok) this.#lastError = await getErrorMessage(response?.clone() ?? null);
    return response;
  }

  /**
   * Show `response` above the composer if it is a `.notice` fragment. Return whether it is.
   * @param {Response | null} response
   */
  async #showErrorResponse(response) {
    if (!response?.headers.get("Content-Type")?.startsWith("text/html")) return false;
    const fragment = parseHtml(await response.text().catch(() => ""));
    if (!fragment.firstElementChild?.matches(".notice")) return false;
    this.#errorContainer.replaceChildren(fragment);
    htmx.process(this.#errorContainer);
    return true;
  }

  /** Return the composer's contents without those of the pending submission. */
  #getRemainder() {
    if (!this.#submission) return this.#fields.getContents();
    const { tracker, chipElements } = this.#submission;
    const [, text] = tracker.splitText(this.#fields.textarea.value);
    const remainingChips = queryAll("[data-chip]", this.#fields.chipList).filter((chip) =>
      chip.dataset.marker ? text.includes(chip.dataset.marker) : !chipElements.includes(chip)
    );
    return { text, chips: remainingChips.map((chip) => chip.outerHTML).join("") };
  }

  #updateBackup() {
    const contents = this.#fields.getContents(), submission = this.#submission;
    if (isEqual(contents, this.#savedContents) && !submission && !this.#unconfirmedSaves.length) {
      return this.#backups.writeBackup(null);
    }
    return this.#backups.writeBackup({
      contents,
      revision: this.#revisionInput.value,
      bases: this.#getBases(),
      submission: submission
        ? { contents: submission.contents, remainder: this.#getRemainder() }
        : undefined,
    });
  }

  /** @type {(isAccepted: boolean, revision?: number | null) => Promise<void>} */
  async #finishSubmission(isAccepted, revision = null) {
    if (isAccepted) {
      await this.#fields.waitForCompositionEnd();
      this.#fields.setContents(this.#getRemainder());
      this.#confirmSave(EMPTY_CONTENTS, revision);
    }
    this.#submission?.tracker.stop();
    this.#submission = null;
    this.#updateBackup();
  }

  /**
   * Return whether the server accepted the submission of `contents` at `revision`, or undefined if
   * the request fails. The server cancels a submission that it has not accepted.
   * @type {(contents: Contents, revision: string) => Promise<boolean | undefined>}
   */
  async #resolveSubmission(contents, revision) {
    const response = await this.#postContents("draft", contents, { resolve: "1", revision });
    // The submission had the same contents, so it was rejected with the same status.
    if (response?.status === 400 || response?.status === 413) return false;
    return (await readResult(response))?.accepted;
  }

  /**
   * Save the composer's contents if they changed or `params` is given. Return false on failure.
   * @param {Record<string, string>} [params]
   */
  async #saveDraft(params) {
    if (this.#submission) {
      const isAccepted = await this.#resolveSubmission(
        this.#submission.contents,
        this.#revisionInput.value,
      );
      if (isAccepted === undefined) return false;
      await this.#finishSubmission(isAccepted);
      this.#needsMerge = true;
    }
    const contents = this.#fields.getContents();
    if (isEqual(contents, this.#savedContents) && !this.#needsMerge && !params) return true;
    const requestParams = {
      ...params ?? (this.#needsMerge ? buildMergeParams(this.#getBases()) : {}),
      is_new: `${this.#isNewDraft()}`,
    };
    const earlierSaves = this.#unconfirmedSaves;
    this.#unconfirmedSaves = [...earlierSaves.slice(0, 1), contents];
    this.#updateBackup();
    const response = await this.#postContents("draft", contents, requestParams);
    const result = await readResult(response);
    if (!result) {
      if (await this.#showErrorResponse(response)) this.#unconfirmedSaves = earlierSaves;
      else this.#needsMerge = true;
    } else if (!result.contents) this.#confirmSave(contents, result.revision);
    else if (isEqual(contents, this.#fields.getContents()) && !this.#fields.isComposing) {
      this.#fields.setContents(result.contents);
      this.#confirmSave(this.#fields.getContents(), result.revision);
    } else { // typing continued during the request, so the next save merges again
      this.#confirmSave(contents, null);
      this.scheduleSave(SAVE_DELAY_MS);
    }
    this.#updateBackup();
    return Boolean(result);
  }

  /**
   * Merge the closed page's backup at `key` into the server's draft, and show the result.
   * @param {string} key
   */
  async #restoreBackup(key) {
    let backup = this.#backups.readBackup(key);
    if (!backup) return;
    const isUnchanged = backup.revision === this.#revisionInput.value &&
      isEqual(this.#fields.getContents(), this.#savedContents);
    if (isUnchanged && !backup.submission && !this.#submission) {
      this.#fields.setContents(backup.contents);
      this.#unconfirmedSaves = backup.bases.slice(1);
      this.#needsMerge = true;
      if (this.#updateBackup()) this.#backups.removeBackup(key);
      if (await this.#saveDraft()) this.#backups.removeBackup(key);
      return;
    }
    if (backup.submission) {
      const { contents, remainder } = backup.submission;
      const isAccepted = await this.#resolveSubmission(contents, backup.revision);
      if (isAccepted === undefined) return;
      if (isAccepted) backup = { contents: remainder, revision: "", bases: [] };
    }
    const params = { ...buildMergeParams(backup.bases), revision: backup.revision };
    if (!(await this.#postContents("draft", backup.contents, params))?.ok) return;
    this.#backups.removeBackup(key);
    this.#needsMerge = true;
    await this.#saveDraft();
  }

  #restoreAndSave() {
    this.#backups.claimBackups((key) =>
      new Promise((resolve) =>
        this.enqueueRequest(() => this.#restoreBackup(key).finally(() => resolve(key)))
      )
    );
    this.scheduleSave();
  }
}
