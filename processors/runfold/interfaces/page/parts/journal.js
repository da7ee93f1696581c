// A replay journal, with its divergence marked.

import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { card, joined, notice, table } from "./blocks.js";
import { VERDICTS, badge, look, status } from "./states.js";

const SHOWN = 100;

export const divergenceNotice = ({ divergence }) =>
  divergence && notice("bad", "journal", `The replay diverged at step ${divergence.seq}`, h("p", divergence.message));

export function journalCard({ execution, entries, attempts, verdict, divergence }) {
  const diverges = (entry) => entry.seq === divergence?.seq;
  const first = Math.max(0, Math.min(entries.findIndex(diverges) - SHOWN / 2, entries.length - SHOWN));
  const shown = entries.slice(first, first + SHOWN);
  const attempt = (one) => `${one.attempt}${one.version ? ` (${one.version})` : ""}`;
  const instead = (entry) =>
    diverges(entry)
      ? status(
          look(
            `Attempt ${divergence.attempt} ${divergence.found.step} ${divergence.found.activity} instead`,
            "alert",
            "bad",
          ),
        )
      : "";
  const note = joined(
    [
      execution,
      `attempts ${attempts.map(attempt).join(", ")}`,
      shown.length < entries.length && `${SHOWN} of ${number(entries.length)} steps`,
    ],
    " · ",
  );
  return card(
    "Journal",
    { key: execution, note, tools: badge(VERDICTS[verdict]) },
    table(
      [
        ["Step", (entry) => entry.seq, "figure narrow"],
        ["What happened", (entry) => [h("span.muted", `${entry.step} `), h("bdi.mono", entry.activity)]],
        ["First in attempt", attempt, "optional"],
        ["On replay", instead, "wide"],
      ],
      shown,
      (entry) => ({ key: entry.seq, class: diverges(entry) && "diverged" }),
    ),
  );
}
