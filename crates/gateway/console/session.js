// One session's page: its conversation, and the panels beside it.

import { get, post, sessionPath } from "./api.js";
import { Approvals } from "./approvals.js";
import { Composer } from "./composer.js";
import { ContextPanel } from "./context.js";
import { Conversation } from "./conversation.js";
import { DeliverablesPanel } from "./deliverables.js";
import { button, coalesced, fill, h } from "./dom.js";
import { FactsPanel } from "./facts.js";
import { badge, baseName, label } from "./format.js";
import { icon, iconButton } from "./icons.js";
import { showQueue } from "./queue.js";
import { batchHrefOf, hrefOf, roster, titleOf } from "./roster.js";
import { menuButton } from "./sidebar.js";
import { follow } from "./stream.js";
import { tabs } from "./tabs.js";

/** Events that come this close together lead to one refresh. */
const SETTLE_MS = 200;
const CHANGES_STATE = [
  "turn_started",
  "turn_resumed",
  "interjected",
  "turn_finished",
  "approval_requested",
  "approval_resolved",
];
const CHANGES_VERDICTS = ["contracts_added", "correction", "turn_finished"];

/** The panel that was chosen last, which the next session opens with. */
let chosenPanel = 0;

/** @param {string} id @param {AbortSignal} closed @param {(error: unknown) => void} gone */
export async function sessionPage(id, closed, gone) {
  const path = sessionPath(id);
  /** @type {[Session, HistoryPage]} */
  const [session, history] = await Promise.all([get(`${path}/standing`), get(`${path}/history`)]);
  return new SessionPage(session, history, closed, gone).element;
}

class SessionPage {
  #title = h("h1", "clip");
  #state = h("span", "row state");
  #offline = h("p", { class: "banner", role: "status" });
  #announcer = h("p", { class: "unseen", role: "status" });
  #stop = button("stop", () => this.#abort(), icon("stop"), "Stop");
  #queue = h("div", "queue");
  /** @type {Set<() => Promise<void>>} */
  #stale = new Set();
  #session;
  #conversation;
  #composer;
  #approvals;
  #deliverables;
  #context;
  #facts;

  /**
   * @param {Session} session
   * @param {HistoryPage} history
   * @param {AbortSignal} closed
   * @param {(error: unknown) => void} gone
   */
  constructor(session, history, closed, gone) {
    const { id } = session;
    this.#session = session;
    const current = () => this.#session;
    this.#conversation = new Conversation(current, history);
    this.#composer = new Composer(
      { draft: id, folder: () => session.workspace, isWorking: () => !this.#stop.hidden, sent: () => this.#sent() },
      closed,
    );
    this.#composer.extras.append(this.#stop);
    this.#approvals = new Approvals(id, () => this.#composer.focus());
    this.#deliverables = new DeliverablesPanel(current);
    this.#context = new ContextPanel(current);
    this.#facts = new FactsPanel(current);
    this.element = this.#layOut();
    this.#composer.acceptDrops(this.element);
    this.#showState();
    roster.addEventListener("change", () => this.#soon(this.#refreshState), { signal: closed });
    const follower = {
      event: (/** @type {SessionEvent} */ event) => this.#take(event),
      opened: () => this.#opened(),
      lost: () => fill(this.#offline, "The connection was lost. Reconnecting…"),
      gone,
    };
    follow(id, history.events.at(-1)?.seq ?? 0, follower, closed);
  }

  #layOut() {
    const panels = [this.#deliverables, this.#context, this.#facts];
    const pages = [["Deliverables", this.#deliverables.tally], "Context", "Facts"].map((title, index) => ({
      title,
      content: () => {
        chosenPanel = index;
        this.#soon(panels[index].refresh, 0);
        return panels[index].element;
      },
    }));
    const { model, workspace } = this.#session;
    const about = h("span", { class: "clip muted about", title: workspace }, `${baseName(workspace)} · ${model}`);
    // A wide screen starts with the panels and a narrow one without, so the switch inverts that default.
    const switcher = iconButton(
      "panel",
      "Show or hide deliverables, context and facts",
      () => page.classList.toggle("is-switched"),
      "switch",
    );
    const dock = h(
      "div",
      "dock column",
      this.#approvals.element,
      this.#queue,
      this.#ownerNote() ?? this.#composer.element,
    );
    const page = h(
      "div",
      "session",
      h("header", "", menuButton(), this.#title, this.#state, about, switcher),
      h("div", "talk", this.#offline, this.#conversation.element, dock, this.#announcer),
      h("aside", { class: "panels", "aria-label": "Details" }, tabs("Details", pages, chosenPanel)),
    );
    return page;
  }

  /** What stands in place of the message box in a session that takes no prompts of its own. */
  #ownerNote() {
    const { id, parent, batch } = this.#session;
    const note = (/** @type {string} */ words, /** @type {string} */ href, /** @type {string} */ link) =>
      h("p", "muted owner", words, " ", h("a", { href }, link));
    if (batch)
      return note(
        batch === id ? "This session holds a batch." : "This is one item of a batch.",
        batchHrefOf(batch),
        "See all its items",
      );
    return parent ? note("A subagent takes no messages.", hrefOf(parent), "Go to the session that started it") : null;
  }

  /**
   * Schedules a refresh, unless it is scheduled already. If it fails, the next connection or poll tries again.
   * @param {() => Promise<void>} refresh
   */
  #soon(refresh, ms = SETTLE_MS) {
    if (this.#stale.has(refresh)) return;
    this.#stale.add(refresh);
    setTimeout(() => {
      this.#stale.delete(refresh);
      refresh().catch(() => {});
    }, ms);
  }

  #refreshState = coalesced(async () => {
    this.#session = await get(`${sessionPath(this.#session.id)}/standing`);
    this.#showState();
    await this.#deliverables.refresh();
    for (const panel of [this.#facts, this.#context]) if (panel.element.isConnected) await panel.refresh();
  });

  #showState() {
    const { standing } = this.#session;
    const isWorking = ["running", "awaiting_approval", "held"].includes(standing);
    const title = titleOf(this.#session);
    if (this.#title.textContent !== title) fill(this.#title, title);
    fill(this.#state, badge(standing));
    showQueue(this.#queue, this.#session, () => this.#soon(this.#refreshState, 0));
    this.#conversation.setWorking(isWorking);
    if (!isWorking && document.activeElement === this.#stop) this.#composer.focus();
    this.#stop.hidden = !isWorking || standing === "held";
  }

  #opened() {
    fill(this.#offline);
    this.#conversation.dropDraft();
    this.#approvals.clear();
    for (const refresh of [roster.refresh, this.#deliverables.refresh]) this.#soon(refresh, 0);
    if (this.#context.element.isConnected) this.#soon(this.#context.refresh);
  }

  /** @param {SessionEvent} event */
  #take(event) {
    this.#conversation.take(event);
    this.#approvals.take(event);
    if (CHANGES_STATE.includes(event.type)) {
      this.#soon(this.#refreshState, 0);
      this.#soon(roster.refresh);
    }
    if (CHANGES_VERDICTS.includes(event.type)) this.#soon(this.#deliverables.refresh);
    if (event.type === "reply" && this.#context.element.isConnected) this.#soon(this.#context.refresh);
    if (event.type === "turn_started") fill(this.#announcer);
    if (event.type === "turn_finished") fill(this.#announcer, `The turn ended: ${label(event.outcome)}`);
  }

  #sent() {
    this.#conversation.toEnd();
    this.#soon(this.#refreshState, 0);
  }

  async #abort() {
    await post(`${sessionPath(this.#session.id)}/abort`, {});
    this.#soon(this.#refreshState);
  }
}
