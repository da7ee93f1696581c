// The jobs whose latest run does not tell the whole story. Lists, the graph and a job's screen all go by this.

import { get } from "./api.js";
import { keyOf, nameOf } from "./routes.js";

let [byJob, asking] = [new Map(), null];

function ask() {
  return (asking ??= get("jobs/troubled")
    .then(({ items }) => (byJob = Map.groupBy(items, (one) => keyOf(nameOf(one)))))
    .finally(() => (asking = null)));
}

/** Wrap any answer whose jobs are to be shown with their state. */
export const withTroubles = async (answer) => (await Promise.all([answer, ask()]))[0];

/** Kinds of incident. */
export const troublesOf = (job) => (byJob.get(keyOf(nameOf(job))) ?? []).map((one) => one.kind);
