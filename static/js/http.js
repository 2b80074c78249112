// Requests that scripts make without htmx.
import { parseHtml, showInlineError, showToast } from "./dom.js";

/** Runs asynchronous tasks one at a time, in order. */
export class TaskQueue {
  /** @type {Promise<unknown>} */
  #lastTask = Promise.resolve();
  #handleError;

  /** @param {(error: unknown) => void} handleError */
  constructor(handleError = () => {}) {
    this.#handleError = handleError;
  }

  /** @param {() => Promise<unknown>} task */
  enqueue(task) {
    this.#lastTask = this.#lastTask.then(task).catch(this.#handleError);
  }
}

/** @type {Map<string, Promise<any>>} */
const importsByPath = new Map();

/**
 * Import the module at `path` on demand. Resolve to null, and allow a later attempt, on failure.
 * @param {string} path
 */
export function importModule(path) {
  // A browser caches a failed import for the lifetime of the page, so a retry needs another URL.
  const request = importsByPath.get(path) ?? import(path)
    .catch(() => import(`${path}?${Date.now()}`))
    .catch(() => (importsByPath.delete(path), null));
  importsByPath.set(path, request);
  return request;
}

/** Read the CSRF cookie. It is not cached, since signing in from another tab rotates it. */
export function getCsrfToken() {
  const prefix = `${document.body.dataset.csrfCookie}=`;
  const cookie = document.cookie.split("; ").find((entry) => entry.startsWith(prefix));
  return cookie?.slice(prefix.length) ?? "";
}

/** @type {(url: string, body: FormData | URLSearchParams) => Promise<Response>} */
export const postForm = (url, body) =>
  fetch(url, { method: "POST", body, headers: { "X-CSRFToken": getCsrfToken() } });

/**
 * Return the body of a plain-text `response`, else a generic message. Null means a network error.
 * @param {Response | null} response
 */
export async function getErrorMessage(response) {
  if (!response) return document.body.dataset.offline;
  const isPlainText = response.headers.get("Content-Type")?.startsWith("text/plain");
  return isPlainText ? await response.text() : document.body.dataset.failed;
}

/**
 * Return the HTML response of `request` as a fragment. On failure, return null and show the error:
 * beside `control` if it is given, else in a toast.
 * @param {Promise<Response>} request
 * @param {Element} [control]
 */
export async function readFragment(request, control) {
  const response = await request.catch(() => null);
  if (response?.ok) return parseHtml(await response.text());
  const message = await getErrorMessage(response);
  if (control) showInlineError(control, message);
  else showToast(message);
  return null;
}

/**
 * Return the body at `url`. Reject with an Error whose message is for the user.
 * @param {string} url
 */
export async function fetchText(url) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) throw new Error(await getErrorMessage(response));
  return await response.text();
}

/**
 * Copy `text`, and show the result in a toast. Call this before any `await`: WebKit allows a write
 * only during the user gesture, so a text that is still loading must be passed as a promise.
 * @param {string | Promise<string>} text
 */
export async function copyToClipboard(text) {
  const { copied: successMessage, copyFailed: failureMessage } = document.body.dataset;
  const blob = Promise.resolve(text).then((value) => new Blob([value], { type: "text/plain" }));
  try {
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
    showToast(successMessage);
  } catch {
    showToast(await blob.then(() => failureMessage, (error) => error.message));
  }
}
