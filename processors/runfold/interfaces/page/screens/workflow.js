// A workflow: how its last run ended, task by task; its inventories; its history.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, number, shortId } from "../core/format.js";
import { nameOf, toNamed, toRun } from "../core/routes.js";
import { ago, button, card, datasetCards, empty, facts, heading, moment, notice, pager, table } from "../parts/blocks.js";
import { inventoryCard } from "../parts/inventory.js";
import { elapsed, failureNotice, runHistory } from "../parts/runs.js";
import { OUTCOMES, badge, isUnderWay, jobLooks, runLook, statuses } from "../parts/states.js";
import { TASK_PAGE, timeline } from "../parts/timeline.js";

const PERIOD_PAGE = 10;

async function failedPeriodsCard(view, cursor) {
  if (!view.failed_periods.length) return null;
  const { items, next } = await get("failed-periods", { ...nameOf(view), limit: PERIOD_PAGE, cursor });
  return card(
    "Failed periods",
    { note: "No run for these has succeeded since, so their data may be missing" },
    table(
      [
        ["Period", (one) => moment(one.period), "wide"],
        ["Run", (one) => h("a.mono", { href: toRun(one.run_id) }, shortId(one.run_id))],
      ],
      items,
      (one) => ({ key: one.period }),
    ),
    pager(cursor, next, "periods"),
  );
}

function newerRunNotice({ latest_run: run }) {
  if (!run || !isUnderWay(run)) return null;
  const { tone, glyph } = runLook(run);
  return notice(
    tone,
    glyph,
    run.silent ? "The latest run has gone silent" : "A run is in progress",
    h("p", "It started ", ago(run.started_at), ". ", h("a", { href: toRun(run.id) }, "Follow it")),
  );
}

function snapshotCard(snapshot, cursor) {
  if (!snapshot) return card("Tasks", {}, empty("No run has ended yet", "Its tasks appear here when one does."));
  const { run, tasks, counts, retried } = snapshot;
  if (!tasks.length && !snapshot.not_started.length) return null;
  const tally = Object.entries({ failed: snapshot.failed_tasks.length, retried })
    .filter(([, n]) => n > 0)
    .map(([outcome, n]) => ({ ...OUTCOMES[outcome], label: `${number(n)} ${outcome}` }));
  const total = Object.values(counts).reduce((sum, n) => sum + n, 0);
  const link = h("a", { href: toRun(run.id) }, "the run");
  const note = [`${count(total, "task")} of `, link, " that ended ", ago(run.ended_at ?? run.updated_at)];
  return card(
    "Tasks",
    { note, tools: statuses(tally) },
    timeline(run, tasks, snapshot.tasks_next ? [] : snapshot.not_started),
    pager(cursor, snapshot.tasks_next, "tasks"),
  );
}

export async function workflow(params) {
  const [view, history] = await Promise.all([
    get("workflow", { ...nameOf(params), limit: TASK_PAGE, cursor: params.tasks }),
    runHistory(params),
  ]);
  const { snapshot, latest_run: latest, last_success: success } = view;
  const ended = view.recent_runs.filter((run) => run.outcome !== "new" && !isUnderWay(run));
  const succeeded = ended.filter((run) => run.outcome === "succeeded");
  const durations = succeeded
    .map((run) => run.duration_ms)
    .filter((ms) => ms != null)
    .sort((a, b) => a - b);
  return {
    title: view.name,
    content: [
      heading({
        kind: "workflow",
        namespace: view.namespace,
        title: view.name,
        badges: jobLooks(view).map(badge),
        actions: button(toNamed("job", view), "Job details", "job"),
      }),
      facts([
        ["Latest run", latest && h("a", { href: toRun(latest.id) }, ago(latest.first_seen_at))],
        ["Duration", latest && duration(elapsed(latest))],
        ["Median duration", duration(durations[durations.length >> 1])],
        ["Last success", success ? h("a", { href: toRun(success.id) }, ago(success.ended_at)) : "Never"],
        ["Recent runs", ended.length > 0 && `${succeeded.length} of ${ended.length} succeeded`],
        ["Run as", latest?.run_as],
      ]),
      await failureNotice(view),
      newerRunNotice(view),
      snapshotCard(snapshot, params.tasks),
      await failedPeriodsCard(view, params.periods),
      await inventoryCard(params, view.inventory_kinds),
      snapshot && datasetCards(snapshot.inputs, snapshot.outputs),
      history,
    ],
  };
}
