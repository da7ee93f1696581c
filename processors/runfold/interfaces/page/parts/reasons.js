// Why a run failed: the task that has the error, its telling line, and the checks that it failed.

import { get, unlessGone } from "../core/api.js";
import { h } from "../core/dom.js";
import { tellingLine } from "../core/errors.js";
import { count } from "../core/format.js";
import { later } from "../core/later.js";
import { toRun } from "../core/routes.js";
import { joined, link, logLink, moment, notice } from "./blocks.js";

function withoutError({ ended, failed_checks_of: datasets }) {
  const names = datasets.map((one) => one.name).join(", ");
  if (names) return `It failed a check on ${names}. A later result has replaced the figures.`;
  return ended ? "It reported no error." : "It never reported an end.";
}

export const checkName = ({ name, column }) => (column ? `${name} (${column})` : name);

export function checkWords(check) {
  const figures = [check.expected && `expected ${check.expected}`, check.actual && `got ${check.actual}`];
  return [checkName(check), figures.filter(Boolean).join(", ")].filter(Boolean).join(": ");
}

export function reasonLine(reason) {
  const { error, checks } = reason;
  if (error) return tellingLine(error);
  return checks.length ? `Fails ${checks.map(checkWords).join("; ")}` : withoutError(reason);
}

/** The telling line, with the whole text a click away. */
export function errorBlock(error) {
  if (!error) return null;
  const line = tellingLine(error);
  return [
    h("p.telling.mono", line),
    line !== error.trim() && h("details", h("summary", "The whole error"), h("pre.error", { tabindex: 0 }, error)),
  ];
}

const reasonBlock = (shownRun) => (reason) => [
  reason.run_id !== shownRun &&
    h(
      "p.cause",
      h("a.strong", { href: toRun(reason.run_id) }, h("bdi", reason.job.name)),
      h(
        "span.muted",
        joined([
          (reason.map_index ?? -1) >= 0 && `index ${reason.map_index}`,
          reason.attempt > 1 && `attempt ${reason.attempt}`,
        ]),
      ),
      logLink(reason.log_url),
    ),
  errorBlock(reason.error),
  reason.checks.map((check) => h("p", link("dataset", check.dataset), " fails ", h("bdi.mono", checkWords(check)))),
  !reason.error && !reason.checks.length && h("p.muted", withoutError(reason)),
];

export function reasonBlocks({ items, failed_tasks: total }, id, shownRun) {
  const rest = total - items.filter((reason) => reason.run_id !== id).length;
  return [items.map(reasonBlock(shownRun)), rest > 0 && h("p", `${count(rest, "more task")} failed.`)];
}

/** Why a job or a workflow has an open failure. */
export function failureNotice({ open_failure: open, latest_run: latest }) {
  if (!open) return null;
  const id = open.run_id;
  return later(
    "the failure's cause",
    async () => {
      const [run, reasons] = await Promise.all(
        ["run", "run/reasons"].map((path) => get(path, { id }).catch(unlessGone)),
      );
      if (!run || !reasons) return null;
      const tasks = reasons.failed_tasks ? count(reasons.failed_tasks, "task") : "a task";
      const what = run.outcome === "failed" ? "failed" : `ended, but ${tasks} failed`;
      return notice(
        "bad",
        "cross",
        id === latest?.id ? `The latest run ${what}` : `An earlier run ${what}, and no run since has mended it`,
        reasonBlocks(reasons, id),
        h(
          "p.muted",
          ["Failing since ", moment(open.since), run.period && [". This run was for ", moment(run.period)], ". "],
          h("a", { href: toRun(id) }, "Open the run"),
        ),
      );
    },
    id,
  );
}
