// <pan-zoom> moves and scales its first child. It lives through refreshes, and so does the view that it holds.

const [SMALLEST, READABLE, LARGEST] = [0.1, 0.75, 2];
const MARGIN = 16;
const DRAG_STARTS_PX = 4;

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

class PanZoom extends HTMLElement {
  static observedAttributes = ["view"];
  #view = { x: 0, y: 0, scale: 1 };
  #touched = false;
  #dragged = false;
  #pointers = new Map();
  #sizes = new ResizeObserver(() => this.#touched || this.#frame());

  constructor() {
    super();
    this.addEventListener("pointerdown", this.#press);
    this.addEventListener("pointermove", this.#drag);
    for (const type of ["pointerup", "pointercancel", "pointerleave"]) {
      this.addEventListener(type, (event) => this.#pointers.delete(event.pointerId));
    }
    this.addEventListener("click", (event) => this.#dragged && event.detail && event.preventDefault(), true);
    this.addEventListener("wheel", this.#wheel, { passive: false });
    this.addEventListener("focusin", ({ target }) => target.matches(".node:focus-visible") && this.#reveal(target));
  }

  connectedCallback() {
    this.#sizes.observe(this);
    this.#sizes.observe(this.firstChild);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
  }

  /** Another direction or depth was chosen, so the old pan means nothing. */
  attributeChangedCallback() {
    this.#touched = false;
    if (this.isConnected) queueMicrotask(() => this.#frame());
  }

  fit() {
    this.#frame(SMALLEST);
    this.#touched = true;
  }

  zoom(factor, atX = this.clientWidth / 2, atY = this.clientHeight / 2) {
    const { x, y, scale } = this.#view;
    const change = clamp(scale * factor, SMALLEST, LARGEST) / scale;
    this.#touched = true;
    this.#show(atX - (atX - x) * change, atY - (atY - y) * change, scale * change);
  }

  #pan(right, down) {
    this.#touched = true;
    this.#show(this.#view.x + right, this.#view.y + down, this.#view.scale);
  }

  #show(x, y, scale) {
    this.#view = { x, y, scale };
    this.firstChild.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
  }

  /** Show it all if that leaves it readable, else as much as fits around the start. */
  #frame(least = READABLE) {
    const { offsetWidth: width, offsetHeight: height } = this.firstChild;
    const start = this.querySelector(".start");
    const scale = clamp(
      Math.min((this.clientWidth - 2 * MARGIN) / width, (this.clientHeight - 2 * MARGIN) / height),
      least,
      1,
    );
    const place = (room, size, centre) =>
      size * scale <= room - 2 * MARGIN + 1
        ? (room - size * scale) / 2
        : clamp(room / 2 - centre * scale, room - size * scale - MARGIN, MARGIN);
    this.#show(
      place(this.clientWidth, width, start.offsetLeft + start.offsetWidth / 2),
      place(this.clientHeight, height, start.offsetTop + start.offsetHeight / 2),
      scale,
    );
  }

  #reveal(node) {
    const [inner, outer] = [node.getBoundingClientRect(), this.getBoundingClientRect()];
    const shift = (near, far) =>
      Math.max(0, outer[near] + MARGIN - inner[near]) + Math.min(0, outer[far] - MARGIN - inner[far]);
    this.#pan(shift("left", "right"), shift("top", "bottom"));
  }

  #press(event) {
    this.#dragged = false;
    if (event.button === 0 && !event.target.closest("button")) this.#pointers.set(event.pointerId, event);
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (!this.#dragged && apart(event, before) < DRAG_STARTS_PX) return;
    this.#dragged = true;
    this.setPointerCapture(event.pointerId);
    const otherFinger = [...this.#pointers.values()].find((one) => one !== before);
    if (otherFinger) this.zoom(apart(event, otherFinger) / (apart(before, otherFinger) || 1));
    else this.#pan(event.clientX - before.clientX, event.clientY - before.clientY);
    this.#pointers.set(event.pointerId, event);
  }

  /** A plain wheel is left to scroll the page. A trackpad's pinch arrives with ctrlKey set. */
  #wheel(event) {
    const box = this.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 100), event.clientX - box.left, event.clientY - box.top);
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.#pan(-event.deltaX, 0);
    else return;
    event.preventDefault();
  }
}

customElements.define("pan-zoom", PanZoom);
