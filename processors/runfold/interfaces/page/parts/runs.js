// Runs as a strip and as a table.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { tellingLine } from "../core/errors.js";
import { clockTime, count, duration, shortId, since } from "../core/format.js";
import { nameOf, toNamed, toRun } from "../core/routes.js";
import { ago, card, empty, joined, moment, pager, table, titled } from "./blocks.js";
import { isFailure, jobLooks, runLook, status, statuses } from "./states.js";

const [STRIP_LENGTH, HISTORY_PAGE] = [20, 15];

/** A task may have died with the run `above` it, so without that run it is not known to go on. */
export const goesOn = (run, above) => run.outcome === "running" && (!run.parent_id || above?.outcome === "running");

/** How long it took, or has taken so far. */
const elapsed = (run, above) => (goesOn(run, above) && run.started_at ? since(run.started_at) : run.duration_ms);

export const durationWords = (run, above) =>
  duration(elapsed(run, above)) ?? (run.started_at && !run.ended_at ? "no end" : null);

const describe = (run) =>
  [runLook(run).label, clockTime(run.first_seen_at), duration(run.duration_ms)].filter(Boolean).join(" · ");

/** Oldest on the left. A failure is taller, and a run that has not ended is hollow. */
function strip(runs) {
  const failed = runs.filter((run) => isFailure(run.outcome)).length;
  return h(
    "div.strip",
    { role: "img", "aria-label": `${failed} of the last ${runs.length} runs failed` },
    Array.from({ length: STRIP_LENGTH - runs.length }, () => h("span")),
    runs.toReversed().map((run) =>
      h("a", {
        key: run.id,
        href: toRun(run.id),
        class: run.outcome,
        title: describe(run),
        tabindex: -1,
      }),
    ),
  );
}

export const workflowTable = (workflows) =>
  table(
    [
      ["Workflow", (one) => titled(toNamed("workflow", one), one), "wide"],
      ["Outcome", (one) => statuses(jobLooks(one))],
      ["Recent runs", (one) => strip(one.recent_runs), "optional"],
      ["Started", (one) => ago(one.latest_run?.first_seen_at), "figure optional"],
      ["Duration", (one) => one.latest_run && durationWords(one.latest_run), "figure optional"],
    ],
    workflows,
    (one) => ({ key: toNamed("workflow", one) }),
  );

export function runTable(runs, withJob) {
  const id = (run) => h("a.mono", { href: toRun(run.id) }, shortId(run.id));
  const note = (run) =>
    h(
      "span.clip.muted",
      { title: run.error },
      joined(
        [
          run.attempt > 1 && `Attempt ${run.attempt}`,
          run.warnings.length > 0 && count(run.warnings.length, "warning"),
          run.error ? tellingLine(run.error) : run.external_id,
        ],
        " · ",
      ),
    );
  return table(
    [
      withJob ? ["Job", (run) => titled(toRun(run.id), run.job), "wide"] : ["Run", id],
      ["Outcome", (run) => status(runLook(run))],
      ["Note", note, "wide optional"],
      ["Started", (run) => moment(run.started_at ?? run.first_seen_at), "figure optional"],
      ["Duration", (run) => durationWords(run), "figure"],
    ],
    runs,
    (run) => ({ key: run.id }),
  );
}

export async function runHistory(params) {
  const { items, next } = await get("runs", { ...nameOf(params), limit: HISTORY_PAGE, cursor: params.runs });
  return card(
    "Run history",
    {},
    items.length ? runTable(items) : empty("No runs yet", "Only its definition has been reported."),
    pager(params.runs, next, "runs"),
  );
}
