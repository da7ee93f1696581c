// A dataset: is it late, what has changed behind it, and what to run again.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, number, since } from "../core/format.js";
import { nameOf, toRun } from "../core/routes.js";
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

const [PARTITION_PAGE, MOST_ROWS, SUSPECT_HOPS] = [15, 200, 3];

const CAUSES = {
  code_changed: "The code of its job has changed since the last write: ",
  upstream_data_changed: "Newer data has arrived since the last write, in ",
  upstream_code_changed: "Further upstream, the code has changed behind ",
  upstream_behind: "Further upstream, newer data has not yet reached ",
};

const firstOf = (items) => items.length > MOST_ROWS && `first ${MOST_ROWS} of ${number(items.length)}`;

/** The likeliest reason for lateness. */
async function failedUpstream(view) {
  const { nodes } = await get("lineage", {
    type: "dataset",
    ...nameOf(view),
    direction: "upstream",
    depth: SUSPECT_HOPS,
  });
  const failed = nodes.filter((node) => node.state === "FAILED");
  return failed.length > 0 && h("p", "Upstream, the latest run of ", fewLinks(failed), " failed.");
}

async function notices(view) {
  const { late, changes, causes } = view;
  const failing = failingChecks(view);
  return [
    isLate(late) &&
      notice(
        lateLook(late.level).tone,
        "clock",
        `${duration(since(late.due_at))} late`,
        h("p", late.message && `${late.message.replace(/\.$/, "")}. `, "A write was due by ", moment(late.due_at), "."),
        await failedUpstream(view),
      ),
    failing.length > 0 &&
      notice(
        "bad",
        "flask",
        `${count(failing.length, "quality check")} failing`,
        h("p", failing.slice(0, 5).join(", "), more(failing.length, 5)),
      ),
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
        changes.map((change) => h("p", CAUSES[change], fewLinks(causes[change] ?? []), ".")),
      ),
  ];
}

function planCard({ steps }) {
  if (!steps.length) return null;
  return card(
    "Plan",
    { note: firstOf(steps) || "What to run again to bring it up to date, upstream first" },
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
      steps.slice(0, MOST_ROWS),
    ),
  );
}

function qualityCard({ quality }) {
  if (!quality.length) return null;
  const outcome = ({ success }) =>
    success == null
      ? look("Did not run", "ring", "plain")
      : success
        ? look("Passed", "check", "good")
        : look("Failed", "cross", "bad");
  const failedFirst = quality.toSorted((a, b) => (b.success === false) - (a.success === false));
  return card(
    "Quality",
    { note: firstOf(quality) },
    table(
      [
        ["Check", (result) => h("bdi.clip", { title: result.name }, result.name), "wide"],
        ["Column", (result) => result.column && h("bdi.mono", result.column), "optional"],
        [
          "Result",
          (result) => [
            status(outcome(result)),
            result.success === false && result.severity && h("span.muted", ` (${result.severity})`),
          ],
        ],
        ["Checked", (result) => ago(result.at), "figure"],
      ],
      failedFirst.slice(0, MOST_ROWS),
    ),
  );
}

function partitionsCard(view, cursor) {
  if (!view.partitions.length) return null;
  const written = ({ last_write: write }) =>
    write && (write.run_id ? h("a", { href: toRun(write.run_id) }, ago(write.at)) : ago(write.at));
  return card(
    "Partitions",
    {},
    table(
      [
        ["Partition", (partition) => h("bdi.mono.clip", partition.id), "wide"],
        ["State", (partition) => statuses(datasetLooks({ ...partition, failing: [] }))],
        ["Last write", written, "figure"],
      ],
      view.partitions,
      (partition) => ({ key: partition.id }),
    ),
    pager(cursor, view.partitions_next, "partitions"),
  );
}

const fieldsCard = ({ fields }) =>
  fields.length > 0 &&
  card(
    "Fields",
    { note: firstOf(fields) },
    table(
      [
        ["Name", (field) => h("bdi.mono.clip", field.name), "wide"],
        ["Type", (field) => field.type && h("bdi.mono.muted.clip", { title: field.type }, field.type), "wide"],
      ],
      fields.slice(0, MOST_ROWS),
    ),
  );

export async function dataset(params) {
  const [view, plan, lineage] = await Promise.all([
    get("dataset", { ...nameOf(params), limit: PARTITION_PAGE, cursor: params.partitions }),
    get("plan", nameOf(params)),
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
        badges: datasetLooks(view).map(badge),
      }),
      facts([
        [
          "Last write",
          write ? (write.run_id ? h("a", { href: toRun(write.run_id) }, ago(write.at)) : ago(write.at)) : "None seen",
        ],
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
      h("div.notices", await notices(view)),
      lineage,
      planCard(plan),
      h("div.pair", qualityCard(view), partitionsCard(view, params.partitions), fieldsCard(view)),
    ],
  };
}
