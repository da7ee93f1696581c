// Runs as a strip, a chart and a table.

import { get, unlessGone } from "../core/api.js";
import { h } from "../core/dom.js";
import { clockTime, count, duration, firstLine, shortId, since } from "../core/format.js";
import { nameOf, toNamed, toRun } from "../core/routes.js";
import { ago, card, empty, errorText, joined, logLink, moment, notice, pager, table, titled } from "./blocks.js";
import { isFailure, isUnderWay, jobLooks, runLook, status, statuses } from "./states.js";

const [STRIP_LENGTH, HISTORY_PAGE, FAILURES_SHOWN, TASKS_SEARCHED] = [20, 15, 3, 1_000];

/** How long it took, or has taken so far. */
export const elapsed = (run) => (isUnderWay(run) && run.started_at ? since(run.started_at) : run.duration_ms);

const describe = (run) =>
  [runLook(run).label, clockTime(run.first_seen_at), duration(elapsed(run))].filter(Boolean).join(" · ");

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
      ["Started", (one) => ago(one.latest_run?.first_seen_at), "figure"],
      ["Duration", (one) => one.latest_run && duration(elapsed(one.latest_run)), "figure optional"],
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
          run.error ? firstLine(run.error) : run.external_id,
        ],
        " · ",
      ),
    );
  const longest = Math.max(...runs.map(elapsed));
  const bar = (run) =>
    elapsed(run)
      ? h("span.bar.length", { class: runLook(run).tone, style: { width: `${(100 * elapsed(run)) / longest}%` } })
      : "";
  return table(
    [
      withJob ? ["Job", (run) => titled(toRun(run.id), run.job), "wide"] : ["Run", id],
      ["Outcome", (run) => status(runLook(run))],
      ["Note", note, "wide optional"],
      ["Started", (run) => moment(run.started_at ?? run.first_seen_at), "figure optional"],
      ["Duration", (run) => duration(elapsed(run)), "figure"],
      ...(withJob ? [] : [["", bar, "lengths optional"]]),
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

/** A failed run and its first few failed tasks. A snapshot of that run lists them all, so none need be searched for. */
export async function failureOf(id, most, snapshot) {
  if (snapshot?.run.id === id) {
    const task = (id) => snapshot.tasks.find((one) => one.id === id) ?? get("run", { id }).catch(unlessGone);
    const tasks = (await Promise.all(snapshot.failed_tasks.slice(0, most).map(task))).filter(Boolean);
    return { run: snapshot.run, tasks, total: snapshot.failed_tasks.length };
  }
  const [run, page] = await Promise.all([
    get("run", { id }).catch(unlessGone),
    get("tasks", { id, limit: TASKS_SEARCHED }).catch(unlessGone),
  ]);
  const failed = page?.items.filter((task) => task.outcome === "failed") ?? [];
  return { run, tasks: failed.slice(0, most), total: failed.length };
}

export const noError = (run) => (run.ended_at ? "It reported no error." : "It never reported an end.");

/** Why a job or a workflow has an open failure. */
export async function failureNotice({ open_failure: open, latest_run: latest, snapshot }) {
  if (!open) return null;
  const { run, tasks, total } = await failureOf(open.run_id, FAILURES_SHOWN, snapshot);
  if (!run) return null;
  const which = { [snapshot?.run.id]: "The last finished run", [latest?.id]: "The latest run" }[run.id];
  const what = run.outcome === "failed" ? "failed" : `ended, but ${total ? count(total, "task") : "a task"} failed`;
  const cause = (one) => [
    h(
      "p.cause",
      h("a.strong", { href: toRun(one.id) }, h("bdi", one.job.name)),
      one.attempt > 1 && h("span.muted", `attempt ${one.attempt}`),
      logLink(one.log_url),
    ),
    errorText(one.error) ?? h("p.muted", noError(one)),
  ];
  return notice(
    "bad",
    "cross",
    which ? `${which} ${what}` : `An earlier run ${what}, and no run since has mended it`,
    (tasks.length ? tasks : [run]).map(cause),
    total > tasks.length && h("p", `${count(total - tasks.length, "more task")} failed.`),
    h("p.muted", "Failing since ", moment(open.since), run.period && [". This run was for ", moment(run.period)], "."),
  );
}
