// Before each request, has Python restore the pins that a compaction removed. See live_pins.py.
import { getText } from "./bridge_history.mjs";

const PIN_RECORD = "plugin:dsh-desk/pin";

/** A message that is appended before the first system message corrupts the log. */
const isSurfaceEmpty = ({ session }) => session.surface.nodes.length === 0;

/** Install the hooks, and return a function that appends events to an open session. */
export async function installPins(ctx, requestPinEvents) {
  const { appendPluginRecord } = await ctx.loader.import("@deepseek-ai/dsh-session");
  const scannedSeqs = new WeakMap(); // session -> seq of its first pin record, or of its end
  const pendingPrompts = new WeakMap(); // agent -> texts that DSH logs after `agent/request`

  function hasPinRecord(session) {
    let seq = scannedSeqs.get(session) ?? 0;
    while (seq < session.seq && session.eventAt(seq).type !== PIN_RECORD) seq++;
    scannedSeqs.set(session, seq);
    return seq < session.seq;
  }

  async function appendLiveEvents(session, events) {
    for (const { type, data, surfaceOp, sourceEventSeqs } of events) {
      if (!surfaceOp) appendPluginRecord(session, type, data);
      else session.append(type, data, { surfaceOp, ...sourceEventSeqs && { sourceEventSeqs } });
    }
    await ctx.sessions.flush(session);
  }

  async function fetchPinEvents(agent, signal) {
    if (!hasPinRecord(agent.session)) return [];
    await ctx.sessions.flush(agent.session);
    return (await requestPinEvents(agent, { args: pendingPrompts.get(agent) ?? [] }, signal))
      .events;
  }

  ctx.on("agent/pre-step", async ({ agent, signal }, next) => {
    const decision = await next(), { messages = [] } = decision;
    pendingPrompts.set(agent, messages.filter(({ source }) => source.kind === "user").map(getText));
    if (messages.length === 0 || !isSurfaceEmpty(agent)) return decision;
    const pinMessages = (await fetchPinEvents(agent, signal)).map(({ data }) => data);
    return { ...decision, messages: [...pinMessages, ...messages] };
  }, { prepend: true });

  // This event precedes every attempt, so it follows compaction on both pressure and overflow.
  ctx.on("agent/request", async ({ agent, signal }, next) => {
    const events = isSurfaceEmpty(agent) ? [] : await fetchPinEvents(agent, signal);
    pendingPrompts.delete(agent);
    if (events.length > 0) await appendLiveEvents(agent.session, events);
    return next();
  });

  return appendLiveEvents;
}
