// All that a screen shows is named in the address's hash, so any link can be shared.

import { query } from "./api.js";

export function current() {
  const [, screen, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { screen: screen || "overview", params: Object.fromEntries(new URLSearchParams(search)) };
}

export const to = (screen, params = {}) => `#/${screen === "overview" ? "" : screen}${query(params)}`;

export const nameOf = ({ namespace, name }) => ({ namespace, name });

export const toNamed = (screen, thing) => to(screen, nameOf(thing));

export const toRun = (id) => to("run", { id });

/** This screen with some parameters changed; null removes one. */
export function here(changes) {
  const { screen, params } = current();
  return to(screen, { ...params, ...changes });
}

export const keyOf = (thing) => JSON.stringify([thing.type, thing.namespace, thing.name]);
