// The Facts panel: what the session has published, and its subagents.

import { request, sessionPath, standings } from "./api.js";
import { confirmed } from "./dialog.js";
import { coalesced, h, properties, refill } from "./dom.js";
import { badge, clock, count } from "./format.js";
import { hrefOf, roster, titleOf } from "./roster.js";
import { notesOf } from "./standing.js";

const MAX_CHILDREN = 200;

/** @param {string} id @param {Child} content */
const link = (id, content) => h("a", { href: hrefOf(id), "data-key": id }, content);

/** @param {string} title @param {Child} content */
const card = (title, content) => h("div", "card", h("h2", "eyebrow", title), content);

export class FactsPanel {
  element = h("div", "stack facts");
  #shown = "";
  #session;

  /** @param {() => Session} session Gives the session's current state. */
  constructor(session) {
    this.#session = session;
  }

  refresh = coalesced(async () => {
    const session = this.#session();
    const { sessions: children, counts } = await standings({ of: session.id, limit: MAX_CHILDREN });
    const state = JSON.stringify([session, children]);
    if (state === this.#shown) return;
    this.#shown = state;
    const details = properties([
      ["Id", h("code", "", session.id)],
      ["Started by", session.parent && link(session.parent, "Its parent session")],
      ["Workspace", h("code", "", session.workspace)],
      ["Model", !session.parent && session.model],
      ["Created", clock(session.createdAt)],
      ["Standing", badge(session.standing)],
      ["Background", session.background.join(", ")],
    ]);
    const nothing = "Nothing yet. The model can publish its objective, progress, decisions and blockers.";
    const rows = children.map((it) => h("div", "row", h("span", "clip", link(it.id, titleOf(it))), badge(it.standing)));
    const total = Object.values(counts).reduce((sum, amount) => sum + amount, 0);
    const onclick = () => this.#delete(total);
    refill(
      this.element,
      card("Published", notesOf(session) || h("p", "muted", nothing)),
      card("Session", details),
      rows.length > 0 && card(session.batch === session.id ? "Items" : "Subagents", rows),
      !session.parent &&
        h("button", { type: "button", class: "danger", "data-key": "delete", onclick }, "Delete session"),
    );
  });

  /** @param {number} children */
  async #delete(children) {
    const session = this.#session();
    const kind = session.batch === session.id ? "item" : "subagent";
    const lost = [
      "its conversation",
      children > 0 && count(children, kind),
      "its schedules",
      "the means to undo its turns",
    ];
    const list = new Intl.ListFormat("en").format(lost.filter((words) => words !== false));
    const consequence = `This aborts its turns, and deletes for good ${list}. Its files stay.`;
    if (!(await confirmed(`Delete “${titleOf(session)}”?`, consequence, "Delete"))) return;
    await request(sessionPath(session.id), { method: "DELETE" });
    location.hash = "";
    await roster.refresh();
  }
}
