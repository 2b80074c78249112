// Reports each running job and its new output to Python, and stops a job. See live_jobs.py.
// Every shell call is a job. It counts as a background job once its tool call has a result.

const FLUSH_INTERVAL_MS = 250;
const MAX_FLUSH_CHARS = 16_000;
const KILL_REASON = "cancelled by the user"; // the model reads it; DSH's window uses the same text

/** Return the length of the incomplete UTF-8 sequence at the end of `chunks`, a list of buffers. */
function countIncompleteBytes(chunks) {
  const tail = Buffer.concat(chunks.slice(-3).map((chunk) => chunk.subarray(-3))).subarray(-3);
  const leadIndex = tail.findLastIndex((byte) => (byte & 0xc0) !== 0x80);
  if (leadIndex < 0) return 0;
  const sequenceLength = Math.clz32(~tail[leadIndex] << 24), byteCount = tail.length - leadIndex;
  return byteCount < sequenceLength ? byteCount : 0;
}

/** DSH decodes each poll of a pipe separately, which corrupts a character that spans two polls. */
function installUtf8Buffering(collectorPrototype) {
  const { readFrom, seal } = collectorPrototype, sealedCollectors = new WeakSet();
  collectorPrototype.seal = function () {
    sealedCollectors.add(this);
    return seal.call(this);
  };
  collectorPrototype.readFrom = function (offset) {
    const result = readFrom.call(this, offset);
    if (sealedCollectors.has(this) || !result.text.endsWith("\ufffd")) return result;
    const byteCount = countIncompleteBytes(this.chunks);
    if (byteCount === 0) return result;
    return { ...result, text: result.text.slice(0, -1), nextOffset: result.nextOffset - byteCount };
  };
  return () => Object.assign(collectorPrototype, { readFrom, seal });
}

/** `sendNotification(method, session, params)` notifies Python. Return the bridge methods. */
export async function installLiveJobs(ctx, sendNotification) {
  const { OutputCollector } = await ctx.loader.import("@deepseek-ai/dsh-subprocess-local/output");
  ctx.effect(() => installUtf8Buffering(OutputCollector.prototype));
  const entries = new Map(); // id of a running job -> {job, offset, isBackground, timer}

  /** Read from a cursor of its own, so that `job_output` still returns everything to the model. */
  function readOutput(entry) {
    const { chunks, next, lossy } = ctx.jobs.readAt(entry.job.id, entry.offset, entry.job.owner.id);
    entry.offset = next;
    const gapIndex = chunks.findLastIndex(({ gapBefore }) => gapBefore);
    const text = chunks.slice(Math.max(gapIndex, 0)).map((chunk) => chunk.text).join("");
    return {
      output: text.slice(-MAX_FLUSH_CHARS).toWellFormed(),
      hasGap: lossy || gapIndex >= 0 || text.length > MAX_FLUSH_CHARS,
    };
  }

  function reportJob(entry, { hasEnded = false } = {}) {
    clearTimeout(entry.timer);
    entry.timer = undefined;
    const { id, label, owner, status, toolCall } = entry.job;
    sendNotification("bridge.job", owner.session, {
      id,
      label: label.slice(0, MAX_FLUSH_CHARS).toWellFormed(),
      callId: toolCall?.rootCallId ?? toolCall?.callId ?? "",
      isBackground: entry.isBackground,
      isStopping: status === "stopping",
      hasEnded,
      ...!hasEnded && readOutput(entry),
    });
  }

  ctx.jobs.events.subscribe({ owners: "all" }, (event) => {
    const id = event.id ?? event.job.id, entry = entries.get(id);
    if (event.type === "registered" && event.job.owner) {
      const job = ctx.jobs.store.get(id);
      entries.set(id, { job, offset: 0, isBackground: !job.toolCall });
      reportJob(entries.get(id));
    } else if (entry && event.type === "output") {
      entry.timer ??= setTimeout(reportJob, FLUSH_INTERVAL_MS, entry);
    } else if (entry && event.type === "stopping") reportJob(entry);
    else if (entry && event.type === "settled") {
      entries.delete(id);
      reportJob(entry, { hasEnded: true });
    }
  });

  ctx.on("session/event", (session, { type, data }) => {
    if (type !== "tool/result") return;
    for (const entry of entries.values()) {
      const { owner, toolCall } = entry.job;
      if (entry.isBackground || owner.session !== session) continue;
      entry.isBackground = (toolCall.rootCallId ?? toolCall.callId) === data.message.source.callId;
      if (entry.isBackground) reportJob(entry);
    }
  });

  return {
    /** Do nothing if the job has ended. DSH tells the model about a stopped job. */
    stopJob({ jobId }) {
      const entry = entries.get(jobId);
      if (entry) ctx.jobs.kill(jobId, entry.job.owner.id, KILL_REASON);
    },
  };
}
