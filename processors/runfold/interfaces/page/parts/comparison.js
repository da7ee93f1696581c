// One run against an earlier one.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { tellingLine } from "../core/errors.js";
import { bytes, clockTime, count, duration, number, shortId } from "../core/format.js";
import { here, toRun } from "../core/routes.js";
import { card, empty, link, localPage, prose, table } from "./blocks.js";
import { schemaLooks } from "./schemas.js";
import { OUTCOMES, statuses } from "./states.js";

const [PAGE, RUNS_OFFERED] = [25, 20];

const words = (...parts) => parts.filter(Boolean).join(" · ");
const code = (version) => version && `code ${version.slice(0, 12)}`;

const volume = (side) =>
  side
    ? words(side.rows != null && `${number(side.rows)} rows`, side.bytes != null && bytes(side.bytes)) || "Used"
    : "Not used";

const task = (side) =>
  side
    ? words(
        OUTCOMES[side.outcome].label,
        side.runs > 1 && count(side.runs, "run"),
        duration(side.duration_ms),
        code(side.code_version),
      )
    : "Did not run";

const sqlDiff = (text) =>
  text &&
  h(
    "pre.error",
    text.split("\n").map((line) => h("div", { class: { "+": "added", "-": "removed" }[line[0]] }, line)),
  );

/** Each is [what, before, after, more]. */
function differences({ before, after, sql, inputs, outputs, tasks, upstream }) {
  const own = (label, pick) => [label, pick(before), pick(after)];
  const dataset = (label) => (one) => [
    [`${label} `, link("dataset", one)],
    volume(one.before),
    volume(one.after),
    one.fields && schemaLooks(one.fields).length > 0 && statuses(schemaLooks(one.fields)),
  ];
  const movedMost = tasks.toSorted(
    (a, b) => (a.before?.outcome === a.after?.outcome) - (b.before?.outcome === b.after?.outcome),
  );
  return [
    own("Outcome", (run) => OUTCOMES[run.outcome].label),
    own("Error", (run) => run.error && tellingLine(run.error)),
    own("Period", (run) => run.period && clockTime(run.period)),
    own("Duration", (run) => duration(run.duration_ms)),
    [...own("Code", (run) => code(run.code_version)), sqlDiff(sql)],
    ...upstream.map((one) => [
      ["Upstream ", link("job", one.job)],
      code(one.before),
      code(one.after),
      sqlDiff(one.sql),
    ]),
    ...inputs.map(dataset("Input")),
    ...outputs.map(dataset("Output")),
    ...movedMost.map((one) => [["Task ", link("job", one.job)], task(one.before), task(one.after), sqlDiff(one.sql)]),
  ].filter(([, was, is, more]) => more || was !== is);
}

async function chooser(run, against) {
  const { items } = await get("runs", { ...run.job, until: run.first_seen_at, limit: RUNS_OFFERED });
  const option = (value, label) => h("option", { key: value, value, selected: value === against }, label);
  return h(
    "select",
    {
      "aria-label": "Compare with",
      onchange: ({ target }) => location.assign(here({ against: target.value, changes: null })),
    },
    option("success", "The last success before it"),
    against !== "success" && !items.some((one) => one.id === against) && option(against, shortId(against)),
    items.map((one) => option(one.id, words(clockTime(one.first_seen_at), OUTCOMES[one.outcome].label))),
  );
}

export async function comparisonCard(run, params) {
  const asked = { id: run.id, against: params.against === "success" ? null : params.against };
  const refusal = (error) => (error.status === 404 || error.status === 400 ? { error } : Promise.reject(error));
  const [diff, tools] = await Promise.all([get("diff", asked).catch(refusal), chooser(run, params.against)]);
  if (diff.error) return card("Comparison", { tools }, empty("Nothing to compare with", prose(diff.error.message)));
  const { items, pages } = localPage(differences(diff), PAGE, "changes", params);
  const columns = [
    ["What differs", ([what]) => what, "prose record"],
    ["Before", ([, was]) => was, "wide prose"],
    ["This run", ([, , is, more]) => (more ? [is, more] : is), "wide prose"],
  ];
  const note = [
    ["Against ", h("a", { href: toRun(diff.before.id) }, `the run of ${clockTime(diff.before.first_seen_at)}`)],
    diff.truncated && " · some lists were cut",
  ];
  return card(
    "Comparison",
    { note, tools },
    items.length ? h("div.stacked", table(columns, items)) : empty("Nothing differs"),
    pages,
  );
}
