// The sidebar with the list of sessions. On a narrow screen it is a drawer.

import { signOut } from "./api.js";
import { h, refill } from "./dom.js";
import { ago, label, tone } from "./format.js";
import { brand, icon, iconButton } from "./icons.js";
import { hrefOf, roster, titleOf } from "./roster.js";

const THEME_KEY = "bowline.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

/** Switches between light and dark. Switching back to the system's theme makes the page follow the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem(THEME_KEY) === other) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, other);
  applyTheme();
}

/** @param {boolean} isOpen */
export function setDrawer(isOpen) {
  if (document.body.classList.contains("has-drawer") === isOpen) return;
  document.body.classList.toggle("has-drawer", isOpen);
  document.querySelector("main")?.toggleAttribute("inert", isOpen);
  /** @type {HTMLElement | null} */ (document.querySelector(isOpen ? ".sidebar a" : ".menu"))?.focus();
}

export const menuButton = () => iconButton("menu", "Sessions", () => setDrawer(true), "menu");

/** @param {Session} session */
function row(session) {
  const [href, state, title] = [hrefOf(session.id), session.standing, titleOf(session)];
  return h(
    "a",
    { href, title, class: "session-link", "data-key": session.id, "aria-current": href === location.hash && "page" },
    h("span", `dot ${tone(state)}`),
    h("b", "clip", title),
    h("span", "clip muted", `${label(state)} · ${ago(session.updatedAt)}`),
  );
}

export function sidebar() {
  const list = h("div", "session-list");
  /** @type {Promise<unknown> | null} */
  let filtering = null;
  /** @type {HTMLInputElement} */
  const filter = h("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter sessions",
    "aria-label": "Filter sessions",
    oninput: () => {
      list.setAttribute("aria-busy", "true");
      /** @type {Promise<unknown>} */
      const own = roster.filter(filter.value).then(() => own === filtering && list.removeAttribute("aria-busy"));
      filtering = own;
    },
  });
  const draw = () => {
    const rows = roster.matching?.sessions.map(row) ?? [];
    const more =
      roster.hasMore &&
      h(
        "button",
        { type: "button", class: "ghost", "data-key": "more", onclick: () => roster.showMore() },
        "Show more",
      );
    const none = filter.value.trim() ? "No session matches" : "No sessions yet";
    const why = roster.isReachable ? (roster.matching ? none : "Loading…") : "The server cannot be reached";
    refill(list, rows.length ? rows : h("p", "muted", why), more);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const stops = [filter, ...list.querySelectorAll("a")];
    const [at, step] = [stops.findIndex((stop) => stop === event.target), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (at < 0 || !step) return;
    event.preventDefault();
    // Until the server has answered, the list holds the sessions of an earlier filter.
    if (at === 0 && list.hasAttribute("aria-busy")) filtering?.then(() => list.querySelector("a")?.focus());
    else stops[at + step]?.focus();
  };
  const onclick = (/** @type {Event} */ { target }) =>
    target instanceof Element && target.closest("a") && setDrawer(false);
  roster.watch(draw);
  addEventListener("hashchange", draw);
  matchMedia("(max-width: 760px)").addEventListener("change", () => setDrawer(false));
  return [
    h(
      "nav",
      { class: "sidebar", "aria-label": "Sessions", onkeydown, onclick },
      h("a", { class: "brand", href: "#/" }, brand()),
      h("a", { class: "button", href: "#/" }, icon("plus"), "New session"),
      filter,
      list,
      h(
        "footer",
        "row",
        iconButton("theme", "Switch between light and dark", switchTheme),
        iconButton("leave", "Sign out", () => signOut()),
      ),
    ),
    h("div", { class: "scrim", onclick: () => setDrawer(false) }),
  ];
}
