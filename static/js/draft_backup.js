/** @import { Contents } from "./composer_fields.js" */
/**
 * @typedef {object} Backup
 * @property {Contents} contents
 * @property {string} revision The stored draft that `contents` derives from; empty if unknown.
 * @property {Contents[]} bases What the server last confirmed, then what it may have received since.
 * @property {{contents: Contents, remainder: Contents}} [submission] One that got no response.
 */

const LOCK_TIMEOUT_MS = 5000;

/**
 * Keeps a draft in localStorage until the server confirms it, in case of an outage or a sign-out.
 * Each page has its own key, and holds a Web Lock of that name while it is open.
 */
export class DraftBackupStore {
  #keyPrefix;
  #pageKey;

  /** @param {string} sessionUrl */
  constructor(sessionUrl) {
    // Release 0.1 used the prefix alone as the key of all pages.
    this.#keyPrefix = `desk-draft ${document.body.dataset.user} ${sessionUrl}`;
    this.#pageKey = `${this.#keyPrefix} ${Date.now()} ${crypto.randomUUID()}`;
    navigator.locks.request(
      this.#pageKey,
      () => new Promise((release) => addEventListener("pagehide", release)),
    );
    // A page from the back-forward cache has released its lock, and its draft is stale.
    addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  }

  /**
   * Store this page's `backup`, or remove it if null. Return whether that succeeded.
   * @param {Backup | null} backup
   */
  writeBackup(backup) {
    try {
      if (!backup) localStorage.removeItem(this.#pageKey);
      else {
        const contents = JSON.stringify(backup.contents);
        localStorage.setItem(this.#pageKey, JSON.stringify({ ...backup, contents }));
      }
      return true;
    } catch { // the quota is exceeded; the draft is still saved to the server
      return false;
    }
  }

  /** @type {(key: string) => Backup | null} */
  readBackup(key) {
    try {
      const backup = JSON.parse(localStorage.getItem(key) ?? "");
      return { bases: [], ...backup, contents: JSON.parse(backup.contents) };
    } catch { // another page has restored it, or it is not JSON
      return null;
    }
  }

  /** @param {string} key */
  removeBackup(key) {
    localStorage.removeItem(key);
  }

  /**
   * Call `restore` with the key of each closed page's backup, oldest first, holding its lock.
   * @param {(key: string) => Promise<unknown>} restore
   */
  claimBackups(restore) {
    for (const key of Object.keys(localStorage).sort()) {
      if (key === this.#pageKey || !`${key} `.startsWith(`${this.#keyPrefix} `)) continue;
      const signal = AbortSignal.timeout(LOCK_TIMEOUT_MS);
      navigator.locks.request(key, { signal }, () => restore(key))
        .catch((error) => error.name === "TimeoutError" || console.error(error));
    }
  }
}
