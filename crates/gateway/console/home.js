// The first page: a new session, and how the others stand.

import { post, request, sessionPath } from "./api.js";
import { Composer } from "./composer.js";
import { h, refill } from "./dom.js";
import { Draft } from "./drafts.js";
import { hrefOf, roster } from "./roster.js";
import { menuButton } from "./sidebar.js";
import { isOpen, sessionCard } from "./standing.js";

const FIELDS = [
  ["name", "Name", "Optional"],
  ["workspace", "Folder", "The served folder"],
  ["model", "Model", "The server’s"],
];

/** @param {AbortSignal} closed */
export function homePage(closed) {
  const draft = Draft.of("new");
  const inputs = FIELDS.map(([name, , placeholder]) => {
    const input = h("input", { name, placeholder, autocomplete: "off", value: draft.settings[name] ?? "" });
    // A session that an earlier try created has the old settings.
    input.oninput = () => draft.change({ settings: { ...draft.settings, [name]: input.value }, session: undefined });
    return input;
  });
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
    const sessions = [...(roster.latest?.sessions ?? []), ...roster.olderFailures];
    const needsAttention = (/** @type {Session} */ { items }) => items.some(isOpen);
    /** @param {string} title @param {Session[]} members */
    const group = (title, members) =>
      members.length > 0 && [h("h2", "eyebrow", title), h("div", "cards", members.map(sessionCard))];
    refill(
      recent,
      group("Needs attention", sessions.filter(needsAttention)),
      group(
        "Sessions",
        sessions.filter((session) => !needsAttention(session)),
      ),
    );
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
