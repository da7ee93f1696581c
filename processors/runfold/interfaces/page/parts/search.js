// The search dialog.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { capital } from "../core/format.js";
import { toNamed, toRun } from "../core/routes.js";
import { icon } from "./icons.js";
import { modal } from "./modal.js";

const TYPING_PAUSE_MS = 120;
const HINT = "Type part of a workflow's, job's or dataset's name, or a whole run id.";

async function find(text) {
  if (!text) return { matches: [], note: HINT };
  try {
    const { items } = await get("search", { q: text });
    return { matches: items, note: items.length ? "" : `Nothing matches “${text}”.` };
  } catch (error) {
    return { matches: [], note: error.message };
  }
}

function option(match, index, chosen) {
  const href = match.type === "run" ? toRun(match.run_id) : toNamed(match.type, match);
  return h(
    "a",
    { id: `match-${index}`, href, role: "option", tabindex: -1, "aria-selected": String(index === chosen) },
    icon(match.type),
    h("bdi.strong.clip", match.name),
    h("bdi.muted.clip", match.namespace),
    h("span.kind", capital(match.type)),
  );
}

export function openSearch() {
  let [matches, chosen, answered, timer] = [[], 0, "", null];
  const results = h("div.matches", { id: "matches", role: "listbox", "aria-label": "Matches" });
  const status = h("p.search-note", { role: "status" }, HINT);
  const input = h("input", {
    role: "combobox",
    "aria-label": "Search",
    "aria-controls": "matches",
    "aria-expanded": "true",
    placeholder: "Search workflows, jobs, datasets and run ids",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => {
      clearTimeout(timer);
      timer = setTimeout(search, TYPING_PAUSE_MS);
    },
    onkeydown,
  });

  function choose(index) {
    chosen = index;
    patch(
      results,
      matches.map((match, at) => option(match, at, chosen)),
    );
    input.setAttribute("aria-activedescendant", results.children[chosen]?.id ?? "");
    results.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  async function search() {
    const text = input.value.trim();
    if (text === answered) return;
    const found = await find(text);
    if (text !== input.value.trim()) return;
    [matches, answered, status.textContent] = [found.matches, text, found.note];
    choose(0);
  }

  async function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && matches.length) {
      event.preventDefault();
      choose((chosen + step + matches.length) % matches.length);
    } else if (event.key === "Enter") {
      event.preventDefault();
      await search();
      results.children[chosen]?.click();
    }
  }

  modal("Search", h("label.search-field", icon("search"), input, h("kbd", "esc")), results, status);
}
