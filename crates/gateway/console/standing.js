// How a session stands: its card in a list, and what a person can do about a failure.

import { freshKey, post, sessionPath } from "./api.js";
import { h, properties } from "./dom.js";
import { ago, badge, baseName, dollars, label, mark } from "./format.js";
import { batchHrefOf, hrefOf, roster, titleOf } from "./roster.js";

/** @param {Item} item */
export const isOpen = ({ state }) => state !== "passed" && state !== "dismissed";

/** @param {Session} session */
export const notesOf = ({ notes }) =>
  Object.values(notes).some(Boolean) && properties(Object.entries(notes).map(([name, text]) => [label(name), text]));

/** @param {Item} item */
const reasonOf = (item) =>
  h(
    "p",
    "issue",
    h("b", "", item.kind === "turn" ? label(item.name) : item.name),
    ": ",
    item.reason ?? label(item.state),
  );

/**
 * The worst items come first, so a failure is never among those that are left out.
 * @param {Session} session
 */
export function sessionCard(session) {
  const { id, items, itemCount, batch, costUsd } = session;
  const chips = items
    .filter(({ kind }) => kind !== "turn")
    .map(({ name, state }) => h("span", "chip", mark(state), h("span", "clip", name)));
  const rest = itemCount > items.length && h("span", "muted", `and ${itemCount - items.length} more`);
  const facts = [baseName(session.workspace), ago(session.updatedAt), costUsd && dollars(costUsd)];
  return h(
    "a",
    { class: "card", href: batch === id ? batchHrefOf(id) : hrefOf(id), "data-key": id },
    h("div", "row", h("h3", "clip", titleOf(session)), badge(session.standing)),
    notesOf(session),
    chips.length > 0 && h("div", "row wrap", chips, rest),
    items.filter(isOpen).map(reasonOf),
    h("p", "muted", facts.filter(Boolean).join(" · ")),
  );
}

/**
 * Dismisses a failure, or with `code` accepts one kind of finding in it.
 * @param {string} id The session's id.
 * @param {Item} item
 * @param {string} [code]
 * @returns {Promise<Session>}
 */
export async function dismiss(id, { name, turn }, code) {
  const session = await (await post(`${sessionPath(id)}/dismissals`, { name, turn, code })).json();
  await roster.refreshFailures();
  return session;
}

/**
 * Makes the action that asks for another try. The server holds that turn to the contracts that were not met.
 * @param {string} id
 */
export function retrier(id) {
  const headers = { "Idempotency-Key": freshKey() };
  return () => post(`${sessionPath(id)}/turns`, { prompt: "Try again." }, headers);
}
