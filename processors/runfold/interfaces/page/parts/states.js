// The words, icon and tone of every state. Only failure and lateness get an alarming tone.

import { h } from "../core/dom.js";
import { capital, count } from "../core/format.js";
import { icon } from "./icons.js";

export const look = (label, glyph, tone) => ({ label, glyph, tone });

export const OUTCOMES = {
  new: look("New", "ring", "plain"),
  running: look("Running", "play", "busy"),
  silent: look("Silent", "silent", "warn"),
  succeeded: look("Succeeded", "check", "good"),
  partly_failed: look("Partly failed", "alert", "bad"),
  failed: look("Failed", "cross", "bad"),
  retrying: look("Retrying", "retry", "warn"),
  retried: look("Retried", "retry", "plain"),
  overridden: look("Overridden", "info", "plain"),
  skipped: look("Skipped", "skip", "plain"),
  aborted: look("Aborted", "stop", "plain"),
  discarded: look("Discarded", "stop", "plain"),
};

/** What a state means when nothing else is known. */
export const PLAIN_OUTCOMES = {
  NEW: "new",
  RUNNING: "running",
  COMPLETED: "succeeded",
  ABORTED: "aborted",
  FAILED: "failed",
};

export const isFailure = (outcome) => ["failed", "partly_failed"].includes(outcome);

export const isUnderWay = (run) => ["running", "silent"].includes(run.outcome);

export const REASONS = {
  code_changed: look("Code changed", "code", "calm"),
  upstream_data_changed: look("Upstream changed", "upstream", "calm"),
  upstream_code_changed: look("Upstream code changed", "code", "calm"),
  upstream_behind: look("Upstream is behind", "upstream", "calm"),
  upstream_planned: look("Follows an earlier step", "upstream", "plain"),
  never_written: look("Never written", "ring", "plain"),
  not_run: look("Its workflow failed first", "ring", "plain"),
  partial: look("Partly written", "alert", "warn"),
  truncated: look("Truncated", "alert", "warn"),
  failed: look("Job failed", "cross", "bad"),
  late: look("Late", "clock", "warn"),
};

export const VERDICTS = {
  consistent: look("Consistent", "check", "good"),
  incomplete: look("Incomplete", "ring", "plain"),
  diverged: look("Diverged", "alert", "bad"),
};

export const runLook = (run) => OUTCOMES[run.outcome];

/** For a job, a workflow or a job's node, gravest first. A failure that is still open outranks the latest run. */
export function jobLooks(job) {
  const outcome = job.latest_run?.outcome ?? job.outcome;
  const open = job.open_failure && !isFailure(outcome);
  return [
    open && look("Open failure", "cross", "bad"),
    job.retired && look("Retired", "stop", "plain"),
    job.past && look("No longer writes this", "stop", "plain"),
    outcome && !(open && outcome === "succeeded") && OUTCOMES[outcome],
  ].filter(Boolean);
}

export const isLate = (late) => Boolean(late) && !["ok", "unknown"].includes(late.level);

/** Policies name their own levels. Any but the two mild ones counts as critical. */
export function lateLook(level) {
  if (level === "ok") return look("On time", "check", "good");
  if (level === "unknown") return look("No delivery yet", "ring", "plain");
  return look(`Late: ${level}`, "clock", ["info", "warning"].includes(level) ? "warn" : "bad");
}

export const failingChecks = (dataset) =>
  dataset.failing ?? dataset.quality.filter((result) => result.success === false).map((result) => result.name);

/**
 * All that holds for a dataset or a lineage node, gravest first. Only its plan knows whether a job behind it has
 * failed, so without one it is never called up to date.
 */
export function datasetLooks(dataset, plan) {
  const failing = failingChecks(dataset).length;
  const looks = [
    dataset.retired && look("Retired", "stop", "plain"),
    plan?.failed_jobs.length > 0 && look("Failure upstream", "cross", "bad"),
    isLate(dataset.late) && lateLook(dataset.late.level),
    failing > 0 && look(`${count(failing, "check")} failing`, "flask", "bad"),
    dataset.dropped && look("Dropped", "stop", "plain"),
    dataset.truncated && REASONS.truncated,
    (dataset.partial ?? dataset.last_write?.partial) && REASONS.partial,
    ...dataset.changes.map((change) => REASONS[change]),
    dataset.stale_partitions > 0 && look(count(dataset.stale_partitions, "stale partition"), "upstream", "calm"),
  ].filter(Boolean);
  if (looks.length) return looks;
  if (!(dataset.last_write ?? dataset.last_write_at)) return [look("No write seen", "ring", "plain")];
  if (plan?.total) return [look("Needs a run", "upstream", "calm")];
  if (dataset.late?.level === "unknown") return [lateLook("unknown")];
  if (plan) return [look("Up to date", "check", "good"), dataset.late && lateLook("ok")].filter(Boolean);
  return [look(dataset.late ? "On time" : "Written", "check", "plain")];
}

export const jobKind = (job) => look(capital(job.type), "job", "plain");

export const badge = ({ label, glyph, tone }) => h("span.badge", { class: tone }, icon(glyph), label);

export const status = ({ label, glyph, tone }) => h("span.status", { class: tone }, icon(glyph), label);

export const statuses = (looks) => h("div.statuses", looks.map(status));

/** The icon alone, for where the words would not fit. */
export const mark = ({ label, glyph, tone }) =>
  h("span.mark", { class: tone, role: "img", "aria-label": label, title: label }, icon(glyph));
