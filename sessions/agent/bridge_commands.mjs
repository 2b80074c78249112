// Lists a workspace's commands and skills, and stops quoted text from invoking a skill.
import { sep } from "node:path";
import { allowLinkedFiles } from "./bridge_linked_files.mjs";

const MAX_TRACKED_MESSAGES = 1000;

/** Return the bridge methods. `acquirePresetScope(id)` resolves to `{scope}`. */
export function createCommandMethods(ctx, acquirePresetScope) {
  const ignoredNamesByMessageId = new Map();

  // DSH loads the skill of each `/name` in a prompt. This hook is outermost, so it sees the result.
  ctx.on("agent/pre-step", async ({ messages }, next) => {
    const decision = await next();
    const prompts = messages.filter(({ source }) => source.kind === "user");
    if (!decision.messages || !prompts.some(({ id }) => ignoredNamesByMessageId.has(id))) {
      return decision;
    }
    const isInvokedBy = ({ id, content }, name) =>
      !ignoredNamesByMessageId.get(id)?.includes(name) &&
      content.some(({ text }) => text?.split(/\s/).includes(`/${name}`));
    const isRetained = ({ source }) =>
      source.kind !== "skill-invocation" ||
      prompts.some((prompt) => isInvokedBy(prompt, source.name));
    return { ...decision, messages: decision.messages.filter(isRetained) };
  }, { prepend: true });

  return {
    async listCommands({ cwd, preset }) {
      const { scope } = preset ? await acquirePresetScope(preset) : {};
      try {
        // The catalog is cached by `cwd`. With another spelling, no agent gets the linked skills.
        const options = { cwd: `${cwd}${sep}.`, scope: scope?.key };
        const skills = await allowLinkedFiles(() => ctx.get("skills")?.list(options)) ?? [];
        return {
          commandNames: ctx.commands.list(scope?.key).map(({ name }) => name),
          skills: skills.filter(({ invocation }) => invocation.userInvocable),
        };
      } finally {
        await scope?.[Symbol.asyncDispose]();
      }
    },

    /** Make the prompt `messageId`, which is not queued yet, invoke none of the skills `names`. */
    ignoreSkills({ messageId, names }) {
      ignoredNamesByMessageId.set(messageId, names);
      if (ignoredNamesByMessageId.size > MAX_TRACKED_MESSAGES) {
        ignoredNamesByMessageId.delete(ignoredNamesByMessageId.keys().next().value);
      }
    },
  };
}
