// Starts the page: the bar at the top, the screen, the feed and the keyboard.

import { forgetToken, token } from "./core/api.js";
import { h, patch } from "./core/dom.js";
import { feed, follow } from "./core/feed.js";
import { capital } from "./core/format.js";
import { onKey, openHelp, switchTheme } from "./core/keys.js";
import { current, to } from "./core/routes.js";
import { refresh, show } from "./core/stage.js";
import { iconButton } from "./parts/blocks.js";
import { icon } from "./parts/icons.js";
import { openSearch } from "./parts/search.js";
import { SECTIONS, sectionOf } from "./screens/index.js";

const FEED_STATES = { connecting: "Connecting", live: "Live", reconnecting: "Reconnecting", locked: "Locked" };

function signOut() {
  forgetToken();
  location.reload();
}

function paintBar() {
  const open = sectionOf(current().screen);
  const tab = (section) => h("a", { href: to(section), "aria-current": section === open && "page" }, capital(section));
  patch(document.getElementById("sections"), SECTIONS.map(tab));
  patch(document.getElementById("tools"), [
    h(
      "button.search-button",
      { onclick: openSearch, "aria-label": "Search" },
      icon("search"),
      h("span", "Search"),
      h("kbd", "/"),
    ),
    h("span.live", { class: feed.state === "live" ? "on" : feed.state, role: "status" }, FEED_STATES[feed.state]),
    iconButton("theme", "Switch the theme", switchTheme),
    iconButton("keyboard", "Keyboard shortcuts", openHelp),
    token() && iconButton("lock", "Forget the token", signOut),
  ]);
}

function connect() {
  follow();
  if (!document.hidden) show();
}

feed.addEventListener("change", refresh);
feed.addEventListener("state", () => {
  paintBar();
  refresh();
});
addEventListener("hashchange", paintBar);
addEventListener("keydown", onKey);
addEventListener("token", connect);
addEventListener("stale", refresh);
document.addEventListener("visibilitychange", connect);
document.getElementById("skip").onclick = () => document.getElementById("screen").focus();

paintBar();
follow();
show();
