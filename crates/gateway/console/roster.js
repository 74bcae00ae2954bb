// The list of sessions, kept current by polling. The server searches and counts, so nothing depends on what is loaded.

import { standings } from "./api.js";
import { coalesced } from "./dom.js";
import { statesLabelled } from "./format.js";

const POLL_MS = 3000;
/** Searching all sessions costs the server more, so it is done less often. */
const SEARCH_MS = 60_000;
const FAILURES = "failed,artifacts_failed,blocked,limit_reached,gave_up,changed";
const PAGE = 50;
/** The most that the server lists at once. */
export const MAX_LISTED = 1000;

/** @param {string} id */
export const hrefOf = (id) => `#/sessions/${encodeURIComponent(id)}`;

/** @param {string} id */
export const batchHrefOf = (id) => `#/batches/${encodeURIComponent(id)}`;

/** @param {Session} session */
export const titleOf = ({ id, title }) => title || `Session ${id}`;

class Roster extends EventTarget {
  /**
   * The latest sessions, or `null` until the server has answered.
   * @type {Standings | null}
   */
  latest = null;
  /**
   * Those that match the filter. With no filter, they are the latest.
   * @type {Standings | null}
   */
  matching = null;
  isReachable = true;
  #limit = PAGE;
  #filter = "";
  /** @type {Session[]} */
  #failures = [];
  #searchedAt = 0;

  /** The sessions with an open failure that are not among the latest. */
  get olderFailures() {
    return this.#failures.filter(({ id }) => !this.latest?.sessions.some((session) => session.id === id));
  }

  /** Refreshes everything, after a person has acted on a failure. */
  refreshFailures() {
    this.#searchedAt = 0;
    return this.refresh();
  }

  async keepCurrent() {
    await this.refresh();
    setTimeout(() => this.keepCurrent(), POLL_MS);
  }

  refresh = coalesced(async () => {
    const [limit, text] = [this.#limit, this.#filter];
    try {
      const search = text ? standings({ limit, text, standings: statesLabelled(text).join() }) : null;
      const [latest, matching] = await Promise.all([standings({ limit }), search]);
      [this.latest, this.matching, this.isReachable] = [latest, matching ?? latest, true];
      if (!latest.hasMore) this.#failures = [];
      else if (Date.now() - this.#searchedAt > SEARCH_MS) {
        this.#failures = (await standings({ limit: MAX_LISTED, standings: FAILURES })).sessions;
        this.#searchedAt = Date.now();
      }
    } catch {
      this.isReachable = false;
    }
    this.dispatchEvent(new Event("change"));
  });

  get hasMore() {
    return !!this.matching?.hasMore && this.#limit < MAX_LISTED;
  }

  showMore() {
    this.#limit += PAGE;
    return this.refresh();
  }

  /** @param {string} text */
  filter(text) {
    this.#filter = text.trim();
    return this.refresh();
  }

  /**
   * Calls `draw` now, and whenever what it would show has changed.
   * @param {() => void} draw
   * @param {AbortSignal} [signal]
   */
  watch(draw, signal) {
    let shown = "";
    const check = () => {
      const state = JSON.stringify([
        this.latest,
        this.matching,
        this.#failures,
        this.isReachable,
        new Date().getMinutes(),
      ]);
      if (state !== shown) draw();
      shown = state;
    };
    this.addEventListener("change", check, { signal });
    check();
  }
}

export const roster = new Roster();
