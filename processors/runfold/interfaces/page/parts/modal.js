import { h } from "../core/dom.js";

/** Escape, or a click outside it, closes it. */
export function modal(label, ...content) {
  const dialog = h(
    "dialog",
    {
      "aria-label": label,
      onclose: () => dialog.remove(),
      onclick: ({ target }) => (target === dialog || target.closest("a")) && dialog.close(),
    },
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
