// A run: what it reported, why it is in its state, its tasks and its journals.

import { get, unlessGone } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration, list, since } from "../core/format.js";
import { toNamed, toRun } from "../core/routes.js";
import {
  button,
  card,
  datasetCards,
  empty,
  errorText,
  facts,
  hash,
  heading,
  logLink,
  moment,
  notice,
  pager,
  tableCard,
} from "../parts/blocks.js";
import { divergenceNotice, journalCard } from "../parts/journal.js";
import { elapsed } from "../parts/runs.js";
import { OUTCOMES, PLAIN_OUTCOMES, badge, look, runLook, status } from "../parts/states.js";
import { TASK_PAGE, timeline } from "../parts/timeline.js";

const JOURNALS_SHOWN = 10;
const STATE_OF_EVENT = {
  OTHER: "NEW",
  START: "RUNNING",
  RUNNING: "RUNNING",
  COMPLETE: "COMPLETED",
  ABORT: "ABORTED",
  FAIL: "FAILED",
};

const endings = (view) => view.history.filter((entry) => ["COMPLETE", "ABORT", "FAIL"].includes(entry.event_type));

/** By outcome, a title and what it means, where that is not plain. */
const EXPLANATIONS = {
  failed: (view) => [
    "This run failed",
    view.ended_at
      ? !view.error && "It reported no error message of its own."
      : "It never reported an end, but the run above it is over or says that it failed.",
  ],
  partly_failed: () => ["This run ended, but a task failed", "What that task should have written may be missing."],
  retrying: () => ["This attempt failed, and a retry is due", "It counts as failed if the retry never comes."],
  retried: () => ["A later attempt took over from this one"],
  overridden: () => ["This run was marked as a success", "Its events do not say so, and it wrote nothing."],
  discarded: () => ["This run was discarded", "It counts nowhere: not as a write, a failure or its job's latest run."],
  skipped: () => ["This task was skipped", "It wrote nothing."],
};

function notices(view) {
  const { tone, glyph } = runLook(view);
  const [title, meaning] = EXPLANATIONS[view.outcome]?.(view) ?? [];
  return [
    title
      ? notice(tone, glyph, title, meaning && h("p", meaning), errorText(view.error))
      : view.error && notice("plain", "alert", "This run reported an error", errorText(view.error)),
    view.conflict &&
      notice(
        "calm",
        "info",
        "It reported more than one ending",
        h(
          "p",
          `Its producer sent ${list(endings(view).map((entry) => entry.event_type))}. Whatever their order, FAIL outranks `,
          `ABORT, which outranks COMPLETE, so that a failure is never hidden. Its state is ${view.state}.`,
        ),
      ),
    view.outcome === "silent" &&
      notice(
        "warn",
        "silent",
        "This run has gone silent",
        h(
          "p",
          `Its last event was ${duration(since(view.updated_at))} ago. It may have died without saying so, `,
          "but it counts as running until it reports an ending.",
        ),
      ),
    view.warnings.length > 0 &&
      notice(
        "warn",
        "code",
        "What is shown of this run may be incomplete",
        view.warnings.map((warning) => h("p.mono", warning)),
      ),
  ];
}

function historyCard(view) {
  const none = empty("No events of its own yet", "It is known only because another run names it as its parent.");
  const stateOf = (entry) => STATE_OF_EVENT[entry.event_type];
  const eventLook = (entry) => {
    const { glyph, tone } = OUTCOMES[PLAIN_OUTCOMES[stateOf(entry)]];
    return look(entry.event_type, glyph, tone === "good" && view.outcome !== "succeeded" ? "plain" : tone);
  };
  const verdict = (entry) =>
    view.conflict && endings(view).includes(entry)
      ? h("span.muted", stateOf(entry) === view.state ? "Decides the state" : "Outranked")
      : "";
  const offset = (entry) =>
    entry === view.history[0] ? "" : `+${duration(Date.parse(entry.first_at) - Date.parse(view.first_seen_at))}`;
  return tableCard("History", { none }, view.history, [
    ["Event", (entry) => status(eventLook(entry))],
    ["First at", (entry) => moment(entry.first_at)],
    ["Last at", (entry) => (entry.last_at === entry.first_at ? null : moment(entry.last_at)), "optional"],
    ["", verdict, "wide prose"],
    ["Since the first", offset, "figure optional"],
  ]);
}

export async function run(params) {
  const [view, tasks] = await Promise.all([
    get("run", { id: params.id }),
    get("tasks", { id: params.id, limit: TASK_PAGE, cursor: params.tasks }),
  ]);
  const [parent, ...found] = await Promise.all([
    view.parent_id && get("run", { id: view.parent_id }).catch(unlessGone),
    ...view.journals.slice(0, JOURNALS_SHOWN).map((execution) => get("journal", { execution }).catch(unlessGone)),
  ]);
  const journals = found.filter(Boolean);
  const owner = view.parent_id ? "job" : "workflow";
  return {
    title: `Run of ${view.job.name}`,
    content: [
      heading({
        kind: "run",
        namespace: view.job.namespace,
        title: view.job.name,
        about: h("bdi.mono", view.id),
        badges: [badge(runLook(view)), view.conflict && badge(look("Conflict", "info", "calm"))],
        actions: button(toNamed(owner, view.job), `Open the ${owner}`, owner),
      }),
      facts([
        ["Started", moment(view.started_at)],
        ["Ended", moment(view.ended_at)],
        ["Duration", duration(elapsed(view))],
        ["Part of", parent && h("a", { href: toRun(parent.id) }, h("bdi", parent.job.name))],
        ["Attempt", view.attempt],
        ["Map index", view.map_index >= 0 && view.map_index],
        ["Run as", view.run_as],
        [
          "Scheduled for",
          view.nominal_start && [moment(view.nominal_start), view.nominal_end && [" – ", moment(view.nominal_end)]],
        ],
        ["Period", moment(view.period)],
        ["External id", view.external_id],
        ["Code version", hash(view.code_version)],
        ["Log", logLink(view.log_url)],
      ]),
      notices(view),
      journals.map(divergenceNotice),
      tasks.items.length > 0 &&
        card("Tasks", {}, timeline(view, tasks.items), pager(params.tasks, tasks.next, "tasks")),
      journals.map(journalCard),
      historyCard(view),
      datasetCards(view.inputs, view.outputs),
    ],
  };
}

export async function journal({ execution }) {
  const view = await get("journal", { execution });
  return {
    title: view.execution,
    content: [
      heading({ title: view.execution, about: "The steps that every attempt of this execution must replay in order." }),
      divergenceNotice(view),
      journalCard(view),
    ],
  };
}
