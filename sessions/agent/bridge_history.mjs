// The tool calls in a session's history: those in its context, and those that a summary replaced.

const getMessage = (event) => event.data.message ?? event.data;

const isSummary = ({ source }) =>
  source?.kind === "compact-checkpoint" || source?.standsFor === "summary";

export const getText = ({ content }) => content.map((block) => block.text ?? "").join("");

function parseArguments(text) {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** Return a function that maps a copy made by a context edit or by pruning to its first event. */
function indexOriginals(session) {
  const firstEvents = new Map(), originalIds = new Map();
  for (let seq = 0; seq < session.seq; seq++) {
    const event = session.eventAt(seq);
    if (event.type === "plugin:dsh-desk/edit") {
      for (const { id, items: [itemId] } of event.data.copies ?? []) {
        if (itemId) originalIds.set(id, itemId.slice(0, itemId.lastIndexOf(".")));
      }
    } else if (event.surfaceOp) {
      const { id } = getMessage(event);
      const isReplacedResult = event.type === "tool/result" && event.surfaceOp.op === "replace";
      const originalId = isReplacedResult
        ? getMessage(session.eventAt(event.surfaceOp.startSeq)).id
        : originalIds.get(id);
      if (!firstEvents.has(id)) firstEvents.set(id, firstEvents.get(originalId) ?? event);
    }
  }
  return (event) => firstEvents.get(getMessage(event).id) ?? event;
}

/**
 * Return `{id, time, message, name, args}` for each tool result, oldest first. Deleted ones are
 * left out. `id`, `time` and `message` are the original's: forks keep its id and time, and unlike
 * call ids they survive a replay.
 */
export function listToolResults(session) {
  const getOriginal = indexOriginals(session), calls = new Map(), results = [];
  const pendingSeqs = session.surface.nodes.toReversed();
  while (pendingSeqs.length > 0) {
    const event = session.eventAt(pendingSeqs.pop());
    if (!event.surfaceOp) continue;
    const original = getOriginal(event), message = getMessage(original);
    if (event.type === "assistant/message") {
      for (const block of getMessage(event).content) {
        if (block.type === "tool-call") calls.set(block.id, block);
      }
    } else if (event.type === "tool/result") {
      const call = calls.get(getMessage(event).toolCallId);
      const args = parseArguments(call?.arguments);
      results.push({ id: message.id, time: original.time, message, name: call?.name, args });
    } else if (isSummary(message)) {
      for (const seq of original.sourceEventSeqs?.toReversed() ?? []) pendingSeqs.push(seq);
    }
  }
  return results;
}
