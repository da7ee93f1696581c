// The filter by owner, namespace and tag: its dialog, and the strip that says that it is on.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { isScoped, rescoped, scope } from "../core/routes.js";
import { chip } from "./blocks.js";
import { modal } from "./modal.js";

export function openScope() {
  const chosen = Object.entries(scope());
  const lists = Object.fromEntries(chosen.map(([name]) => [name, h("datalist", { id: `known-${name}` })]));
  const field = ([name, value]) => [
    h(
      "label.field",
      h("span", capital(name)),
      h("input", { name, value, list: `known-${name}`, placeholder: "Any", autocomplete: "off", spellcheck: "false" }),
    ),
    lists[name],
  ];

  function onsubmit(event) {
    event.preventDefault();
    const entered = [...new FormData(event.target)].map(([name, value]) => [name, value.trim() || null]);
    location.assign(rescoped(Object.fromEntries(entered)));
    dialog.close();
  }

  const dialog = modal(
    "Filter",
    h(
      "form.sheet",
      { onsubmit },
      h("h2", "Filter every screen"),
      chosen.map(field),
      h("div.buttons", h("button.button.primary", "Apply")),
    ),
  );
  // Any text can be typed, so the dialog works without its suggestions.
  get("scopes").then(
    (known) =>
      chosen.forEach(([name]) =>
        patch(
          lists[name],
          known[`${name}s`].map((value) => h("option", { value })),
        ),
      ),
    () => {},
  );
}

export const scopeStrip = () =>
  isScoped() &&
  h(
    "div.top-inner",
    h("span.muted.small", "Filtered by"),
    Object.entries(scope()).map(([name, value]) => value && chip(name, value, rescoped({ [name]: null }))),
  );
