// Signs in, and shows the page that the address names.

import { followOtherTabs, hasStatus, isSignedIn, signIn, signOutReason } from "./api.js";
import { batchPage } from "./batch.js";
import { button, empty, fill, h, messageOf } from "./dom.js";
import { homePage } from "./home.js";
import { hrefOf, roster, titleOf } from "./roster.js";
import { sessionPage } from "./session.js";
import { applyTheme, menuButton, setDrawer, sidebar } from "./sidebar.js";
import { signInPage } from "./sign-in.js";

const RETRY_MS = 2000;

const main = h("main");
let page = new AbortController();

const focusPrompt = () => document.getElementById("prompt")?.focus();

async function route() {
  page.abort();
  page = new AbortController();
  const { signal } = page;
  const failed = (/** @type {unknown} */ error) => {
    if (signal.aborted) return;
    fill(main, h("div", "home", menuButton(), empty("This session cannot be shown", `${messageOf(error)}.`)));
    if (!hasStatus(error, 404)) setTimeout(() => signal.aborted || route(), RETRY_MS);
  };
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  showTitle();
  try {
    const [, kind, id] = /^#\/(sessions|batches)\/(.+)/.exec(location.hash) ?? [];
    const open = kind === "batches" ? batchPage : sessionPage;
    const content = id ? await open(decodeURIComponent(id), signal, failed) : homePage(signal);
    if (signal.aborted) return;
    fill(main, content);
    // On a touch screen the keyboard would cover half of the page.
    if (!matchMedia("(pointer: coarse)").matches) focusPrompt();
  } catch (error) {
    failed(error);
  }
}

/** Sets the tab's title. It counts the sessions that wait for an approval, so that a background tab shows them. */
function showTitle() {
  const waiting = roster.latest?.awaitingApproval;
  const current = roster.latest?.sessions.find(({ id }) => hrefOf(id) === location.hash);
  document.title = `${waiting ? `(${waiting}) ` : ""}${current ? `${titleOf(current)} · ` : ""}Bowline`;
  document.body.classList.toggle("is-offline", !roster.isReachable);
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (event.key === "Escape") setDrawer(false);
  if (document.querySelector("dialog[open]")) return;
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement;
  if (event.key === "/" && !isTyping) {
    event.preventDefault();
    focusPrompt();
  } else if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    const filter = document.getElementById("filter");
    if (filter && getComputedStyle(filter).visibility === "hidden") setDrawer(true);
    filter?.focus();
  }
}

function showConsole() {
  fill(document.body, button("skip", focusPrompt, "Skip to the message box"), sidebar(), main);
  addEventListener("hashchange", route);
  addEventListener("keydown", shortcut);
  roster.addEventListener("change", showTitle);
  roster.keepCurrent();
  route();
}

async function start() {
  applyTheme();
  followOtherTabs();
  const [, code] = /^#code=(\w+)$/.exec(location.hash) ?? [];
  let problem = signOutReason();
  if (code) {
    history.replaceState(null, "", location.pathname);
    await signIn(code).catch((error) => (problem = messageOf(error)));
  }
  // A link that is pasted into this very tab changes only the fragment.
  addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
  if (isSignedIn()) showConsole();
  else fill(document.body, signInPage(problem, showConsole));
}

start();
