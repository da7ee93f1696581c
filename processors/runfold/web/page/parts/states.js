// The words, icon and tone of every state. Only failure and lateness get an alarming tone.

import { h } from "../core/dom.js";
import { capital, count } from "../core/format.js";
import { icon } from "./icons.js";

export const look = (label, glyph, tone) => ({ label, glyph, tone });

export const STATES = {
  NEW: look("New", "ring", "plain"),
  RUNNING: look("Running", "play", "busy"),
  COMPLETED: look("Completed", "check", "good"),
  ABORTED: look("Aborted", "stop", "plain"),
  FAILED: look("Failed", "cross", "bad"),
};

export const REASONS = {
  code_changed: look("Code changed", "code", "calm"),
  upstream_data_changed: look("Upstream changed", "upstream", "calm"),
  upstream_code_changed: look("Upstream code changed", "code", "calm"),
  upstream_behind: look("Upstream is behind", "upstream", "calm"),
  upstream_planned: look("Follows an earlier step", "upstream", "plain"),
  never_written: look("Never written", "ring", "plain"),
  partial: look("Partly written", "alert", "warn"),
};

export const VERDICTS = {
  consistent: look("Consistent", "check", "good"),
  incomplete: look("Incomplete", "ring", "plain"),
  diverged: look("Diverged", "alert", "bad"),
};

export function runLook(run) {
  if (run.silent) return look("Silent", "silent", "warn");
  if (run.skipped) return look("Skipped", "skip", "plain");
  if (run.retried && run.state === "FAILED") return look("Failed, retried", "retry", "plain");
  if (run.will_retry) return look("Failed, retries left", "retry", "warn");
  return STATES[run.state];
}

export const isLate = (late) => Boolean(late) && !["ok", "unknown"].includes(late.level);

/** Policies name their own levels. Any but the two mild ones counts as critical. */
export function lateLook(level) {
  if (level === "ok") return look("On time", "check", "good");
  if (level === "unknown") return REASONS.never_written;
  return look(`Late: ${level}`, "clock", ["info", "warning"].includes(level) ? "warn" : "bad");
}

export const failingChecks = (dataset) =>
  dataset.failing ?? dataset.quality.filter((result) => result.success === false).map((result) => result.name);

/** All that holds for a dataset or a lineage node, gravest first. */
export function datasetLooks(dataset) {
  const failing = failingChecks(dataset).length;
  const looks = [
    isLate(dataset.late) && lateLook(dataset.late.level),
    failing > 0 && look(`${count(failing, "check")} failing`, "flask", "bad"),
    dataset.last_write?.partial && REASONS.partial,
    dataset.dropped && look("Dropped", "stop", "plain"),
    ...dataset.changes.map((change) => REASONS[change]),
    dataset.late?.level === "ok" && lateLook("ok"),
  ].filter(Boolean);
  if (looks.length) return looks;
  const written = dataset.last_write ?? dataset.last_write_at;
  return [written ? look("Up to date", "check", "good") : look("No write seen", "ring", "plain")];
}

export const jobKind = (job) => look(capital(job.type), "job", "plain");

export const badge = ({ label, glyph, tone }) => h("span.badge", { class: tone }, icon(glyph), label);

export const status = ({ label, glyph, tone }) => h("span.status", { class: tone }, icon(glyph), label);

export const statuses = (looks) => h("div.statuses", looks.map(status));

/** The icon alone, for where the words would not fit. */
export const mark = ({ label, glyph, tone }) =>
  h("span.mark", { class: tone, role: "img", "aria-label": label, title: label }, icon(glyph));
