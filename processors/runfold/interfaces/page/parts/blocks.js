// The pieces that screens are made of.

import { h } from "../core/dom.js";
import { clockTime, fullTime, number, relative } from "../core/format.js";
import { here, to, toNamed } from "../core/routes.js";
import { icon } from "./icons.js";

const MOST_NAMES = 12;
const cursorBefore = new Map();

export const nothing = () => h("span.muted", "–");

export const ago = (time) => time && h("time", { datetime: time, title: fullTime(time) }, relative(time));

export const moment = (time) => time && h("time", { datetime: time, title: fullTime(time) }, clockTime(time));

export const hash = (text) => text && h("span.mono", { title: text }, text.slice(0, 12));

/** The server's own messages put code between backticks. */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

export const iconButton = (name, label, onclick) =>
  h("button.icon-button", { onclick, title: label, "aria-label": label }, icon(name));

export const button = (href, label, glyph) => h("a.button", { href }, glyph && icon(glyph), label);

export const link = (screen, thing) =>
  h("a", { href: toNamed(screen, thing), title: thing.namespace }, h("bdi", thing.name));

/** A name over its namespace, for a table's first column. */
export const titled = (href, { name, namespace }) =>
  h("div.titled", h("a.strong.clip", { href, title: name }, h("bdi", name)), h("bdi.muted.small.clip", namespace));

export const joined = (parts, separator = ", ") =>
  parts.filter(Boolean).map((part, index) => [index > 0 && separator, part]);

/** A producer chooses the address, so only http and https become links. */
export function logLink(url) {
  if (!url) return null;
  if (!/^https?:\/\//i.test(url)) return h("span.muted.small.clip", { title: url }, url);
  return h("a.log", { href: url, target: "_blank", rel: "noopener noreferrer" }, "Log", icon("out"));
}

export function heading({ kind, namespace, title, badges, about, actions }) {
  const section = `${kind}s`;
  return h(
    "header.heading",
    h(
      "div",
      kind &&
        h(
          "p.trail",
          icon(kind),
          h("a", { href: to(section) }, section),
          namespace != null && [h("span", "/"), h("a", { href: to(section, { namespace }) }, h("bdi", namespace))],
        ),
      h("div.title", h("h1", h("bdi", title)), badges),
      about && h("p.about", about),
    ),
    actions && h("div.actions", actions),
  );
}

export const card = (title, { note, tools, key = title } = {}, ...content) =>
  h(
    "section.card",
    { key, "aria-label": title },
    h("header", h("h2", title), note && h("span.muted.small", note), tools && h("div.card-tools", tools)),
    content,
  );

export const empty = (title, ...advice) => h("div.empty", h("p.strong", title), advice.length > 0 && h("p", advice));

export const notice = (tone, glyph, title, ...content) =>
  h("section.notice", { class: tone, key: glyph }, icon(glyph), h("div", h("h2", title), content));

export const errorText = (text) => text && h("pre.error", { tabindex: 0 }, text);

/** Pairs of label and value. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter(([, value]) => value != null && value !== "" && value !== false)
      .map(([label, value]) => h("div", { key: label }, h("dt", label), h("dd", value))),
  );

/** `columns` are [heading, cell function, class]. */
export function table(columns, items, rowProps = () => ({})) {
  const cells = (item) => columns.map(([, cell, style]) => h("td", { class: style }, cell(item) ?? nothing()));
  const headings = columns.map(([label, , style]) => h("th", { scope: "col", class: style }, label));
  const rows = items.map((item) => h("tr", rowProps(item), cells(item)));
  return h("div.scroller", h("table", h("thead", h("tr", headings)), h("tbody", rows)));
}

/** A card that holds a table, and `pages` under it. With no items it holds `none`; without that, there is no card. */
export function tableCard(title, { none, pages, ...options }, items, columns, rowProps) {
  const content = items.length ? table(columns, items, rowProps) : none;
  return content && card(title, options, content, pages);
}

/** Links that set one parameter; `choices` are [value, label]. A new choice starts from the first page. */
export const tabs = (label, param, chosen, choices, reset = { cursor: null }) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([value, text]) =>
      h("a", { href: here({ ...reset, [param]: value }), "aria-current": value === (chosen ?? null) && "true" }, text),
    ),
  );

/** Only one page is ever in the document. The API has no way back, so the cursors that were seen are remembered. */
export function pager(cursor, next, param = "cursor") {
  if (next) cursorBefore.set(next, cursor ?? null);
  if (!cursor && !next) return null;
  const back = cursorBefore.has(cursor) ? "Previous" : "First page";
  const onclick = ({ currentTarget }) => currentTarget.closest(".card").scrollIntoView();
  const step = (label, value) => h("a.button", { key: label, href: here({ [param]: value }), onclick }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    cursor && step(back, cursorBefore.get(cursor)),
    next && step("Next", next),
  );
}

export const more = (total, shown) => total > shown && h("span.muted", ` and ${number(total - shown)} more`);

export const fewLinks = (things, screen) => [
  joined(things.slice(0, MOST_NAMES).map((thing) => link(screen ?? thing.type, thing))),
  more(things.length, MOST_NAMES),
];

/** What a run or a job reads and writes. */
export function datasetCards(inputs, outputs) {
  const most = 50;
  const row = (dataset) =>
    h(
      "li.row",
      icon("dataset"),
      titled(toNamed("dataset", dataset), dataset),
      dataset.row_count != null && h("span.muted.end", `${number(dataset.row_count)} rows`),
    );
  const side = (title, datasets) =>
    card(
      title,
      { note: datasets.length > most && `first ${most} of ${number(datasets.length)}` },
      h("ul.rows", datasets.length ? datasets.slice(0, most).map(row) : h("li.muted", "None")),
    );
  return (
    inputs.length + outputs.length > 0 &&
    h("div.pair", { key: "datasets" }, side("Inputs", inputs), side("Outputs", outputs))
  );
}
