// The live list of changes.

import { h } from "../core/dom.js";
import { feed } from "../core/feed.js";
import { count } from "../core/format.js";
import { to, toNamed, toRun } from "../core/routes.js";
import { ago, card, empty } from "./blocks.js";
import { REASONS, STATES, VERDICTS, lateLook, look, mark } from "./states.js";

const SHOWN = 16;

const ofState = (noun, state) => ({
  ...STATES[state],
  label: `${noun} ${{ NEW: "seen", RUNNING: "started" }[state] ?? state.toLowerCase()}`,
});

/** By type, what a change means; or nothing, where it only says that Runfold has met something new. */
const MEANINGS = {
  "run.state": ({ to: state }) => state !== "NEW" && ofState("Run", state),
  "run.silent": ({ to: silent }) =>
    silent ? look("Run went silent", "silent", "warn") : look("No longer silent", "play", "plain"),
  "workflow.snapshot": ({ to: outcome }) => outcome && ofState("Workflow", outcome.state),
  "job.version": ({ from, to: version }) => from && version && look("New job version", "code", "calm"),
  "dataset.changes": ({ to: changes }) =>
    changes?.length
      ? { ...REASONS[changes[0]], label: REASONS[changes[0]].label + (changes.length > 1 ? ", and more" : "") }
      : look("Up to date again", "check", "good"),
  "dataset.quality": ({ to: failing }) =>
    failing?.length
      ? look(`${count(failing.length, "check")} failing`, "flask", "bad")
      : look("Checks pass again", "check", "good"),
  "dataset.late": ({ from, to: level }) => level && (from || !["ok", "unknown"].includes(level)) && lateLook(level),
  "journal.verdict": ({ to: verdict }) => verdict && { ...VERDICTS[verdict], label: `Journal ${verdict}` },
};

function address({ type, subject }) {
  const kind = type.split(".")[0];
  if (kind === "run") return toRun(subject.run_id);
  return kind === "journal" ? to(kind, { execution: subject.execution }) : toNamed(kind, subject);
}

export function liveChanges() {
  // A workflow's ending is also its run's, so one line tells both.
  const told = new Set(
    feed.recent
      .filter(({ type }) => type === "workflow.snapshot")
      .map(({ to: outcome }) => `${outcome?.run_id} ${outcome?.state}`),
  );
  const lines = feed.recent
    .filter((change) => change.type !== "run.state" || !told.has(`${change.subject.run_id} ${change.to}`))
    .map((change) => ({ change, meaning: MEANINGS[change.type]?.(change) }))
    .filter(({ meaning }) => meaning)
    .slice(0, SHOWN)
    .sort((a, b) => Date.parse(b.change.at) - Date.parse(a.change.at));
  const line = ({ change, meaning }) =>
    h(
      "li.row",
      { key: change.id },
      mark(meaning),
      h(
        "div.titled",
        h(
          "a.clip",
          { href: address(change), title: change.subject.namespace },
          h("bdi", change.subject.name ?? change.subject.execution),
        ),
        h("span.muted.small.clip", { title: meaning.label }, meaning.label),
      ),
      h("span.muted.small.end", ago(change.at)),
    );
  return card(
    "Live changes",
    {},
    lines.length ? h("ol.rows.changes", lines.map(line)) : empty("Nothing yet", "Changes appear here as they happen."),
  );
}
