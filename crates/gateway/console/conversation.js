// A session's messages: the newest page at first, earlier ones on request, and the reply that is being written.

import { get, sessionPath } from "./api.js";
import { button, empty, fill, h } from "./dom.js";
import { duration, firstLine } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { blockOf } from "./messages.js";

/** How many blocks stay on the page while the reader is at the end. Older ones are removed, and can be loaded again. */
const MAX_BLOCKS = 400;
/** How near the end, in pixels, counts as being there. */
const NEAR = 60;
/** The shortest time between two redraws of a reply that is being written. */
const DRAFT_MS = 50;
/** That time grows by 1 ms for each so many characters of the reply. */
const CHARACTERS_PER_MS = 100;
/** How much of the end of the model's reasoning is shown while the model is reasoning. */
const THOUGHT_CHARACTERS = 240;

export class Conversation {
  #blocks = h("div", { class: "blocks", role: "log", "aria-label": "Conversation", "aria-live": "off" });
  #draft = h("div", "draft");
  #activity = h("div", "activity");
  #more = button("ghost earlier", () => this.#loadEarlier(), "Show earlier messages");
  #jump = button("jump", () => this.toEnd(), icon("down"), "Latest");
  #column = h(
    "div",
    "column",
    this.#more,
    this.#blocks,
    empty("Nothing has been said yet", "Describe a task below."),
    this.#draft,
    this.#activity,
  );
  #scroller = h("div", { class: "scroller", tabindex: 0, onscroll: () => this.#scrolled() }, this.#column);
  element = h("div", "conversation", this.#scroller, this.#jump);
  /** @type {Map<string, import("./calls.js").CallView>} */
  #calls = new Map();
  /** @type {number | null} */
  #earlier = null;
  #isAtEnd = true;
  #last = { scrollTop: 0, scrollHeight: 0, clientHeight: 0 };
  #text = "";
  /** Whether the reply that is being written has been received from its first word. */
  #isWhole = false;
  #thought = "";
  #draftTimer = 0;
  #session;

  /** @param {() => Session} session Gives the session's current state. @param {HistoryPage} page */
  constructor(session, page) {
    this.#session = session;
    for (const event of page.events) this.#append(event);
    this.#setEarlier(page.earlier);
    this.#jump.hidden = true;
    this.#say("");
    const follow = new ResizeObserver(() => this.#isAtEnd && this.toEnd());
    for (const part of [this.#column, this.#scroller]) follow.observe(part);
    // Stop following the end, so that what the person unfolds stays where they are looking.
    this.#blocks.addEventListener("click", ({ target }) => {
      const call = target instanceof Element ? target.closest("summary")?.closest("details") : null;
      if (!call || call.open) return;
      this.#isAtEnd = false;
      call.addEventListener("toggle", () => this.#scrolled(), { once: true });
    });
  }

  toEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#scrolled();
  }

  /** @param {boolean} isWorking */
  setWorking(isWorking) {
    this.#activity.hidden = !isWorking;
  }

  /** Forgets the reply that was being written. The stored one will have all of its text. */
  dropDraft() {
    [this.#text, this.#thought, this.#isWhole] = ["", "", false];
    fill(this.#draft);
  }

  /** @param {SessionEvent} event */
  take(event) {
    if (event.type === "turn_finished" && this.#text) {
      const note = h("p", "muted", "The reply was cut short here, and is not stored.");
      this.#blocks.append(h("div", { class: "reply unfinished", "data-seq": event.seq }, markdown(this.#text), note));
    }
    if (["reply", "request_started", "retrying", "lagged", "turn_finished"].includes(event.type)) this.dropDraft();
    if (["request_started", "retrying"].includes(event.type)) this.#isWhole = true;
    if (event.seq) {
      this.#append(event);
      this.#trim();
      return this.#say("");
    }
    switch (event.type) {
      case "text_delta":
        this.#text += event.text;
        if (!this.#draftTimer)
          this.#draftTimer = setTimeout(() => this.#drawDraft(), DRAFT_MS + this.#text.length / CHARACTERS_PER_MS);
        return this.#say("Writing");
      case "reasoning_delta":
        this.#thought = (this.#thought + event.text).slice(-THOUGHT_CHARACTERS);
        return this.#say("Thinking", this.#thought);
      case "request_started":
        return this.#say("Asking the model");
      case "retrying":
        return this.#say(`Trying again in ${duration(event.waitMs)}`, firstLine(event.error));
      case "tool_started":
        this.#calls.get(event.callId)?.start();
        return this.#say(`Running ${event.tool}`);
      case "approval_requested":
        return this.#say("Waiting for your approval");
      case "approval_resolved":
        return this.#say("");
      case "subagent_progress":
        return this.#say(event.description, event.text);
      case "verifying":
        return this.#say("Checking the deliverables");
      case "waiting":
        return this.#say("Waiting for background work", event.work.join(", "));
    }
  }

  /** @param {string} what @param {string} detail */
  #say(what, detail = "") {
    if (!this.#activity.firstChild) this.#activity.append(h("span", "spinner"), h("span"));
    const words = [h("b", "", what || "Working"), " ", detail];
    if (this.#activity.lastElementChild) fill(this.#activity.lastElementChild, words);
  }

  #drawDraft() {
    this.#draftTimer = 0;
    fill(this.#draft, this.#text && markdown(this.#isWhole ? this.#text : `… ${this.#text}`));
  }

  /** @param {SessionEvent} event @param {ParentNode} parent */
  #append(event, parent = this.#blocks, calls = this.#calls) {
    const block = blockOf(this.#session(), event, calls);
    if (!block) return;
    block.dataset.seq = String(event.seq);
    parent.append(block);
  }

  #trim() {
    const blocks = this.#blocks;
    if (!this.#isAtEnd || blocks.childElementCount <= MAX_BLOCKS) return;
    while (blocks.childElementCount > MAX_BLOCKS) blocks.firstElementChild?.remove();
    this.#setEarlier(Number(blocks.firstElementChild?.getAttribute("data-seq")));
    this.toEnd();
  }

  /** @param {number | null} earlier */
  #setEarlier(earlier) {
    this.#earlier = earlier;
    this.#more.hidden = earlier === null;
  }

  async #loadEarlier() {
    const before = this.#earlier;
    /** @type {HistoryPage} */
    const page = await get(`${sessionPath(this.#session().id)}/history?before=${before}`);
    if (before !== this.#earlier) return;
    const [blocks, calls] = [document.createDocumentFragment(), new Map()];
    for (const event of page.events) this.#append(event, blocks, calls);
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#blocks.prepend(blocks);
    this.#setEarlier(page.earlier);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    if (page.earlier === null) this.#scroller.focus({ preventScroll: true });
  }

  /**
   * Only a person's scrolling upwards stops following the end. Growing content opens a gap too, and the browser
   * itself scrolls up when the content shrinks or the view grows, as when an approval goes.
   */
  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const last = this.#last;
    const hasScrolledUp =
      scrollTop < last.scrollTop && clientHeight <= last.clientHeight && scrollHeight >= last.scrollHeight;
    this.#isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR || (this.#isAtEnd && !hasScrolledUp);
    this.#last = { scrollTop, scrollHeight, clientHeight };
    this.#jump.hidden = this.#isAtEnd;
  }
}
