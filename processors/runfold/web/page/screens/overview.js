// Is anything wrong, and why?

import { get, unlessGone } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, firstLine, list, number, since } from "../core/format.js";
import { here, nameOf, to, toNamed, toRun } from "../core/routes.js";
import { ago, card, empty, notice, prose } from "../parts/blocks.js";
import { liveChanges } from "../parts/changes.js";
import { icon } from "../parts/icons.js";
import { failedTasks, workflowTable } from "../parts/runs.js";
import { STATES, badge, failingChecks, isLate, lateLook, look } from "../parts/states.js";

const [FEW, SOME, MANY, WORKFLOWS] = [5, 12, 50, 20];
const STATUS_EVERY_MS = 10_000;
const causes = new Map();
const own = { problems: [], askedAt: -Infinity };

/** Runfold's own problems, as last heard. The answer waits on Kafka, so the overview does not wait on it. */
function ownProblems() {
  if (performance.now() - own.askedAt > STATUS_EVERY_MS) {
    own.askedAt = Infinity;
    get("status")
      .then(
        ({ problems }) => problems,
        (error) => [`Its health is unknown: ${error.message}`],
      )
      .then((problems) => {
        if (String(problems) !== String(own.problems)) dispatchEvent(new Event("stale"));
        Object.assign(own, { problems, askedAt: performance.now() });
      });
  }
  return own.problems;
}

function describeFailure(workflow, task, error) {
  const name = task?.job.name.replace(`${workflow.name}.`, "");
  return [name, error && firstLine(error)].filter(Boolean).join(": ") || "It reported no error.";
}

/** An orchestrator's own run seldom has an error: it is on the task that failed. Finding that reads every task. */
async function causeOfFailure(workflow) {
  const { run } = workflow.snapshot;
  if (!causes.has(run.id)) {
    const whole = await get("workflow", { ...nameOf(workflow), limit: 1 }).catch(unlessGone);
    const [task] = whole?.snapshot?.run.id === run.id ? await failedTasks(whole.snapshot, 1) : [];
    const cause = describeFailure(workflow, task, task?.error ?? run.error);
    if (!task?.error) return cause;
    causes.set(run.id, cause);
  }
  return causes.get(run.id);
}

/** By the name that the overview gives each kind: its tile's label and icon, its phrase, and one of its rows. */
const TROUBLES = {
  failed_workflows: {
    label: "Workflow failures",
    glyph: "cross",
    tone: "bad",
    phrase: (n) => `${count(n, "workflow")} ${n > 1 ? "have failures" : "has a failure"}`,
    row: async ({ task, ...one }) => ({
      state: STATES.FAILED,
      thing: one,
      href: toNamed("workflow", one),
      when: ago((task ?? one.snapshot.run).ended_at),
      why: task ? `Completed, but a task failed. ${describeFailure(one, task, task.error)}` : await causeOfFailure(one),
    }),
  },
  silent_runs: {
    label: "Silent runs",
    glyph: "silent",
    tone: "warn",
    phrase: (n) => `${count(n, "run")} went silent`,
    row: (run) => ({
      state: look("Silent", "silent", "warn"),
      thing: run.job,
      href: toRun(run.id),
      why: `Still running, but it has sent no event for ${duration(since(run.updated_at))}.`,
      when: ago(run.updated_at),
    }),
  },
  late_datasets: {
    label: "Late datasets",
    glyph: "clock",
    tone: "bad",
    phrase: (n) => `${count(n, "dataset")} ${n > 1 ? "are" : "is"} late`,
    row: (one) => ({
      state: { ...lateLook(one.late.level), label: "Late" },
      thing: one,
      href: toNamed("dataset", one),
      why: [`${duration(since(one.late.due_at), 1)} overdue (${one.late.level})`, one.late.message]
        .filter(Boolean)
        .join(": "),
      when: ago(one.late.due_at),
    }),
  },
  failing_datasets: {
    label: "Failing quality",
    glyph: "flask",
    tone: "bad",
    phrase: (n) => `${count(n, "dataset")} ${n > 1 ? "fail" : "fails"} quality checks`,
    row: (one) => ({
      state: look("Quality", "flask", "bad"),
      thing: one,
      href: toNamed("dataset", one),
      why: `Fails ${failingChecks(one).slice(0, MANY).join(", ")}`,
      when: ago(one.quality.find((result) => result.success === false)?.at),
    }),
  },
};

const troubleRow = ({ state, thing, href, why, when }) =>
  h(
    "li.row.trouble",
    { key: state.glyph + href },
    badge(state),
    h(
      "div.titled",
      h("p.clip", h("a.strong", { href }, h("bdi", thing.name)), " ", h("bdi.muted.small", thing.namespace)),
      h("p.why.clip", { title: why }, why),
    ),
    h("span.muted.small.end", when),
  );

function tile([kind, { label, glyph, tone }], totals, chosen) {
  const href = here({ show: kind === chosen ? null : kind });
  return h(
    "a.tile",
    { href, class: totals[kind] > 0 && `is-${tone}`, "aria-current": kind === chosen && "true" },
    h("span.tile-label", icon(glyph), label),
    h("span.tile-figure", number(totals[kind])),
  );
}

async function attention(view, chosen) {
  const kinds = chosen ? [chosen] : Object.keys(TROUBLES);
  const gravity = (one) => Number(isLate(one.late) && lateLook(one.late.level).tone === "bad");
  const gravest = (kind) => view[kind].toSorted((a, b) => gravity(b) - gravity(a)).slice(0, chosen ? MANY : FEW);
  const rows = await Promise.all(kinds.flatMap((kind) => gravest(kind).map(TROUBLES[kind].row)));
  const total = kinds.reduce((sum, kind) => sum + view.totals[kind], 0);
  if (!chosen && !total) return null;
  const note =
    total > rows.length && `${rows.length} of ${number(total)}${chosen ? "" : " · choose a count above for more"}`;
  const tools = chosen && h("a.small", { href: here({ show: null }) }, "Show every kind");
  return card(
    chosen ? TROUBLES[chosen].label : "Needs attention",
    { key: "attention", note, tools },
    total ? h("ul.rows", rows.map(troubleRow)) : empty("None right now"),
  );
}

const welcome = () =>
  h(
    "div.panel.roomy",
    icon("workflow"),
    h("h1", "Waiting for the first event"),
    h("p", "Point an OpenLineage producer here, and this page fills in by itself."),
    h("pre", `export OPENLINEAGE_URL=${new URL(".", location).href.slice(0, -1)}`),
    h("p", "Or publish a file of events:"),
    h("pre", "runfold publish events.jsonl"),
    h("p", "To look around a made-up platform first, run ", h("code", "runfold demo"), "."),
  );

export async function overview(params) {
  const chosen = Object.hasOwn(TROUBLES, params.show ?? "") ? params.show : null;
  const [view, workflows] = await Promise.all([
    get("overview", { limit: chosen ? MANY : SOME }),
    get("workflows", { limit: WORKFLOWS }),
  ]);
  const { totals } = view;
  view.failed_workflows.push(...view.hidden_failures);
  totals.failed_workflows += totals.hidden_failures;
  const problems = ownProblems();
  const caveat =
    problems.length > 0 &&
    notice(
      "warn",
      "alert",
      "Runfold itself needs attention, so this may be out of date",
      problems.map((problem) => h("p", prose(problem))),
      h("p", h("a", { href: to("health") }, "See Health")),
    );
  if (!totals.jobs && !totals.datasets) return { title: "Overview", content: [caveat, welcome()], refreshMs: 3_000 };
  const present = Object.keys(TROUBLES).filter((kind) => totals[kind]);
  const wrong = present.reduce((sum, kind) => sum + totals[kind], 0);
  const scale = `${count(totals.workflows, "workflow")} · ${count(totals.jobs, "job")} · ${count(totals.datasets, "dataset")} · ${number(totals.runs.RUNNING)} running`;
  const all = workflows.next && h("a.small", { href: to("workflows") }, `All ${number(totals.workflows)}`);
  return {
    title: wrong ? `(${number(wrong)}) Overview` : "Overview",
    content: [
      h(
        "header.heading",
        h(
          "div",
          h(
            "h1",
            wrong ? `${count(wrong, "thing")} ${wrong > 1 ? "need" : "needs"} attention` : "Nothing needs attention",
          ),
          h(
            "p.about",
            wrong
              ? `${list(present.map((kind) => TROUBLES[kind].phrase(totals[kind])))}.`
              : "No workflow has failed, no run is silent, and no dataset is late or failing its checks.",
          ),
        ),
        h("p.muted.small", scale),
      ),
      caveat,
      h(
        "nav.tiles",
        { "aria-label": "Kinds of trouble" },
        Object.entries(TROUBLES).map((one) => tile(one, totals, chosen)),
      ),
      h(
        "div.split",
        h(
          "div.stack",
          await attention(view, chosen),
          card(
            "Workflows",
            { tools: all },
            workflows.items.length
              ? workflowTable(workflows.items)
              : empty("No workflows yet", "A job becomes a workflow when it has a run with no parent."),
          ),
        ),
        liveChanges(),
      ),
    ],
  };
}
