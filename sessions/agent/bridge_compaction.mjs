// A DSH plugin that compacts small context windows before they overflow.
//
// DSH's threshold is the window minus the output limit minus 65,536 tokens of headroom, which is
// negative or tiny for a local model. This is a plugin, not generated `modelPolicies`, because only
// the runtime knows the windows of catalog models, and because presets have engines of their own.
export const name = "dsh-desk-compaction";
export const inject = ["llm", "loader", "tokenMeter"];

// DSH's default for both `headroomTokens` and the summary's `maxTokens`.
const DEFAULT_HEADROOM_TOKENS = 65_536;
const DEFAULT_RETAIN_RATIO = 0.16;
// The OpenAI adapter subtracts 4,096 tokens from the free space to get a reply's output limit.
const MIN_FREE_TOKENS = 4096 + 2048;
// A summary of fewer new tokens than this is unlikely to be shorter than its input.
const MIN_SUMMARIZED_TOKENS = 1024;
const COMPACTION_PROMPT_TOKENS = 1024;
const CHARS_PER_TOKEN = 4;
const MAX_CALIBRATION_RATIO = 4;

/** Return `config` with the user's entry of `modelPolicies` for `route` merged in. */
function resolvePolicy(config, { provider, model }) {
  const entry = config.modelPolicies.find((policy) =>
    policy.provider === provider && policy.model === model
  );
  const retention = entry?.retainRatio === undefined ? {} : { retainTokens: undefined };
  return { ...config, ...retention, ...entry, modelPolicies: [] };
}

/** Return the limits in tokens for a small window, or null if DSH's own `policy` fits it. */
function computeLimits(policy, windowTokens, outputTokens) {
  const retainTokens = policy.retainTokens ??
    policy.retainRatio * (outputTokens < windowTokens ? windowTokens - outputTokens : windowTokens);
  const defaultBudget = windowTokens - outputTokens - policy.headroomTokens;
  const hasDefaultHeadroom = policy.headroomTokens === DEFAULT_HEADROOM_TOKENS;
  if (defaultBudget > (hasDefaultHeadroom ? windowTokens / 3 : retainTokens)) return null;
  // An output limit of the whole window or more is an adapter's default, not a reservation.
  const reservedTokens = outputTokens < windowTokens
    ? Math.min(outputTokens + windowTokens / 16, windowTokens / 2)
    : 0;
  const freeTokens = Math.max(windowTokens / 4, MIN_FREE_TOKENS, reservedTokens);
  return {
    retainTokens,
    hasDefaultRetention: policy.retainTokens === undefined &&
      policy.retainRatio === DEFAULT_RETAIN_RATIO,
    thresholdTokens: Math.min(windowTokens * policy.thresholdRatio, windowTokens - freeTokens),
    summaryTokens: Math.floor(Math.max(windowTokens / 4, 2048)) - COMPACTION_PROMPT_TOKENS,
  };
}

const withConfig = (engine, config) => Object.create(engine, { config: { value: config } });
const sumTokens = (nodes) => nodes.reduce((total, node) => total + node.tokens, 0);

/** Return the route of the next request. DSH itself reads the route of the previous one. */
const getNextRoute = ({ options, session }) =>
  options.provider && options.model ? options : session.requestHeader()?.config;

export async function apply(ctx) {
  const importPackage = (name) => ctx.loader.import(`@deepseek-ai/${name}`);
  const { BasicCompactionEngine } = await importPackage("dsh-compaction-basic");
  const { isCompactCheckpointSource, toolPairingBalancedBefore } = await importPackage(
    "dsh-compaction",
  );

  const pendingTokens = new WeakMap(); // agent -> size of the prompts that its next step adds
  const retryAtTokens = new WeakMap(); // session -> context size at which a failure is retried

  async function getLimits(config, route) {
    if (!route) return null;
    const info = await ctx.llm.resolveModelInfo(route.provider, route.model).catch(() => null);
    if (!info?.context) return null;
    const outputTokens = route.maxTokens ?? info.defaultMaxTokens ?? 0;
    return computeLimits(resolvePolicy(config, route), info.context.contextWindow, outputTokens);
  }

  /** Split the context into the system prompt with the tools, and the messages after it. */
  function measureContext(session) {
    const { nodes, totalTokens } = ctx.tokenMeter.measure(session);
    const systemCount = nodes.length && session.eventAt(nodes[0].seq).type === "system/message";
    const toolChars = JSON.stringify(session.requestHeader()?.tools ?? []).length;
    const fixedTokens = toolChars / CHARS_PER_TOKEN + sumTokens(nodes.slice(0, +systemCount));
    return { totalTokens, fixedTokens, messages: nodes.slice(+systemCount) };
  }

  /**
   * Return the oldest `messages` to summarize, or null if they hold under `minTokens` besides an
   * earlier summary. The range stops at `maxTokens` where it can, and leaves `retainTokens`.
   */
  function selectRange(session, messages, { minTokens, maxTokens, retainTokens }) {
    const totalTokens = sumTokens(messages);
    let range = null, rangeTokens = 0, newTokens = 0;
    for (const [index, { seq, tokens }] of messages.slice(0, -1).entries()) {
      const { source } = session.eventAt(seq).data;
      rangeTokens += tokens;
      if (!source || !isCompactCheckpointSource(source)) newTokens += tokens;
      if (totalTokens - rangeTokens < retainTokens || (range && rangeTokens > maxTokens)) break;
      if (newTokens >= minTokens && toolPairingBalancedBefore(session, messages[index + 1].seq)) {
        range = { start: messages[0].seq, end: seq };
      }
    }
    return range;
  }

  /** Prune, then summarize until the next request is under the threshold or nothing is left. */
  async function compactToThreshold(engine, agent, limits, signal) {
    const { thresholdTokens } = limits;
    const { session } = agent, { totalTokens, fixedTokens, messages } = measureContext(session);
    // `totalTokens` follows the provider's count; a message's estimate is far too low for Chinese.
    const measuredRatio = (totalTokens - fixedTokens) / (sumTokens(messages) || 1);
    const ratio = Math.min(Math.max(measuredRatio, 1), MAX_CALIBRATION_RATIO);
    const promptTokens = (pendingTokens.get(agent) ?? 0) * ratio;
    if (totalTokens + promptTokens < thresholdTokens) return null;

    engine.ctx.get("toolResultPruner")?.pruneSession(session);
    const messageBudget = thresholdTokens - fixedTokens;
    // With no space for a summary and new messages, every step would be compacted again.
    if (messageBudget < 2 * MIN_SUMMARIZED_TOKENS) return null;
    if (totalTokens < (retryAtTokens.get(session) ?? 0)) return null;
    const retainTokens = limits.hasDefaultRetention
      ? Math.min(limits.retainTokens, messageBudget / 4)
      : limits.retainTokens;
    const minTokens = Math.max(MIN_SUMMARIZED_TOKENS, messageBudget / 4);
    let result = null;
    while (true) {
      const nodes = measureContext(session).messages
        .map(({ seq, tokens }) => ({ seq, tokens: tokens * ratio }));
      if (sumTokens(nodes) + promptTokens < messageBudget) return result;
      const bounds = { minTokens, maxTokens: messageBudget };
      const range = selectRange(session, nodes, { ...bounds, retainTokens }) ??
        (result ? null : selectRange(session, nodes, { ...bounds, retainTokens: 0 }));
      if (!range) return result;
      retryAtTokens.set(session, totalTokens + minTokens);
      result = await engine.compactRegion(range.start, range.end, agent, signal);
      retryAtTokens.delete(session);
    }
  }

  ctx.on("agent/pre-step", ({ agent, messages }, next) => {
    const sizes = messages.map((message) => ({ tokens: ctx.tokenMeter.estimateMessage(message) }));
    pendingTokens.set(agent, sumTokens(sizes));
    return next();
  }, { prepend: true });

  ctx.effect(() => {
    const { prototype } = BasicCompactionEngine, { compactIfNeeded, summarize } = prototype;

    prototype.compactIfNeeded = async function (agent, trigger, signal) {
      const route = getNextRoute(agent);
      const limits = trigger === "pressure" && await getLimits(this.config, route);
      if (!limits) return compactIfNeeded.call(this, agent, trigger, signal);
      const policy = resolvePolicy(this.config, route);
      if (!policy.summarizationProvider) {
        policy.summarizationProvider = route.provider;
        policy.summarizationModel = route.model;
      }
      return compactToThreshold(withConfig(this, policy), agent, limits, signal);
    };

    // A server rejects the default output limit of a summary if that exceeds its window.
    prototype.summarize = async function (input, agent, signal) {
      const route = agent.session.requestHeader()?.config ?? getNextRoute(agent);
      const policy = resolvePolicy(this.config, route ?? {});
      const { summarizationProvider: provider, summarizationModel: model } = policy;
      const limits = await getLimits(policy, provider ? { provider, model } : route);
      if (limits && policy.maxTokens === policy.headroomTokens) {
        policy.maxTokens = limits.summaryTokens;
      }
      return summarize.call(withConfig(this, policy), input, agent, signal);
    };

    return () => Object.assign(prototype, { compactIfNeeded, summarize });
  });
}
