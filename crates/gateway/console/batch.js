// A batch's page: how many of its items passed, and each item, failures first.

import { get, hasStatus, sessionPath, standings } from "./api.js";
import { button, coalesced, empty, h, refill } from "./dom.js";
import { count, label, tone } from "./format.js";
import { hrefOf, MAX_LISTED, roster, titleOf } from "./roster.js";
import { menuButton } from "./sidebar.js";
import { sessionCard } from "./standing.js";

const PAGE = 100;

/**
 * The batch's own session. A batch that another machine runs has none here.
 * @param {string} id
 * @returns {Promise<Session | null>}
 */
const ownSession = (id) =>
  get(`${sessionPath(id)}/standing`).catch((error) => (hasStatus(error, 404) ? null : Promise.reject(error)));

/** @param {string} id @param {AbortSignal} closed */
export async function batchPage(id, closed) {
  const column = h("div", "column stack");
  let [limit, shown] = [PAGE, ""];
  const refresh = coalesced(async () => {
    const [own, { sessions, counts, hasMore }] = await Promise.all([ownSession(id), standings({ of: id, limit })]);
    const state = JSON.stringify([own, sessions, counts]);
    if (state === shown) return;
    shown = state;
    const total = Object.values(counts).reduce((sum, amount) => sum + amount, 0);
    const tallies = Object.entries(counts).map(([word, amount]) =>
      h("span", `badge ${tone(word)}`, `${amount.toLocaleString()} ${label(word).toLowerCase()}`),
    );
    const showMore = () => {
      limit += PAGE;
      return refresh();
    };
    refill(
      column,
      h("h1", "", own ? titleOf(own) : `Batch ${id}`),
      h("div", "row wrap", h("span", "muted", count(total, "item")), tallies),
      own?.items.map(({ reason }) => h("p", "problem", reason)),
      own && h("a", { href: hrefOf(id) }, "The batch’s own session, with its changes and Undo"),
      h("h2", "eyebrow", "Items, failures first"),
      total ? h("div", "cards", sessions.map(sessionCard)) : empty("No items", "None has run on this server."),
      hasMore && limit < MAX_LISTED && button("ghost", showMore, "Show more"),
    );
  });
  await refresh();
  // If this fails, the sidebar shows that the server cannot be reached, and the next poll tries again.
  roster.addEventListener("change", () => refresh().catch(() => {}), { signal: closed });
  return h("div", "home batch", menuButton(), column);
}
