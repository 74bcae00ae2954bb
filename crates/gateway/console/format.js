// Formats numbers, times and states for people.

import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @param {number} amount @param {string} noun */
export const count = (amount, noun) => `${amount.toLocaleString()} ${noun}${amount === 1 ? "" : "s"}`;

/** @param {number} amount */
const rounded = (amount) => amount.toLocaleString(undefined, { maximumFractionDigits: amount < 10 ? 1 : 0 });

/** @param {number} size */
export const bytes = (size) =>
  size < 1000 ? `${rounded(size)} B` : size < 1e6 ? `${rounded(size / 1e3)} kB` : `${rounded(size / 1e6)} MB`;

/** @param {number} amount */
export const compact = (amount) => amount.toLocaleString(undefined, { notation: "compact" });

/** @param {number} usd */
export const dollars = (usd) =>
  `$${usd >= 0.1 || usd === 0 ? usd.toFixed(2) : usd.toLocaleString("en", { maximumSignificantDigits: 2 })}`;

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  const seconds = Math.round(ms / 1000);
  return seconds < 60 ? `${rounded(ms / 1000)} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric" });
}

/**
 * The time of day, with the date unless it is today.
 * @param {string | undefined} time
 */
export function clock(time) {
  const moment = time ? new Date(time) : new Date();
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
}

/** @param {string} text */
export const firstLine = (text) => text.trimStart().slice(0, 200).split("\n", 1)[0];

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1) || path;

/** @type {Record<string, [tone: string, label?: string]>} */
const STATES = {
  aborted: ["plain"],
  artifacts_failed: ["bad", "Deliverables failed"],
  awaiting_approval: ["warn", "Needs approval"],
  blocked: ["bad"],
  changed: ["warn", "Changed since it passed"],
  completed: ["good"],
  deleted: ["bad", "Deleted since it passed"],
  denied: ["bad"],
  dismissed: ["plain"],
  error: ["bad"],
  failed: ["bad"],
  gave_up: ["bad", "Gave up"],
  held: ["busy", "In another process"],
  idle: ["plain"],
  interrupted: ["warn"],
  limit_reached: ["warn"],
  partly_ran: ["warn", "Ran, then met the sandbox"],
  passed: ["good"],
  running: ["busy"],
  succeeded: ["good"],
};

/**
 * A state, outcome or status of the API, in words.
 * @param {string} state
 */
export const label = (state) =>
  STATES[state]?.[1] ?? state.charAt(0).toUpperCase() + state.slice(1).replaceAll("_", " ");

/**
 * The states that have this text in their words.
 * @param {string} text
 */
export const statesLabelled = (text) =>
  Object.keys(STATES).filter((state) => label(state).toLowerCase().includes(text.toLowerCase()));

/** @param {string} state */
export const tone = (state) => STATES[state]?.[0] ?? "plain";

/** @param {string} state */
export const badge = (state) => h("span", `badge ${tone(state)}`, label(state));

/**
 * A tick, a cross, a dash or a spinner.
 * @param {string} state
 */
export function mark(state) {
  const shape = { good: icon("check"), bad: icon("cross"), busy: h("span", "spinner") }[tone(state)] ?? icon("dash");
  return h(
    "span",
    { class: `mark ${tone(state)}`, role: "img", "aria-label": label(state), title: label(state) },
    shape,
  );
}
