// Builds elements and brings shown ones up to date. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const declared = new WeakMap();

const builder =
  (create) =>
  (tag, ...rest) => {
    const [name, ...classes] = tag.split(".");
    const element = create(name);
    const props = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
    props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
    declare(element, props);
    element.append(...nodes(rest));
    return element;
  };

/** h(tag, props?, ...content). `tag` may carry classes, as in "p.muted". `key` tells an element from its siblings. */
export const h = builder((name) => document.createElement(name));
export const svg = builder((name) => document.createElementNS(SVG, name));

function nodes(content) {
  return [content]
    .flat(Infinity)
    .filter((one) => one != null && one !== false && one !== "")
    .map((one) => (one instanceof Node ? one : document.createTextNode(one)));
}

function declare(element, props) {
  const before = declared.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name === "style") {
      for (const property of Object.keys({ ...before.style, ...value })) {
        element.style.setProperty(property, value?.[property] ?? "");
      }
    } else if (name.startsWith("on")) element[name] = value;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  declared.set(element, props);
}

const identity = (node) => `${node.nodeName} ${declared.get(node)?.key ?? ""}`;

/** Make `parent` show `content`, reusing its nodes so that focus, selection, scroll and open details survive. */
export function patch(parent, content) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(content).map((fresh) => {
    const shown = spare.get(identity(fresh))?.shift();
    if (!shown) return fresh;
    if (shown instanceof Text) {
      if (shown.data !== fresh.data) shown.data = fresh.data;
    } else {
      declare(shown, declared.get(fresh));
      // What is read later fills itself.
      if (!fresh.onfill) patch(shown, [...fresh.childNodes]);
    }
    return shown;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  // Moving an element drops its focus.
  if (document.activeElement !== focused && focused?.isConnected) focused.focus({ preventScroll: true });
}
