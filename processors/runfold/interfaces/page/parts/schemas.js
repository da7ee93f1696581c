// A dataset's fields, and how its schema has changed.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { here, nameOf } from "../core/routes.js";
import { localPage, moment, pager, tableCard } from "./blocks.js";
import { look, status, statuses } from "./states.js";

const [FIELD_PAGE, SCHEMA_PAGE] = [25, 10];

export const schemaLooks = ({ removed, retyped, added }) => [
  ...removed.map((field) => look(`Removed ${field.name}`, "minus", "warn")),
  ...retyped.map((field) => look(`Retyped ${field.name} from ${field.before} to ${field.after}`, "retry", "warn")),
  ...added.map((field) => look(`Added ${field.name} ${field.type ?? ""}`, "plus", "calm")),
];

export function fieldsCard({ fields }, params) {
  const { items, pages } = localPage(fields, FIELD_PAGE, "fields", params);
  const onclick = () => document.querySelector('[aria-label="Lineage"]')?.scrollIntoView();
  const name = (field) =>
    h("a.mono.clip", { href: here({ column: field.name, graph: null, impact: null }), onclick }, h("bdi", field.name));
  return tableCard("Fields", { note: "Choose one to trace it in the graph", pages }, items, [
    ["Name", name, "wide"],
    ["Type", (field) => field.type && h("bdi.mono.muted.clip", { title: field.type }, field.type), "wide"],
  ]);
}

export async function schemaChangesCard(params) {
  const { items, next } = await get("schemas", { ...nameOf(params), limit: SCHEMA_PAGE, cursor: params.schemas });
  if (items.length < 2 && !params.schemas) return null;
  const what = ({ changes, by_writer: byWriter, fields }) =>
    changes && schemaLooks(changes).length
      ? statuses(schemaLooks(changes))
      : status(look(`${byWriter ? "Written with" : "Read with"} ${fields.length} fields`, "dataset", "plain"));
  return tableCard("Schema changes", { pages: pager(params.schemas, next, "schemas") }, items, [
    ["Change", what, "wide prose"],
    ["First seen", (one) => [moment(one.first_at), one.current && h("p.muted.small", "current")], "figure"],
  ]);
}
