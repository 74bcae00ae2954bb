// The prompts that wait, each of which can be taken back.

import { post, sessionPath } from "./api.js";
import { h, refill } from "./dom.js";
import { firstLine } from "./format.js";
import { iconButton } from "./icons.js";

/**
 * @param {HTMLElement} element
 * @param {Session} session
 * @param {() => void} changed
 */
export function showQueue(element, { id, queued, queuedPrompts }, changed) {
  const row = (/** @type {string} */ turn, /** @type {number} */ index) => {
    const cancel = iconButton("cross", "Take it back", async () => {
      await post(`${sessionPath(id)}/abort`, { turn });
      changed();
    });
    cancel.dataset.key = turn;
    return h(
      "div",
      "row",
      h("span", "badge plain", "Queued"),
      h("span", "clip", firstLine(queuedPrompts[index] ?? "")),
      cancel,
    );
  };
  refill(element, queued.map(row));
}
