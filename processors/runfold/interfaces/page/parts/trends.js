// Charts of duration and rows, over a job's runs or a dataset's writes.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { clockTime, duration, number } from "../core/format.js";
import { nameOf, toRun } from "../core/routes.js";
import { card, moment, pager } from "./blocks.js";
import { OUTCOMES, isFailure, look, status } from "./states.js";

const [BARS, ODDITIES_SHOWN] = [60, 3];
const rows = (value) => `${number(value)} rows`;
const MEASURES = [
  { title: "Duration", field: "duration_ms", words: duration, oddities: ["slow"] },
  { title: "Rows", field: "rows", words: rows, oddities: ["zero_rows", "few_rows", "many_rows", "no_row_count"] },
];
const ODDITIES = {
  slow: ({ duration_ms: ms, usual }) => `Took ${duration(ms)}, usually ${duration(usual.duration_ms)}`,
  zero_rows: ({ usual }) => `No rows, usually ${number(usual.rows)}`,
  few_rows: (one) => `Only ${rows(one.rows)}, usually ${number(one.usual.rows)}`,
  many_rows: (one) => `${rows(one.rows)}, usually ${number(one.usual.rows)}`,
  no_row_count: () => "No row count",
  few_bytes: () => "Far fewer bytes than usual",
  many_bytes: () => "Far more bytes than usual",
  no_size: () => "No size",
};

function chart({ title, field, words, oddities }, items) {
  if (items.every((one) => one[field] == null)) return null;
  const most = Math.max(...items.map((one) => one[field] ?? 0));
  function bar(one) {
    const isOdd = one.oddities.some((oddity) => oddities.includes(oddity));
    const figure = one[field] == null ? "not reported" : words(one[field]);
    return h(
      "a",
      {
        href: one.run_id && toRun(one.run_id),
        tabindex: -1,
        class: isFailure(one.outcome) ? "bad" : isOdd ? "warn" : "calm",
        title: [clockTime(one.at), figure, OUTCOMES[one.outcome]?.label].filter(Boolean).join(" · "),
      },
      h("span", {
        class: one[field] == null && "absent",
        style: { height: `${(100 * (one[field] ?? 0)) / (most || 1)}%` },
      }),
    );
  }
  return h(
    "figure.chart",
    h("figcaption", h("span.strong", title), h("span.muted.small", `up to ${words(most)}`)),
    h("div.bars", { role: "img", "aria-label": `${title}, up to ${words(most)}` }, items.toReversed().map(bar)),
    h("p.muted.small", moment(items.at(-1).at), moment(items[0].at)),
  );
}

export async function trendsCard(type, params) {
  const { items, next } = await get("history", { type, ...nameOf(params), limit: BARS, cursor: params.trends });
  const charts = MEASURES.map((measure) => chart(measure, items)).filter(Boolean);
  if (!params.trends && (items.length < 2 || !charts.length)) return null;
  const oddity = (one) =>
    h(
      "li",
      status(look(one.oddities.map((name) => ODDITIES[name](one)).join(". "), "alert", "warn")),
      h("a.small.end", { href: one.run_id && toRun(one.run_id) }, moment(one.at)),
    );
  return card(
    "Over time",
    { note: `${items.length} ${type === "job" ? "runs" : "writes"}, oldest on the left` },
    h("div.charts", charts),
    h(
      "ul.rows.oddities",
      items
        .filter((one) => one.oddities.length)
        .slice(0, ODDITIES_SHOWN)
        .map(oddity),
    ),
    pager(params.trends, next, "trends"),
  );
}
