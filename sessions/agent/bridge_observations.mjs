// DSH lets a session change only a file version that it has observed, and forgets its observations
// when the session closes. This module restores the one that an `edit` or a `write` needs.
import { stat } from "node:fs/promises";
import { getText, listToolResults } from "./bridge_history.mjs";

const STORE_KIND = "observations";
const ABSENT = { kind: "absent" };
const OUTDATED = { kind: "present", version: "outdated" }; // equals no real version
const MAX_COMPARED_BYTES = 16 * 1024 * 1024;
const PATH_PATTERNS = {
  read: /^<path>(.*)<\/path>|^Error: cannot read "(.*)": not found$/,
  read_image: /^<path>(.*)<\/path>/,
  write: /^<path>(.*)<\/path>/,
  edit: /^The file (.*) has been updated/,
};

function isResultForTarget({ name, message }, { targetKey, displayPath }) {
  const match = Object.hasOwn(PATH_PATTERNS, name) && PATH_PATTERNS[name].exec(getText(message));
  return Boolean(match) && [targetKey, displayPath].includes(match[1] ?? match[2]);
}

/** Compare a result with the file's `text`. Return "equal", "different" or "unknown". */
function compareContent({ name, args, message }, text) {
  if (name === "write") return args.content === text ? "equal" : "unknown";
  if (name !== "read") return "unknown";
  const lines = text.replace(/^\uFEFF/, "").split(/\r?\n/), output = getText(message);
  if (lines.at(-1) === "") lines.pop();
  let equalCount = 0;
  for (const [, number, loggedLine] of output.matchAll(/\n(\d+): ([^\n]*)/g)) {
    if (loggedLine === lines[number - 1]) equalCount++;
    else if (!/\(line truncated to \d+ chars\)$|…/.test(loggedLine)) return "different";
  }
  const isComplete = output.includes(`\n(End of file - total ${lines.length} lines)`);
  return isComplete && equalCount === lines.length ? "equal" : "unknown";
}

export function installObservations(ctx, store) {
  const states = new WeakMap(); // session -> observed target keys, and observations by call id
  const getState = (session) =>
    states.get(session) ??
      states.set(session, { targetKeys: new Set(), pending: new Map() }).get(session);

  /** Infer the observation of `target` from a `result` with none stored, such as one from DSH. */
  async function inferObservation(result, target) {
    const info = await ctx.fs.stat(target);
    if (result.message.isError) return ABSENT;
    if (!info) return OUTDATED;
    const text = info.size <= MAX_COMPARED_BYTES &&
      await ctx.fs.readText(target).catch(() => false);
    const comparison = text === false ? "unknown" : compareContent(result, text);
    const { ctimeMs, mtimeMs } = await stat(target.targetKey);
    const isUnchanged = comparison === "unknown"
      ? Math.floor(Math.max(ctimeMs, mtimeMs)) <= result.time
      : comparison === "equal";
    return isUnchanged ? { kind: "present", version: info.version } : OUTDATED;
  }

  async function findObservation(session, target) {
    const records = store.readRecords(STORE_KIND, target.targetKey);
    const stored = new Map(records.map(({ resultId, observation }) => [resultId, observation]));
    const result = listToolResults(session).findLast((result) =>
      stored.has(result.id) || isResultForTarget(result, target)
    );
    return result && (stored.get(result.id) ?? await inferObservation(result, target));
  }

  async function restoreObservation(target, { agent }, next) {
    if (agent && !getState(agent.session).targetKeys.has(target.targetKey)) {
      const observation = await findObservation(agent.session, target);
      if (observation) ctx.emit("fs/observed", target, observation, { agent });
    }
    return next();
  }

  ctx.on("fs/edit-intent", restoreObservation, { prepend: true });
  ctx.on("fs/write-intent", restoreObservation, { prepend: true });

  ctx.on("fs/observed", ({ targetKey }, observation, { agent, rootCallId } = {}) => {
    if (!agent) return;
    const { targetKeys, pending } = getState(agent.session);
    targetKeys.add(targetKey);
    if (!rootCallId) return;
    if (!pending.has(rootCallId)) pending.set(rootCallId, new Map());
    pending.get(rootCallId).set(targetKey, observation);
  });

  ctx.on("session/event", (session, { type, data }) => {
    if (type !== "tool/result") return;
    const { pending } = getState(session), { id: resultId, toolCallId } = data.message;
    const observations = pending.get(toolCallId) ?? [];
    pending.delete(toolCallId);
    for (const [targetKey, observation] of observations) {
      store.appendRecord(STORE_KIND, targetKey, { resultId, observation });
    }
  });
}
