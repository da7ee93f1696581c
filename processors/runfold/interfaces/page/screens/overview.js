// Is anything wrong, and why?

import { get, unlessGone } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, firstLine, list, number, since } from "../core/format.js";
import { here, keyOf, nameOf, to, toNamed, toRun } from "../core/routes.js";
import { ago, card, empty, heading, notice, prose } from "../parts/blocks.js";
import { liveChanges } from "../parts/changes.js";
import { icon } from "../parts/icons.js";
import { failureOf, noError, workflowTable } from "../parts/runs.js";
import { OUTCOMES, badge, failingChecks, isLate, lateLook, look } from "../parts/states.js";

const [FEW, SOME, MANY, WORKFLOWS] = [5, 12, 50, 20];
const STATUS_EVERY_MS = 10_000;
const [causes, workflowsOfRuns] = [new Map(), new Map()];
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

/** An orchestrator's own run seldom has an error: it is on the task that failed. Finding that reads every task. */
async function causeOfFailure(job) {
  const id = job.open_failure.run_id;
  if (causes.has(id)) return causes.get(id);
  const whole = job.snapshot?.run.id === id && (await get("workflow", { ...nameOf(job), limit: 1 }).catch(unlessGone));
  const { run, tasks } = await failureOf(id, 1, whole?.snapshot);
  if (!run) return "";
  const [task] = tasks;
  const error = task?.error ?? ((!task || task.ended_at) && run.error);
  const why = [task?.job.name.replace(`${job.name}.`, ""), error ? firstLine(error) : noError(task ?? run)];
  const cause = (run.outcome === "partly_failed" ? "A task failed. " : "") + why.filter(Boolean).join(": ");
  if (task?.error) causes.set(id, cause);
  return cause;
}

const failureRow = (screen) => async (job) => ({
  state: OUTCOMES.failed,
  thing: job,
  href: toNamed(screen, job),
  when: ago(job.open_failure.since),
  why: await causeOfFailure(job),
});

/** The job at the top of a run's family. */
async function workflowOfRun(id, seen = new Set()) {
  if (!workflowsOfRuns.has(id) && !seen.has(id)) {
    const run = await get("run", { id }).catch(unlessGone);
    workflowsOfRuns.set(id, run?.parent_id ? await workflowOfRun(run.parent_id, seen.add(id)) : run?.job);
  }
  return workflowsOfRuns.get(id);
}

/** A task can fail while its workflow has not: that may be running still, or have been aborted. */
async function unexplainedJobs({ failed_jobs: jobs, failed_workflows: workflows }) {
  const listed = new Set(workflows.map((one) => keyOf(nameOf(one))));
  const above = await Promise.all(jobs.map((job) => workflowOfRun(job.open_failure.run_id)));
  return jobs.filter((_, index) => !above[index] || !listed.has(keyOf(above[index])));
}

/** By the name that the overview gives each kind: its tile's label and icon, its phrase, and one of its rows. */
const TROUBLES = {
  failed_workflows: {
    label: "Workflow failures",
    glyph: "cross",
    tone: "bad",
    phrase: (n) => `${count(n, "workflow")} ${n > 1 ? "have failures" : "has a failure"}`,
    row: failureRow("workflow"),
  },
  failed_jobs: {
    label: "Other failed tasks",
    glyph: "job",
    tone: "bad",
    phrase: (n) => `${count(n, "task")} ${n > 1 ? "have" : "has"} failed`,
    row: failureRow("job"),
  },
  silent_runs: {
    label: "Silent runs",
    glyph: "silent",
    tone: "warn",
    phrase: (n) => `${count(n, "run")} went silent`,
    row: (run) => ({
      state: OUTCOMES.silent,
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
  view.failed_jobs = await unexplainedJobs(view);
  totals.failed_jobs = view.failed_jobs.length;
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
  const scale = `${count(totals.workflows, "workflow")} · ${count(totals.jobs, "job")} · ${count(totals.datasets, "dataset")}`;
  const all = workflows.next && h("a.small", { href: to("workflows") }, `All ${number(totals.workflows)}`);
  return {
    title: wrong ? `(${number(wrong)}) Overview` : "Overview",
    content: [
      heading({
        title: wrong ? `${count(wrong, "thing")} ${wrong > 1 ? "need" : "needs"} attention` : "Nothing needs attention",
        about: wrong
          ? `${list(present.map((kind) => TROUBLES[kind].phrase(totals[kind])))}.`
          : "No failure is open, no run is silent, and no dataset is late or failing its checks.",
        actions: h("p.muted.small", scale),
      }),
      caveat,
      h(
        "nav.tiles",
        { "aria-label": "Kinds of trouble" },
        Object.entries(TROUBLES)
          .filter(([kind]) => kind !== "failed_jobs" || totals[kind] > 0 || kind === chosen)
          .map((one) => tile(one, totals, chosen)),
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
        liveChanges([...view.failed_workflows, ...workflows.items.filter((one) => one.open_failure)]),
      ),
    ],
  };
}
