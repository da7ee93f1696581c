// A workflow's inventories, each with its difference from the run before.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { nameOf, toRun } from "../core/routes.js";
import { ago, card, empty, pager, table, tabs } from "./blocks.js";
import { look, status } from "./states.js";

const PAGE = 15;
const DIFFERENCES = {
  added: look("Added", "plus", "calm"),
  removed: look("Removed", "minus", "calm"),
  changed: look("Changed", "retry", "calm"),
};

function difference(diff) {
  if (!diff) return h("p.strap.muted", "This is the first capture, so there is nothing to compare it with.");
  const before = h("a", { href: toRun(diff.run_id) }, "the run before");
  const kinds = Object.keys(DIFFERENCES).filter((kind) => diff.counts[kind]);
  if (!kinds.length) return h("p.strap.muted", "The same as in ", before, ".");
  const column = (kind) =>
    h(
      "div",
      { key: kind },
      status({ ...DIFFERENCES[kind], label: `${number(diff.counts[kind])} ${kind}` }),
      h(
        "ul",
        diff[kind].slice(0, PAGE).map((id) => h("li.mono.clip", { title: id }, id)),
      ),
      diff.counts[kind] > PAGE && h("p.muted.small", `and ${number(diff.counts[kind] - PAGE)} more`),
    );
  return h("div.strap", h("p.muted", "Compared with ", before), h("div.diff", kinds.map(column)));
}

export async function inventoryCard(params, kinds) {
  if (!kinds.length) return null;
  const kind = kinds.includes(params.kind) ? params.kind : kinds[0];
  const inventory = await get("inventory", { ...nameOf(params), kind, limit: PAGE, cursor: params.records });
  const { diff, records } = inventory;
  const tools = tabs(
    "Inventory kinds",
    "kind",
    kind,
    kinds.map((one) => [one, one]),
    { records: null },
  );
  if (inventory.status === "never_captured") {
    return card("Inventory", { tools }, empty("Not captured yet", "No completed run has reported all its parts."));
  }
  const change = ({ id }) => {
    const found = ["added", "changed"].find((one) => diff?.[one].includes(id));
    return found ? status(DIFFERENCES[found]) : "";
  };
  const data = (record) => JSON.stringify(record.data).slice(0, 1_000);
  return card(
    "Inventory",
    { tools, note: [count(inventory.count, "record"), " · captured ", ago(inventory.captured_at)] },
    difference(diff),
    records.length
      ? table(
          [
            ["Record", (record) => h("bdi.mono", record.id)],
            ["Change", change],
            ["Data", (record) => h("span.mono.muted.clip", { title: data(record) }, data(record)), "wide"],
          ],
          records,
          (record) => ({ key: record.id }),
        )
      : empty("Empty", "The run looked, and found no records."),
    pager(params.records, inventory.records_next, "records"),
  );
}
