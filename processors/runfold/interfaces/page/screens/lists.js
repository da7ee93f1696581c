// The paged lists of workflows, jobs, runs and datasets.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital, number } from "../core/format.js";
import { here, keyOf, toNamed } from "../core/routes.js";
import { ago, empty, heading, pager, table, tabs, titled } from "../parts/blocks.js";
import { runTable, workflowTable } from "../parts/runs.js";
import { datasetLooks, jobLooks, statuses } from "../parts/states.js";

const PAGE = 50;
const WITH_RETIRED = ["With retired", { retired: true }];

/** `filters` maps the address's `show` to [label, the API's parameters]. */
const listScreen =
  (path, about, draw, filters) =>
  async ({ namespace, cursor, show }) => {
    const { items, next } = await get(path, { namespace, cursor, limit: PAGE, ...filters?.[show]?.[1] });
    const title = capital(path);
    const choices = filters && [[null, "All"], ...Object.entries(filters).map(([value, [label]]) => [value, label])];
    const within =
      namespace != null &&
      h(
        "a.badge.plain",
        { href: here({ namespace: null, cursor: null }), title: "Show every namespace" },
        h("bdi", namespace),
        "×",
      );
    const none =
      show || within
        ? empty(`No ${path} match`, "Try another filter.")
        : empty(`No ${path} yet`, "They appear here as soon as an event names them.");
    return {
      title,
      content: [
        heading({ title, about, badges: within, actions: choices && tabs("Filter", "show", show, choices) }),
        h("section.card", items.length ? draw(items) : none, pager(cursor, next)),
      ],
    };
  };

const jobTable = (items) =>
  table(
    [
      ["Job", (job) => titled(toNamed("job", job), job), "wide"],
      ["Outcome", (job) => statuses(jobLooks(job))],
      ["Type", (job) => capital(job.type), "optional"],
      ["Inputs", (job) => job.inputs.length, "figure optional"],
      ["Outputs", (job) => job.outputs.length, "figure optional"],
      ["Started", (job) => ago(job.latest_run?.first_seen_at), "figure"],
    ],
    items,
    (job) => ({ key: keyOf(job) }),
  );

const datasetTable = (items) =>
  table(
    [
      ["Dataset", (dataset) => titled(toNamed("dataset", dataset), dataset), "wide"],
      ["State", (dataset) => statuses(datasetLooks(dataset))],
      ["Rows written", (dataset) => number(dataset.last_write?.row_count), "figure optional"],
      ["Last write", (dataset) => ago(dataset.last_write?.at), "figure optional"],
    ],
    items,
    (dataset) => ({ key: keyOf(dataset) }),
  );

export const workflows = listScreen("workflows", "Jobs whose runs have no parent, by name.", workflowTable, {
  retired: WITH_RETIRED,
});

export const jobs = listScreen("jobs", "Every workflow, task and query, by name.", jobTable, {
  retired: WITH_RETIRED,
});

export const runs = listScreen("runs", "Newest first.", (items) => runTable(items, true), {
  running: ["Running", { outcome: "running" }],
  silent: ["Silent", { outcome: "silent" }],
  failed: ["Failed", { outcome: "failed" }],
  partly_failed: ["Partly failed", { outcome: "partly_failed" }],
  aborted: ["Aborted", { outcome: "aborted" }],
  completed: ["Succeeded", { outcome: "succeeded" }],
  discarded: ["Discarded", { outcome: "discarded" }],
});

export const datasets = listScreen("datasets", "Everything that is read or written, by name.", datasetTable, {
  late: ["Late", { late: "any" }],
  failing: ["Failing quality", { failing: true }],
  changed: ["With changes", { change: "any" }],
  retired: WITH_RETIRED,
});
