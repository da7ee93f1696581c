// A job: its place in the graph, its runs and its versions.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { nameOf, toNamed, toRun } from "../core/routes.js";
import { ago, button, facts, hash, heading, link, moment, notice, tableCard } from "../parts/blocks.js";
import { lineageCard } from "../parts/graph.js";
import { failureNotice, runHistory } from "../parts/runs.js";
import { badge, jobKind, jobLooks } from "../parts/states.js";

const VERSIONS_SHOWN = 20;

const tally = (datasets) => h("span", { title: datasets.map((one) => one.name).join("\n") }, datasets.length);

function versionsCard({ versions, version }) {
  const newest = versions.toSorted((a, b) => Date.parse(b.last_at) - Date.parse(a.last_at)).slice(0, VERSIONS_SHOWN);
  const note = versions.length > newest.length && `newest ${newest.length} of ${versions.length}`;
  const columns = [
    ["Version", (one) => [hash(one.version), one.version === version && h("span.muted", " current")]],
    ["Code", (one) => hash(one.code_version), "wide"],
    ["Inputs", (one) => tally(one.inputs), "figure optional"],
    ["Outputs", (one) => tally(one.outputs), "figure optional"],
    ["First seen", (one) => moment(one.first_at), "figure optional"],
    ["Last seen", (one) => moment(one.last_at), "figure optional"],
  ];
  return tableCard("Versions", { note }, newest, columns, (one) => ({ key: one.version }));
}

export async function job(params) {
  const [view, lineage, history] = await Promise.all([
    get("job", { ...nameOf(params), versions: true }),
    lineageCard("job", params),
    runHistory(params),
  ]);
  const latest = view.latest_run;
  return {
    title: view.name,
    content: [
      heading({
        kind: "job",
        namespace: view.namespace,
        title: view.name,
        about: view.description,
        badges: [jobLooks(view).map(badge), view.type === "STREAMING" && badge(jobKind(view))],
        actions:
          latest &&
          (latest.parent_id
            ? button(toRun(latest.parent_id), "Open the parent run", "run")
            : button(toNamed("workflow", view), "Open the workflow", "workflow")),
      }),
      facts([
        ["Latest run", latest && h("a", { href: toRun(latest.id) }, ago(latest.first_seen_at))],
        ["Reads", count(view.inputs.length, "dataset")],
        ["Writes", count(view.outputs.length, "dataset")],
        ["Lineage as of", ago(view.made_current_at)],
        ["Code version", hash(view.code_version)],
        ["Owners", view.owners.join(", ")],
      ]),
      view.renamed_to &&
        notice("calm", "info", "This job was renamed", h("p", "It is now ", link("job", view.renamed_to), ".")),
      view.retired &&
        notice("plain", "stop", "This job is retired", h("p", "Someone retired it, or its workflow no longer has it.")),
      await failureNotice(view),
      lineage,
      history,
      versionsCard(view),
    ],
  };
}
