// A plugin for the user's DSH that releases the lock of an idle session on request from DSH Desk.
// Requests and responses are files in a directory that only the user can access. No port is opened.
import { readdir, readFile, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";

export const name = "dsh-desk-companion";
export const inject = ["agents"];

const POLL_INTERVAL_MS = 150;
const QUERY_PREFIX = "query\n"; // asks for the session's status, and releases nothing

export function apply(ctx, { mailbox }) {
  const agents = Object.getPrototypeOf(ctx.agents);
  if (typeof agents.resume !== "function" || typeof agents.create !== "function") return;

  const handlesBySessionId = new Map();
  let handledFileNames = new Set();

  function trackHandles(method) {
    const originalMethod = agents[method];
    agents[method] = async function (...args) {
      const handle = await originalMethod.apply(this, args), session = handle?.agent?.session;
      if (session?.id && session.header?.origin !== "subagent") {
        handlesBySessionId.set(session.id, handle);
      }
      return handle;
    };
    return () => void (agents[method] = originalMethod);
  }

  /** Return whether `agent`, its subagents and its jobs are idle. An unknown shape counts as busy. */
  function isAgentIdle(agent) {
    const children = ctx.agents.list?.().filter(({ session }) =>
      session.header.origin === "subagent" && session.header.parentSession === agent.session.id
    );
    const jobs = ctx.get("jobs")?.list?.(agent.session.id) ?? [];
    return agent.phase?.kind === "idle" && agent.inbox?.hasPending === false &&
      children?.every((child) => child.status === "idle") &&
      jobs.every((job) => job.status !== "running");
  }

  function getStatus(sessionId) {
    const handle = handlesBySessionId.get(sessionId);
    if (!handle || ctx.agents.get(sessionId) !== handle.agent) return "closed";
    return typeof handle.dispose === "function" && isAgentIdle(handle.agent) ? "idle" : "busy";
  }

  async function releaseSession(sessionId) {
    const handle = handlesBySessionId.get(sessionId), status = getStatus(sessionId);
    if (status !== "idle") return status === "closed" ? "absent" : status;
    handlesBySessionId.delete(sessionId);
    await handle.dispose();
    return "released";
  }

  async function handleRequests() {
    const requests = (await readdir(mailbox)).filter((name) => name.endsWith(".ask"));
    const newFileNames = requests.filter((name) => !handledFileNames.has(name));
    handledFileNames = new Set(requests);
    for (const name of newFileNames) {
      const request = await readFile(join(mailbox, name), "utf8");
      const result = request.startsWith(QUERY_PREFIX)
        ? getStatus(request.slice(QUERY_PREFIX.length))
        : await releaseSession(request);
      const responsePath = join(mailbox, `${name}.${process.pid}`);
      await writeFile(`${responsePath}.tmp`, result);
      await rename(`${responsePath}.tmp`, `${responsePath}.answer`);
    }
  }

  ctx.effect(() => trackHandles("resume"));
  ctx.effect(() => trackHandles("create"));
  ctx.effect(() => {
    const timer = setInterval(() => handleRequests().catch(() => {}), POLL_INTERVAL_MS).unref();
    return () => clearInterval(timer);
  });
}
