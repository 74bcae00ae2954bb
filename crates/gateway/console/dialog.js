// Modal windows. The browser keeps the focus inside one, closes it on Escape and gives the focus back.

import { button, h } from "./dom.js";
import { iconButton } from "./icons.js";

/** @param {string} kind @param {string} title @param {Child} actions @param {Child} content */
export function showDialog(kind, title, actions, content) {
  const head = h(
    "header",
    "",
    h("h2", "clip", title),
    actions,
    iconButton("cross", "Close", () => dialog.close()),
  );
  const body = h("div", { class: "dialog-body", tabindex: 0, autofocus: true }, content);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { class: kind, "aria-label": title }, head, body);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", ({ target }) => target === dialog && dialog.close());
  document.body.appendChild(dialog).showModal();
  return dialog;
}

/** @param {string} question @param {string} consequence @param {string} action @returns {Promise<boolean>} */
export function confirmed(question, consequence, action) {
  const choices = h(
    "div",
    "row end",
    button("", () => dialog.close(), "Cancel"),
    button("danger", () => dialog.close("yes"), action),
  );
  const dialog = showDialog("small", question, null, [h("p", "", consequence), choices]);
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")));
}
