// A workflow: how its last run ended, task by task; its inventories; its history.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, number } from "../core/format.js";
import { nameOf, toNamed, toRun } from "../core/routes.js";
import {
  ago,
  button,
  card,
  datasetCards,
  empty,
  errorText,
  facts,
  heading,
  logLink,
  notice,
  pager,
} from "../parts/blocks.js";
import { inventoryCard } from "../parts/inventory.js";
import { elapsed, failedTasks, runHistory } from "../parts/runs.js";
import { STATES, badge, look, runLook, statuses } from "../parts/states.js";
import { TASK_PAGE, timeline } from "../parts/timeline.js";

const FAILURES_SHOWN = 3;

async function failureNotice(snapshot) {
  const { run, failed_tasks: failed } = snapshot;
  if (run.state !== "FAILED" && !failed.length) return null;
  const tasks = await failedTasks(snapshot, FAILURES_SHOWN);
  const title =
    run.state === "FAILED"
      ? "The last finished run failed"
      : `The last finished run ${run.state === "ABORTED" ? "was aborted" : "completed"}, but ${count(failed.length, "task")} failed`;
  const cause = (one) => [
    h(
      "p.cause",
      h("a.strong", { href: toRun(one.id) }, h("bdi", one.job.name)),
      one.attempt > 1 && h("span.muted", `attempt ${one.attempt}`),
      logLink(one.log_url),
    ),
    errorText(one.error) ?? h("p.muted", "It reported no error."),
  ];
  return notice(
    "bad",
    "cross",
    title,
    (tasks.length ? tasks : [run]).map(cause),
    failed.length > tasks.length && h("p", `${count(failed.length - tasks.length, "more task")} failed.`),
  );
}

function newerRunNotice({ latest_run: run }) {
  if (run?.state !== "RUNNING") return null;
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
  const tally = [
    ...Object.entries(counts).map(([state, n]) => ({ ...STATES[state], label: `${number(n)} ${state.toLowerCase()}` })),
    retried > 0 && look(`${number(retried)} retried`, "retry", "plain"),
  ];
  const note = ["of ", h("a", { href: toRun(run.id) }, "the run"), " that ended ", ago(run.ended_at)];
  return card(
    "Tasks",
    { note, tools: statuses(tally.filter(Boolean)) },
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
  const ended = view.recent_runs.filter((run) => !["NEW", "RUNNING"].includes(run.state));
  const completed = ended.filter((run) => run.state === "COMPLETED");
  const durations = completed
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
        badges: latest && badge(runLook(latest)),
        actions: button(toNamed("job", view), "Job details", "job"),
      }),
      facts([
        ["Latest run", latest && h("a", { href: toRun(latest.id) }, ago(latest.first_seen_at))],
        ["Duration", latest && duration(elapsed(latest))],
        ["Median duration", duration(durations[durations.length >> 1])],
        ["Last success", success ? h("a", { href: toRun(success.id) }, ago(success.ended_at)) : "Never"],
        ["Recent runs", ended.length > 0 && `${completed.length} of ${ended.length} completed`],
        ["Run as", latest?.run_as],
      ]),
      snapshot && (await failureNotice(snapshot)),
      newerRunNotice(view),
      snapshotCard(snapshot, params.tasks),
      await inventoryCard(params, view.inventory_kinds),
      snapshot && datasetCards(snapshot.inputs, snapshot.outputs),
      history,
    ],
  };
}
