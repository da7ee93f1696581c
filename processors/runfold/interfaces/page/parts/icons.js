// Line icons on a 16-unit grid. Each state has a shape of its own, so none depends on colour.

import { svg } from "../core/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";

const PATHS = {
  check: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  cross: "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4",
  play: `${RING}M6.75 5.6v4.8L10.5 8z`,
  stop: `${RING}M3.7 12.3l8.6-8.6`,
  ring: RING,
  skip: "M3 4l4 4l-4 4M9 4l4 4l-4 4",
  clock: `${RING}M8 4.75V8l2.25 1.5`,
  info: `${RING}M8 7.5V11M8 5v.1`,
  silent: "M1.5 8h2l1.5-4l2 8l1.5-4M11 8h.5M14 8h.5",
  alert: "M8 2.2l6.3 11.1H1.7zM8 6.6v2.8M8 11.3v.1",
  flask: "M5.75 2h4.5M6.5 2v4.3l-3.6 6.2a1 1 0 0 0 .9 1.5h8.4a1 1 0 0 0 .9-1.5L9.5 6.3V2M4.5 10h7",
  retry: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3",
  upstream: "M2 4h6a3.5 3.5 0 0 1 3.5 3.5V13M8.5 10l3 3l3-3",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  dataset:
    "M2 4a1.5 1.5 0 0 1 1.5-1.5h9A1.5 1.5 0 0 1 14 4v8a1.5 1.5 0 0 1-1.5 1.5h-9A1.5 1.5 0 0 1 2 12zM2 6.5h12M6.25 6.5v7",
  job: "M9 1.75L3.25 9H7.5L7 14.25L12.75 7H8.5z",
  workflow: "M2 2.5h5v4H2zM9 9.5h5v4H9zM4.5 6.5v3a2 2 0 0 0 2 2H9",
  run: "M4.5 2.75v10.5L13 8z",
  journal: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.4 10.4L14 14",
  theme: "M13.75 9.4A6 6 0 1 1 6.6 2.25a4.75 4.75 0 0 0 7.15 7.15z",
  keyboard: "M1.5 4h13v8.5h-13zM4.2 6.7h.1M6.7 6.7h.1M9.2 6.7h.1M11.7 6.7h.1M5.5 9.8h5",
  lock: "M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  out: "M6.5 3.5H3V13h9.5V9.5M9.5 2.5h4v4M13.5 2.5l-6 6",
  filter: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  mute: "M4 11.5V7a4 4 0 0 1 8 0v4.5M2.5 11.5h11M6.75 14h2.5M2.5 2l11 12",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
