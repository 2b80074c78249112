// DSH drops a session's finished jobs when it closes. This module stores their status and their
// unread output, so that `job_list` and `job_output` work in a later turn.
import { getText, listToolResults } from "./bridge_history.mjs";

const STORE_KIND = "jobs";
const JOB_ID = /\b[a-z]+-[0-9a-f]{16}\b/g;
const FINISHED_STATUSES = ["completed", "killed", "failed"];

/** The part of DSH's `OutputRing` that is used after a job has finished. */
function createRing({ chunks, total, earliest }) {
  const readFrom = (offset) => ({
    chunks: chunks.filter(({ at }) => at >= offset),
    next: total,
    lossy: offset < earliest,
  });
  return { total, earliest, readFrom, trim() {} };
}

/** The label and the output that the model has read are left to the log, where edits reach them. */
function serializeJob(job) {
  const { id, kind, status, detail, startedAt, finishedAt, outputLimitBytes, modelCursor } = job;
  const { total, earliest } = job.ring, { chunks } = job.ring.readFrom(modelCursor);
  return {
    fields: { id, kind, status, detail, startedAt, finishedAt, outputLimitBytes, modelCursor },
    result: job.resultDelivered ? undefined : job.result,
    spillPaths: job.spillPaths.filter(Boolean),
    output: { chunks, total, earliest },
  };
}

export function installJobs(ctx, store) {
  const restoredJobs = new WeakMap(); // agent -> its jobs from earlier runs
  const savedRecords = new WeakMap(); // job -> JSON of its stored record

  function saveJob(job) {
    const record = serializeJob(job), json = JSON.stringify(record);
    if (savedRecords.get(job) === json) return;
    store.replaceRecord(STORE_KIND, `${job.id} ${job.owner.id}`, record);
    // For a fork whose parent has no record either, because it was never opened.
    store.replaceRecord(STORE_KIND, job.id, record);
    savedRecords.set(job, json);
  }

  function loadJobs(owner) {
    const jobs = new Map(), { id: sessionId, parentSession } = owner.session.header;
    for (const { message, args } of listToolResults(owner.session)) {
      for (const id of getText(message).match(JOB_ID) ?? []) {
        if (jobs.has(id)) continue;
        const [record] = [`${id} ${sessionId}`, `${id} ${parentSession}`, id]
          .flatMap((key) => store.readRecords(STORE_KIND, key));
        if (!record) continue;
        const { fields, result, spillPaths, output } = record;
        const label = args.command ?? args.description ?? args.meta?.name ?? id;
        const ring = createRing(output), settled = Promise.resolve();
        jobs.set(id, { ...fields, result, spillPaths, label, owner, ring, settled, state: {} });
      }
    }
    return [...jobs.values()];
  }

  // Before every call, because the registry has one entry for a job that a fork shares with its parent.
  ctx.on("tools/pre-execute", ({ agent }, next) => {
    if (agent && agent.session.header.origin !== "subagent") {
      if (!restoredJobs.has(agent)) restoredJobs.set(agent, loadJobs(agent));
      for (const job of restoredJobs.get(agent)) {
        ctx.jobs.store.set(job.id, job);
        ctx.jobs.ensureOwnerCleanup(agent);
      }
    }
    return next();
  }, { prepend: true });

  ctx.on("session/event", (session, { type }) => {
    if (type !== "turn/end" || session.header.origin === "subagent") return;
    for (const job of ctx.jobs.store.values()) {
      if (job.owner?.session === session && FINISHED_STATUSES.includes(job.status)) saveJob(job);
    }
  });

  ctx.jobs.events.subscribe({ owners: "all" }, ({ type, cause, job }) => {
    if (type === "settled" && cause === "teardown" && job.owner) {
      saveJob(ctx.jobs.store.get(job.id));
    }
  });
}
