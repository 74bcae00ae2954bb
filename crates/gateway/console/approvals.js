// Cards for calls that need approval. They never take the focus, so a keystroke meant for a prompt cannot answer one.

import { hasStatus, post, sessionPath } from "./api.js";
import { diffView, linesOf } from "./diff.js";
import { button, h, longText, messageOf } from "./dom.js";
import { clock, count } from "./format.js";
import { icon } from "./icons.js";

/** A click this soon after a card appears is ignored, because it was meant for what was there before. */
const SETTLE_MS = 400;

/**
 * Spells out the characters that could hide or reorder what is being approved.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(
    /(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (unseen) => `\\u{${unseen.codePointAt(0)?.toString(16)}}`,
  );

/**
 * Names each long run of blank lines or spaces, which could push the rest of a command out of view.
 * @param {string} text
 */
const withoutPadding = (text) =>
  text
    .replace(/\n(?:[^\S\n]*\n){2,}/g, (run) => `\n⟨${count(run.split("\n").length - 2, "blank line")}⟩\n`)
    .replace(/[^\S\n]{40,}/g, (run) => ` ⟨${count(run.length, "space")}⟩ `);

export class Approvals {
  element = h("div", { class: "approvals", "aria-live": "polite" });
  /** @type {Map<string, HTMLElement>} */
  #cards = new Map();
  #id;
  #moveFocus;

  /**
   * @param {string} id The session's id.
   * @param {() => void} moveFocus Moves the focus away from a card that is being removed.
   */
  constructor(id, moveFocus) {
    this.#id = id;
    this.#moveFocus = moveFocus;
  }

  clear() {
    for (const id of this.#cards.keys()) this.#remove(id);
  }

  /** @param {SessionEvent} event */
  take(event) {
    if (event.type === "lagged") this.clear();
    if (event.type === "approval_resolved") this.#remove(event.id);
    if (event.type === "approval_requested" && !this.#cards.has(event.id)) {
      const card = this.element.appendChild(this.#card(event));
      this.#cards.set(event.id, card);
      const output = card.querySelector(".output");
      if (output && output.scrollHeight > output.clientHeight) {
        output.after(
          h("p", "warn more", `It has ${count(linesOf(event.detail ?? "").length, "line")}. Scroll to read all of it.`),
        );
      }
    }
  }

  /** @param {string} id */
  #remove(id) {
    if (this.#cards.get(id)?.contains(document.activeElement)) this.#moveFocus();
    this.#cards.get(id)?.remove();
    this.#cards.delete(id);
  }

  /** @param {Approval} approval */
  #card({ id, action, detail, reason, standing, expiresAt }) {
    const answer = (/** @type {object} */ body) => async () => {
      try {
        await post(`${sessionPath(this.#id)}/approvals/${encodeURIComponent(id)}`, body);
        this.#remove(id);
      } catch (error) {
        if (hasStatus(error, 404)) this.#remove(id);
        throw error;
      }
    };
    const choices = [
      standing
        ? button("", answer({ approve: true, forSession: true }), `Allow for this session: ${visible(standing)}`)
        : null,
      button("deny", answer({ approve: false }), "Deny"),
      button("primary allow", answer({ approve: true }), "Allow"),
    ];
    const enable = (/** @type {boolean} */ isOn) =>
      choices.forEach((choice) => choice?.toggleAttribute("disabled", !isOn));
    enable(false);
    setTimeout(() => enable(true), SETTLE_MS);
    const shown = visible(detail ?? "");
    // A command may be written to look like a diff, in which blank lines would hide the rest.
    const isDiff =
      /^--- .*\n\+\+\+ .*\n@@ /.test(shown) &&
      !/\n\n/.test(shown.trimEnd()) &&
      /^(Subagent [^:]*: )*(write|edit|create|replace|overwrite)/i.test(action);
    return h(
      "section",
      { class: "approval", "aria-label": "Approval needed" },
      h("header", "", icon("shield"), h("span", "", visible(action))),
      shown && (isDiff ? diffView(linesOf(shown), 2) : longText(withoutPadding(shown))),
      h("p", "muted", `${visible(messageOf(reason))}. Without an answer it is denied at ${clock(expiresAt)}.`),
      h("div", "row wrap end choices", choices),
    );
  }
}
