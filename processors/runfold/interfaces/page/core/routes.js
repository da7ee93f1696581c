// All that a screen shows is named in the address's hash, so any link can be shared.

import { query } from "./api.js";

// Where `namespace` is part of a name, the filter's namespace is `within`.
const NAMED = ["workflow", "job", "dataset"];
const namespaceParam = (screen) => (NAMED.includes(screen) ? "within" : "namespace");

export function current() {
  const [, screen, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { screen: screen || "overview", params: Object.fromEntries(new URLSearchParams(search)) };
}

/** The filter that every screen keeps, as the API's parameters. */
export function scope() {
  const { screen, params } = current();
  return { owner: params.owner || null, namespace: params[namespaceParam(screen)] || null, tag: params.tag || null };
}

export const isScoped = () => Object.values(scope()).some(Boolean);

/** Every address is made here, so every link carries the filter. */
export function to(screen, params = {}) {
  const { owner, namespace, tag } = scope();
  const kept = { owner, [namespaceParam(screen)]: namespace, tag };
  return `#/${screen === "overview" ? "" : screen}${query({ ...kept, ...params })}`;
}

export const nameOf = ({ namespace, name }) => ({ namespace, name });

export const toNamed = (screen, thing) => to(screen, nameOf(thing));

export const toRun = (id) => to("run", { id });

/** This screen with some parameters changed; null removes one. */
export function here(changes) {
  const { screen, params } = current();
  return to(screen, { ...params, ...changes });
}

/** This screen's first page, with the filter changed. */
export function rescoped(changes) {
  const { owner, namespace, tag } = { ...scope(), ...changes };
  return here({ owner, [namespaceParam(current().screen)]: namespace, tag, cursor: null, held: null });
}

export const keyOf = (thing) => JSON.stringify([thing.type, thing.namespace, thing.name]);
