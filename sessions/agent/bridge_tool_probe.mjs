// Lists the tools of an agent. Some, such as a preset's `subagent`, exist only once an agent does.
import { randomUUID } from "node:crypto";

/** Return the tool names of a temporary agent that has no log. `setup` mounts its preset. */
export async function listAgentTools(ctx, setup) {
  const sessionId = `tool-probe-${randomUUID()}`;
  skipProbeStorage(Object.getPrototypeOf(ctx.get("agentLoop")));
  const handle = await ctx.agents.create({ sessionId, meta: { cwd: process.cwd() }, setup });
  try {
    const { agent } = handle;
    const { tools } = await ctx.get("systemPrompt").assemble({ agent, scope: agent });
    return [...tools, ...ctx.tools.schemas(agent)].map((tool) => tool.name);
  } finally {
    await handle.dispose();
  }
}

let isStoragePatched = false;

/** DSH runs an agent without a log if `createStoredSession` returns undefined. */
function skipProbeStorage(agentLoopPrototype) {
  if (isStoragePatched) return;
  const { createStoredSession } = agentLoopPrototype;
  agentLoopPrototype.createStoredSession = function (session, signal) {
    if (session.id.startsWith("tool-probe-")) return Promise.resolve(undefined);
    return createStoredSession.call(this, session, signal);
  };
  isStoragePatched = true;
}
