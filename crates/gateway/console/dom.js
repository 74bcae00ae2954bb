// Building elements. No string is ever parsed as markup.

/** Text beyond this many characters is shown on request. */
const TEXT_STEP = 20_000;
const TOAST_MS = 7000;

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @param {Child} child @returns {(Node | string)[]} */
const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of flatten(children)) element.append(child);
  return element;
}

/** @template {Element} E @param {E} element @param {Attributes | string} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes || null } : attributes,
  )) {
    if (typeof value === "function") element.addEventListener(name.slice(2), attempt(value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, children);
}

/**
 * Makes an element. A string in place of the attributes is its class, and `on…` functions are listeners.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = "", ...children) => build(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes | string} attributes @param {Child[]} children */
export const svg = (tag, attributes = "", ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} kind @param {() => unknown} onclick @param {Child[]} children */
export const button = (kind, onclick, ...children) => h("button", { type: "button", class: kind, onclick }, children);

/**
 * Replaces the children and keeps the focus on the control with the same `data-key`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  fill(element, children);
  const same = focused ? element.querySelector(`[data-key="${CSS.escape(focused)}"]`) : null;
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}

/**
 * A disclosure whose content is made when it is first opened.
 * @param {string} kind
 * @param {Child} summary
 * @param {() => Child} content
 */
export function folded(kind, summary, content) {
  const details = h("details", kind, h("summary", "", summary));
  details.addEventListener("toggle", () => details.append(h("div", "unfolded", content())), { once: true });
  return details;
}

/**
 * Text of any length, of which only the start is laid out at first.
 * @param {string} text
 * @param {string} kind
 */
export function longText(text, kind = "output") {
  const block = h("pre", { class: kind, tabindex: kind === "output" && 0 }, text.slice(0, TEXT_STEP));
  if (text.length <= TEXT_STEP) return block;
  const showAll = () => {
    fill(block, text);
    more.remove();
  };
  const more = button("link", showAll, `Show all ${text.length.toLocaleString()} characters`);
  return [block, more];
}

/**
 * A placeholder that is replaced by the result of `load`, or by its error.
 * @param {() => Promise<Child>} load
 */
export function awaited(load) {
  const place = h("div", "stack", h("p", "muted", "Loading…"));
  load().then(
    (content) => fill(place, content),
    (error) => fill(place, h("p", { class: "problem", role: "alert" }, messageOf(error))),
  );
  return place;
}

/** @param {string} title @param {string} text */
export const empty = (title, text) => h("div", "empty", h("strong", "", title), h("p", "", text));

/**
 * A list of names and values, without the empty ones.
 * @param {[string, Child][]} pairs
 */
export const properties = (pairs) =>
  h(
    "dl",
    "properties",
    pairs.map(([name, value]) => value && [h("dt", "", name), h("dd", "", value)]),
  );

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} text */
export function toast(text) {
  document.querySelector(".toast")?.remove();
  const note = h("div", { class: "toast", role: "alert" }, text);
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/**
 * Wraps an action so that any failure is shown to the person.
 * @param {(event?: any) => unknown} action
 */
export const attempt =
  (action) =>
  async (/** @type {unknown} */ event = undefined) => {
    try {
      await action(event);
    } catch (error) {
      toast(messageOf(error));
    }
  };

/**
 * Wraps a function so that it runs once at a time. All calls that arrive during a run lead to one further run.
 * @param {() => Promise<unknown>} work
 */
export function coalesced(work) {
  let [isRunning, isWanted, finished] = [false, false, Promise.resolve()];
  const repeat = async () => {
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
  return () => {
    isWanted = true;
    if (!isRunning) finished = repeat();
    return finished;
  };
}
