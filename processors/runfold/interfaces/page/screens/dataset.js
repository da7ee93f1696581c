// A dataset: is it late, what has changed behind it, and what to run again.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, number, since } from "../core/format.js";
import { later, once } from "../core/later.js";
import { keyOf, nameOf, toRun } from "../core/routes.js";
import { subjectActions } from "../parts/actions.js";
import {
  ago,
  card,
  facts,
  heading,
  joined,
  link,
  localPage,
  moment,
  more,
  notice,
  pager,
  table,
  tableCard,
} from "../parts/blocks.js";
import { impactCard, whyCard } from "../parts/causes.js";
import { lineageCard } from "../parts/graph.js";
import { ownerLinks } from "../parts/incidents.js";
import { checkName } from "../parts/reasons.js";
import { fieldsCard, schemaChangesCard } from "../parts/schemas.js";
import {
  REASONS,
  badge,
  datasetLooks,
  datasetTroubles,
  isLate,
  lateLook,
  look,
  status,
  statuses,
} from "../parts/states.js";
import { trendsCard } from "../parts/trends.js";

const [PAGE, MOST_STEPS, CAUSES_SHOWN] = [15, 200, 5];

const worstAndNewestFirst = (quality) =>
  quality.toSorted((a, b) => (b.success === false) - (a.success === false) || Date.parse(b.at) - Date.parse(a.at));

/** What only its causes and its plan can tell. Nothing else on the page is green for a dataset. */
function verdict(troubles, { faults }, plan) {
  if (plan.failed_jobs.length) return look("Failure upstream", "cross", "bad");
  if (faults.some((fault) => fault.kind === "held_up")) return look("Held up", "alert", "warn");
  if (troubles.length) return null;
  if (faults.length) return look("In doubt", "alert", "warn");
  return plan.total ? look("Needs a run", "upstream", "calm") : look("Up to date", "check", "good");
}

/** Which job, which input, and when. */
function causeLine(cause) {
  const when = cause.at && [" at ", moment(cause.at)];
  const further = cause.type === "dataset" && keyOf(nameOf(cause)) !== keyOf(nameOf(cause.input ?? {}));
  return h(
    "p",
    further && ["Behind ", link("dataset", cause), ": "],
    cause.partition && ["Partition ", h("bdi.mono", cause.partition), ": "],
    cause.input
      ? [
          [link("dataset", cause.input), " was written", when],
          cause.job && [", and ", link("job", cause.job), " has not read it since"],
        ]
      : [link("job", cause.job ?? cause), " has new code", when && [", last reported", when]],
    ".",
  );
}

function causeLines(causes = []) {
  const rest = more(causes.length, CAUSES_SHOWN);
  return [causes.slice(0, CAUSES_SHOWN).map(causeLine), rest && h("p", rest)];
}

function notices(view) {
  const { late, changes, causes } = view;
  const failing = worstAndNewestFirst(view.quality)
    .filter((result) => result.success === false)
    .map(checkName);
  return [
    isLate(late) &&
      notice(
        lateLook(late.level).tone,
        "clock",
        `${duration(since(late.due_at))} late`,
        h("p", late.message && `${late.message.replace(/\.$/, "")}. `, "A write was due by ", moment(late.due_at), "."),
      ),
    failing.length > 0 &&
      notice(
        "bad",
        "flask",
        `${count(failing.length, "quality check")} failing`,
        h("p", failing.slice(0, 5).join(", "), more(failing.length, 5)),
      ),
    view.retired &&
      notice("plain", "stop", "It is retired", h("p", "It is never late, until an event names it again.")),
    view.dropped && notice("warn", "stop", "It was dropped", h("p", "Nothing has written it since.")),
    view.truncated && notice("warn", "minus", "It was emptied after its last write"),
    view.last_write?.partial &&
      notice(
        "warn",
        "alert",
        "The last write is partial",
        h("p", "One of the tasks that write it failed for good while the others wrote."),
      ),
    changes.length > 0 &&
      notice(
        "calm",
        "upstream",
        "Something that it depends on has changed",
        changes.map((change) => causeLines(causes[change])),
      ),
  ];
}

function planCard({ steps, total }) {
  if (!steps.length) return null;
  return card(
    "Plan",
    {
      note:
        total > steps.length
          ? `The first ${steps.length} of ${number(total)} steps`
          : "What to run again to bring it up to date, upstream first",
    },
    table(
      [
        ["Step", (step) => steps.indexOf(step) + 1, "figure optional"],
        ["Run", (step) => step.job && link("job", step.job), "wide prose"],
        [
          "To write",
          (step) => [link("dataset", step.dataset), step.partition && h("bdi.mono.muted", ` ${step.partition}`)],
          "wide prose",
        ],
        ["Because", (step) => statuses(step.reasons.map((reason) => REASONS[reason])), "optional"],
      ],
      steps,
    ),
  );
}

function qualityCard({ quality }, params) {
  const outcome = ({ success }) =>
    success == null
      ? look("Did not run", "ring", "plain")
      : success
        ? look("Passed", "check", "good")
        : look("Failed", "cross", "bad");
  const check = ({ name, column, job, expected, actual }) => {
    const figures = [expected && `Expected ${expected}`, actual && `Actual ${actual}`].filter(Boolean).join(" · ");
    return h(
      "div.titled",
      h("bdi.clip", { title: name }, name),
      column && h("span.small.clip", "Column ", h("bdi.mono", column)),
      figures && h("bdi.small.clip", { title: figures }, figures),
      job && h("span.muted.small.clip", "by ", link("job", job)),
    );
  };
  const { items, pages } = localPage(worstAndNewestFirst(quality), PAGE, "checks", params);
  return tableCard("Quality", { pages }, items, [
    ["Check", check, "wide"],
    [
      "Result",
      (result) => [
        status(outcome(result)),
        result.success === false && result.severity && h("p.muted.small", result.severity),
      ],
    ],
    ["Checked", (result) => ago(result.at), "figure"],
  ]);
}

const written = ({ last_write: write }) =>
  write && (write.run_id ? h("a", { href: toRun(write.run_id) }, ago(write.at)) : ago(write.at));

async function partitionsCard(params) {
  const cursor = params.partitions;
  const { items, next } = await get("partitions", { ...nameOf(params), descending: true, limit: PAGE, cursor });
  const pages = pager(cursor, next, "partitions");
  const columns = [
    ["Partition", (partition) => h("bdi.mono.clip", partition.id), "wide"],
    ["State", (partition) => statuses(datasetLooks({ ...partition, failing: [] }))],
    ["Last write", written, "figure optional"],
  ];
  return tableCard("Partitions", { note: "Newest first", pages }, items, columns, (partition) => ({
    key: partition.id,
  }));
}

export async function dataset(params) {
  const view = await get("dataset", { ...nameOf(params), limit: 1 });
  const [why, plan] = [
    once(() => get("why", nameOf(params))),
    once(() => get("plan", { ...nameOf(params), limit: MOST_STEPS })),
  ];
  const troubles = datasetTroubles(view);
  async function verdictBadge() {
    const found = verdict(troubles, ...(await Promise.all([why(), plan()])));
    return found && badge(found);
  }
  const write = view.last_write;
  return {
    title: view.name,
    content: [
      heading({
        kind: "dataset",
        namespace: view.namespace,
        title: view.name,
        about: view.description,
        badges: [troubles.map(badge), later("what is upstream", verdictBadge, `verdict ${troubles.length}`)],
        actions: subjectActions("dataset", view),
      }),
      facts([
        ["Last write", written(view) ?? "None seen"],
        ["Written by", write?.job && link("job", write.job)],
        ["Rows written", number(write?.row_count)],
        ["Version", write?.version],
        ["Due", view.late ? ago(view.late.due_at) : h("span.muted", "No policy")],
        ["Owners", ownerLinks(view.owners)],
        ["Tags", view.tags.join(", ")],
        [
          "Also named",
          view.aliases.length > 0 &&
            joined(
              view.aliases.slice(0, 5).map((alias) => [h("bdi", alias.name), h("bdi.muted", ` in ${alias.namespace}`)]),
            ),
        ],
      ]),
      h("div.notices", notices(view)),
      later("the causes", () => why().then(whyCard)),
      later("the lineage", () => lineageCard("dataset", params)),
      later("the plan", () => plan().then(planCard)),
      later("the charts", () => trendsCard("dataset", params)),
      h(
        "div.pair",
        qualityCard(view, params),
        view.partitions.length > 0 && later("partitions", () => partitionsCard(params)),
        fieldsCard(view, params),
        later("schema changes", () => schemaChangesCard(params)),
      ),
      later("the impact", () => impactCard("dataset", params)),
    ],
  };
}
