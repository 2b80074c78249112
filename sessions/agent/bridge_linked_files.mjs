// DSH loads instruction files and skills with no tool call, and follows symbolic links to them.
// This module makes a linked file appear absent to those loaders, unless Python allows it.
import { AsyncLocalStorage } from "node:async_hooks";
import { basename, join } from "node:path";

const exemption = new AsyncLocalStorage();

/** Run `callback`, which has no agent and whose result goes only to the user, without the gate. */
export const allowLinkedFiles = (callback) => exemption.run(true, callback);

/** `requestVerdict(agent, params)` resolves to `{kind}`. Return a function to call on each `open`. */
export function installLinkedFileGate(ctx, requestVerdict) {
  const linkedTargets = new WeakSet();
  let hasGatedFile = false;

  async function isAllowed({ displayPath, targetKey }, signal) {
    hasGatedFile = true;
    const agent = ctx.agents.currentInitiator();
    if (!agent) return exemption.getStore() === true;
    const cwd = ctx.workingDirectory.get(agent.session);
    const params = { name: "read", args: { file_path: displayPath }, cwd, linkTarget: targetKey };
    const verdict = await requestVerdict(agent, params, signal).catch(() => null);
    return verdict?.kind === "allow";
  }

  ctx.effect(() => {
    const prototype = Object.getPrototypeOf(ctx.fs), { resolve, stat } = prototype;
    prototype.resolve = async function (path, options) {
      const target = await resolve.call(this, path, options);
      // The file tools, which have their own gate, pass `cwd`. A `.git` file is only tested for.
      const isExempt = options?.cwd !== undefined || basename(path) === ".git" ||
        path === join(process.env.DSH_HOME, "AGENTS.md"); // Desk's copy of the global instructions
      if (!isExempt && target.displayPath !== target.targetKey) linkedTargets.add(target);
      return target;
    };
    prototype.stat = async function (target, signal) {
      const info = await stat.call(this, target, signal);
      if (info?.type !== "file" || !linkedTargets.has(target)) return info;
      return await isAllowed(target, signal) ? info : undefined;
    };
    return () => void Object.assign(prototype, { resolve, stat });
  });

  // The skill catalog is cached by directory, but a verdict applies to one session.
  return () => void (hasGatedFile && ctx.get("skills")?.invalidateCache());
}
