// The lineage graph. The server lays it out; each node is a link.

import { get } from "../core/api.js";
import { h, svg } from "../core/dom.js";
import { relative } from "../core/format.js";
import { keyOf, nameOf, to } from "../core/routes.js";
import { card, empty, iconButton, tabs } from "./blocks.js";
import { icon } from "./icons.js";
import { datasetLooks, jobLooks, look, mark, status } from "./states.js";
import "./viewport.js";

const DIRECTIONS = [
  ["upstream", "Upstream"],
  [null, "Both"],
  ["downstream", "Downstream"],
];
const DEPTHS = [
  ["1", "1 hop"],
  [null, "2"],
  ["5", "5"],
  ["20", "20"],
];
const ZOOM_STEP = 1.25;
const JOB_NAME_LENGTH = 32;

const px = (value) => `${value}px`;
const breakable = (name) =>
  (name.length > JOB_NAME_LENGTH ? `…${name.slice(-JOB_NAME_LENGTH)}` : name)
    .split(/(?<=[._/])/)
    .map((part) => [part, h("wbr")]);
const viewportOf = (event) => event.target.closest("pan-zoom");

function nodeLink({ node, x, y, width, height }, index, isStart, params) {
  const looks = node.type === "job" ? jobLooks(node) : datasetLooks(node);
  if (!looks.length) looks.push(look("No runs", "ring", "plain"));
  const words = looks.map((one) => one.label).join(", ");
  return h(
    "a.node",
    {
      key: keyOf(node),
      "data-index": index,
      draggable: "false",
      tabindex: isStart ? 0 : -1,
      href: to(node.type, { ...nameOf(node), direction: params.direction, depth: params.depth }),
      class: [node.type, isStart && "start", node.past && "past", `is-${looks[0].tone}`].filter(Boolean).join(" "),
      title: `${node.name}\n${node.namespace}\n${words}`,
      "aria-label": `${node.type} ${node.name}: ${words}`,
      style: { left: px(x), top: px(y), width: px(width), height: px(height) },
    },
    node.type === "job"
      ? [mark(looks[0]), h("bdi.job-name", breakable(node.name))]
      : [
          // The end of a long name is what tells it from its neighbours, so the start is what gets cut.
          h("span.node-name", icon("dataset"), h("span.clip", h("bdi", node.name))),
          h("span.node-state", status(looks[0]), node.last_write_at && h("span", relative(node.last_write_at))),
        ],
  );
}

function edgePath({ tail, head, curve, tip, past }) {
  const [first, ...rest] = curve;
  return svg("path.edge", {
    key: `${tail} ${head}`,
    class: past && "past",
    "data-ends": `${tail} ${head}`,
    d: `M${first}C${rest.join(" ")}L${tip}`,
    "marker-end": "url(#arrow)",
  });
}

/** Left and right follow an edge; up and down stay in the column. The nearest wins. */
function neighbour({ boxes, arrows }, index, key) {
  const middle = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });
  const from = middle(boxes[index]);
  const inColumn = (sign) =>
    [...boxes.keys()].filter(
      (other) => Math.abs(middle(boxes[other]).x - from.x) < 2 && sign * (middle(boxes[other]).y - from.y) > 0,
    );
  const candidates = {
    ArrowLeft: () => arrows.filter(({ head }) => head === index).map(({ tail }) => tail),
    ArrowRight: () => arrows.filter(({ tail }) => tail === index).map(({ head }) => head),
    ArrowUp: () => inColumn(-1),
    ArrowDown: () => inColumn(1),
  }[key]();
  const distance = (other) => Math.hypot(middle(boxes[other]).x - from.x, middle(boxes[other]).y - from.y);
  return candidates.sort((a, b) => distance(a) - distance(b))[0];
}

function onKey(event, layout) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const viewport = viewportOf(event);
  if (event.key.startsWith("Arrow") && event.target.matches(".node")) {
    const next = neighbour(layout, Number(event.target.dataset.index), event.key);
    viewport.querySelector(`[data-index="${next}"]`)?.focus({ preventScroll: true });
  } else if (event.key === "+" || event.key === "=") viewport.zoom(ZOOM_STEP);
  else if (event.key === "-") viewport.zoom(1 / ZOOM_STEP);
  else if (event.key === "0") viewport.fit();
  else return;
  event.preventDefault();
}

function lightEdges(event) {
  const index = event.target.closest(".node")?.dataset.index;
  for (const edge of viewportOf(event).querySelectorAll(".edge")) {
    edge.classList.toggle("lit", edge.dataset.ends.split(" ").includes(index));
  }
}

function drawing(layout, params) {
  const { width, height } = layout;
  const arrowhead = svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    svg("path", { d: "M0 .5L8 4L0 7.5z" }),
  );
  return h(
    "pan-zoom",
    {
      view: `${params.direction} ${params.depth}`,
      role: "group",
      "aria-label": "Lineage graph. The arrow keys walk it.",
      style: { "--drawn": px(height) },
      onkeydown: (event) => onKey(event, layout),
      onpointerover: lightEdges,
      onkeyup: lightEdges,
    },
    h(
      "div.world",
      { style: { width: px(width), height: px(height) } },
      svg(
        "svg",
        { width, height, "aria-hidden": "true" },
        arrowhead,
        layout.arrows.map(edgePath),
      ),
      layout.boxes.map((box, index) => nodeLink(box, index, index === layout.start, params)),
    ),
    h(
      "div.zoom",
      iconButton("plus", "Zoom in", (event) => viewportOf(event).zoom(ZOOM_STEP)),
      iconButton("minus", "Zoom out", (event) => viewportOf(event).zoom(1 / ZOOM_STEP)),
      iconButton("fit", "Fit the graph", (event) => viewportOf(event).fit()),
    ),
  );
}

export async function lineageCard(type, params) {
  const { direction, depth } = params;
  const tools = [tabs("Direction", "direction", direction, DIRECTIONS), tabs("Depth", "depth", depth, DEPTHS)];
  let layout;
  try {
    layout = await get("lineage/layout", { type, ...nameOf(params), direction, depth: depth ?? 2 });
  } catch (error) {
    if (error.status !== 400) throw error;
    return card("Lineage", { tools }, empty("This graph cannot be drawn", error.message));
  }
  const note = layout.truncated
    ? `Only the nearest ${layout.boxes.length} are drawn`
    : "Drag to pan · Ctrl and scroll to zoom";
  if (layout.arrows.length) return card("Lineage", { tools, note }, drawing(layout, params));
  return card(
    "Lineage",
    { tools },
    empty(
      `Nothing ${direction ?? "upstream or downstream"}`,
      "Edges appear when a run or a job event names inputs or outputs.",
    ),
  );
}
