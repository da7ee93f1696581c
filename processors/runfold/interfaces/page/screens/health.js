// Is Runfold itself well? Lag, members and rejects.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count, number } from "../core/format.js";
import { ago, empty, facts, heading, notice, pager, prose, tableCard } from "../parts/blocks.js";
import { badge, look } from "../parts/states.js";

const REJECT_PAGE = 25;

const tile = (label, figure, note) =>
  h("div.tile", h("span.tile-label", label), h("span.tile-figure", figure), h("span.small", note));

function tiles({ kafka, derivation, rejects, store }) {
  return h(
    "div.tiles",
    kafka
      ? tile("Lag", number(kafka.lag) ?? "Unknown", "events wait to be folded")
      : tile("Lag", "None", "events go straight to the store"),
    tile("Backlog", number(derivation.backlog), "views wait to be derived"),
    tile("Rejects", number(rejects), "events have been refused"),
    tile(
      "Memory",
      bytes(store.memory_bytes),
      store.max_memory_bytes ? `of ${bytes(store.max_memory_bytes)} in Redis` : "in Redis",
    ),
  );
}

function membersCard({ members, group }) {
  const none = members
    ? empty("No worker is running", "Start one with ", h("code", "runfold worker"), ".")
    : empty("Unknown", "The brokers did not say who is in the group.");
  const columns = [
    ["Member", (member) => h("bdi.mono.clip", { title: member.id }, member.id), "wide"],
    ["Host", (member) => member.host],
    ["Partitions", (member) => member.partitions.join(", ") || null, "wide prose"],
  ];
  return tableCard("Workers", { note: `group ${group}`, none }, members ?? [], columns, (one) => ({ key: one.id }));
}

const partitionsCard = ({ partitions, topic }) =>
  tableCard("Partitions", { note: topic }, partitions, [
    ["Partition", (one) => one.partition],
    ["Folded up to", (one) => number(one.offset), "figure"],
    ["End", (one) => number(one.end), "figure"],
    ["Lag", (one) => number(one.lag), "figure"],
  ]);

const gapsCard = ({ gaps, expired }) =>
  tableCard("Gaps", { note: `${count(expired, "offset")} expired before a worker read them` }, gaps, [
    ["Partition", (gap) => `${gap.topic}[${gap.partition}]`, "wide"],
    ["From", (gap) => number(gap.start), "figure"],
    ["Up to", (gap) => number(gap.end), "figure"],
    ["Noticed", (gap) => ago(gap.at), "figure"],
  ]);

const subscribersCard = ({ subscribers }) =>
  tableCard("Subscribers", {}, subscribers.slice(0, 100), [
    ["Name", (one) => h("bdi.clip", one.name), "wide"],
    ["Changes behind", (one) => number(one.lag), "figure"],
  ]);

function rejectsCard({ items, next }, cursor) {
  const note = items.length > 0 && "Newest first. A reject changes nothing and blocks nothing";
  const none = empty("None", "An event that cannot be read would be listed here, with the reason.");
  const pages = pager(cursor, next);
  const columns = [
    ["Reason", (one) => prose(one.reason), "prose"],
    ["Origin", (one) => h("bdi.mono.muted", one.origin), "prose"],
    ["Size", (one) => bytes(one.size), "figure optional"],
    ["When", (one) => ago(one.at), "figure"],
  ];
  return tableCard("Rejected events", { note, none, pages }, items, columns, (one) => ({ key: one.id }));
}

export async function health({ cursor }) {
  const [status, rejects] = await Promise.all([get("status"), get("rejects", { limit: REJECT_PAGE, cursor })]);
  const { problems, archive, kafka, store, feed } = status;
  const verdict = problems.length
    ? look(count(problems.length, "problem"), "alert", "warn")
    : look("Healthy", "check", "good");
  return {
    title: "Health",
    refreshMs: 5_000,
    content: [
      heading({ title: "Health", badges: badge(verdict) }),
      facts([
        ["Store", `${store.address} (${store.version})`],
        ["Kafka", kafka?.servers ?? "Not used"],
        ["Feed", count(feed.length, "change")],
        ["Archive", archive?.address ?? "None"],
        ["Not yet archived", archive?.lag == null ? null : count(archive.lag, "record")],
        ["Not yet relayed", kafka && count(kafka.relay_lag, "change")],
      ]),
      problems.length > 0 &&
        notice(
          "warn",
          "alert",
          "Runfold itself needs attention",
          problems.map((problem) => h("p", prose(problem))),
        ),
      tiles(status),
      h("div.pair", kafka && [membersCard(kafka), partitionsCard(kafka), gapsCard(kafka)], subscribersCard(feed)),
      rejectsCard(rejects, cursor),
    ],
  };
}
