// A dataset: is it late, what has changed behind it, and what to run again.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, number, since } from "../core/format.js";
import { keyOf, nameOf, toRun } from "../core/routes.js";
import {
  ago,
  card,
  facts,
  fewLinks,
  heading,
  joined,
  link,
  moment,
  more,
  notice,
  pager,
  table,
  tableCard,
} from "../parts/blocks.js";
import { lineageCard } from "../parts/graph.js";
import {
  REASONS,
  badge,
  datasetLooks,
  failingChecks,
  isLate,
  lateLook,
  look,
  status,
  statuses,
} from "../parts/states.js";

const [PARTITION_PAGE, MOST_ROWS, CAUSES_SHOWN] = [15, 200, 5];

const firstOf = (items) => items.length > MOST_ROWS && `first ${MOST_ROWS} of ${number(items.length)}`;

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

function failureUpstream({ failed_jobs: jobs }) {
  return (
    jobs.length > 0 &&
    notice("bad", "cross", "A job that it depends on has failed", h("p", "Not yet mended: ", fewLinks(jobs, "job"), "."))
  );
}

function notices(view, plan) {
  const { late, changes, causes } = view;
  const failing = failingChecks(view);
  return [
    failureUpstream(plan),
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
    view.retired && notice("plain", "stop", "It is retired", h("p", "It is never late, until an event names it again.")),
    view.dropped && notice("plain", "stop", "It was dropped", h("p", "Nothing has written it since.")),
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
    { note: firstOf({ length: total }) || "What to run again to bring it up to date, upstream first" },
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

function qualityCard({ quality }) {
  const outcome = ({ success }) =>
    success == null
      ? look("Did not run", "ring", "plain")
      : success
        ? look("Passed", "check", "good")
        : look("Failed", "cross", "bad");
  const check = ({ name, job, expected, actual }) => {
    const figures = [expected && `Expected ${expected}`, actual && `Actual ${actual}`].filter(Boolean).join(" · ");
    return h(
      "div.titled",
      h("bdi.clip", { title: name }, name),
      figures && h("bdi.small.clip", { title: figures }, figures),
      job && h("span.muted.small.clip", "by ", link("job", job)),
    );
  };
  const failedFirst = quality.toSorted((a, b) => (b.success === false) - (a.success === false));
  return tableCard("Quality", { note: firstOf(quality) }, failedFirst.slice(0, MOST_ROWS), [
    ["Check", check, "wide"],
    ["Column", (result) => result.column && h("bdi.mono", result.column), "optional"],
    [
      "Result",
      (result) => [
        status(outcome(result)),
        result.success === false && result.severity && h("span.muted", ` (${result.severity})`),
      ],
    ],
    ["Checked", (result) => ago(result.at), "figure"],
  ]);
}

const written = ({ last_write: write }) =>
  write && (write.run_id ? h("a", { href: toRun(write.run_id) }, ago(write.at)) : ago(write.at));

function partitionsCard(view, cursor) {
  const pages = pager(cursor, view.partitions_next, "partitions");
  const columns = [
    ["Partition", (partition) => h("bdi.mono.clip", partition.id), "wide"],
    ["State", (partition) => statuses(datasetLooks({ ...partition, failing: [] }))],
    ["Last write", written, "figure"],
  ];
  return tableCard("Partitions", { pages }, view.partitions, columns, (partition) => ({ key: partition.id }));
}

const fieldsCard = ({ fields }) =>
  tableCard("Fields", { note: firstOf(fields) }, fields.slice(0, MOST_ROWS), [
    ["Name", (field) => h("bdi.mono.clip", field.name), "wide"],
    ["Type", (field) => field.type && h("bdi.mono.muted.clip", { title: field.type }, field.type), "wide"],
  ]);

export async function dataset(params) {
  const [view, plan, lineage] = await Promise.all([
    get("dataset", { ...nameOf(params), limit: PARTITION_PAGE, cursor: params.partitions }),
    get("plan", { ...nameOf(params), limit: MOST_ROWS }),
    lineageCard("dataset", params),
  ]);
  const write = view.last_write;
  return {
    title: view.name,
    content: [
      heading({
        kind: "dataset",
        namespace: view.namespace,
        title: view.name,
        about: view.description,
        badges: datasetLooks(view, plan).map(badge),
      }),
      facts([
        ["Last write", written(view) ?? "None seen"],
        ["Written by", write?.job && link("job", write.job)],
        ["Rows written", number(write?.row_count)],
        ["Version", write?.version],
        ["Due", view.late ? ago(view.late.due_at) : h("span.muted", "No policy")],
        ["Owners", view.owners.join(", ")],
        [
          "Also named",
          view.aliases.length > 0 &&
            joined(
              view.aliases.slice(0, 5).map((alias) => [h("bdi", alias.name), h("bdi.muted", ` in ${alias.namespace}`)]),
            ),
        ],
      ]),
      h("div.notices", notices(view, plan)),
      lineage,
      planCard(plan),
      h("div.pair", qualityCard(view), partitionsCard(view, params.partitions), fieldsCard(view)),
    ],
  };
}
