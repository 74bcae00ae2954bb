// The first page: a new session, and how the others stand.

import { post, request, sessionPath } from "./api.js";
import { Composer } from "./composer.js";
import { h, refill } from "./dom.js";
import { hrefOf, roster } from "./roster.js";
import { menuButton } from "./sidebar.js";
import { sessionCard } from "./standing.js";

const FIELDS = [
  ["name", "Name", "Optional"],
  ["workspace", "Folder", "The served folder"],
  ["model", "Model", "The server’s"],
];

/** @param {AbortSignal} closed */
export function homePage(closed) {
  const inputs = FIELDS.map(([name, , placeholder]) => h("input", { name, placeholder, autocomplete: "off" }));
  const chosen = () => Object.fromEntries(inputs.map(({ name, value }) => [name, value.trim() || null]));
  const composer = new Composer(
    {
      draft: "new",
      folder: () => chosen().workspace ?? "",
      create: async () => (await (await post("sessions", chosen())).json()).id,
      discard: (id) => request(sessionPath(id), { method: "DELETE" }),
      sent: (id) => (location.hash = hrefOf(id)),
    },
    closed,
  );
  const settings = h(
    "div",
    "settings",
    FIELDS.map(([, title], index) => h("label", "", title, inputs[index])),
  );
  const recent = h("section", "stack");
  roster.watch(() => {
    const cards = roster.latest?.sessions.map(sessionCard) ?? [];
    refill(recent, cards.length > 0 && [h("h2", "eyebrow", "Sessions"), h("div", "cards", cards)]);
  }, closed);
  const page = h(
    "div",
    "home",
    menuButton(),
    h("div", "column", h("h1", "", "What needs doing?"), composer.element, settings, recent),
  );
  composer.acceptDrops(page);
  return page;
}
