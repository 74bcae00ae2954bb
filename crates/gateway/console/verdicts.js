// What validators and checks found.

import { h } from "./dom.js";
import { mark } from "./format.js";

/** @param {string} name @param {{ status: string, issues: Issue[] }} verdict */
export const verdictRow = (name, { status, issues }) =>
  h("div", "verdict", mark(status), h("div", "", h("code", "", name), issues.map(issueRow)));

/** @param {Issue} issue */
export const issueRow = ({ code, severity, message }) =>
  h("p", { class: "issue", title: code }, severity !== "error" && h("span", "warn", "Warning: "), message);

/**
 * Each file and check that did not pass, with all its issues.
 * @param {Judgement} judgement
 */
export function shortfalls({ artifacts, checks }) {
  const files = artifacts.map(({ path, status, verdicts }) => ({
    name: path,
    status,
    issues: verdicts.flatMap((it) => it.issues),
  }));
  return [...files, ...checks]
    .filter(({ status }) => ["failed", "error"].includes(status))
    .map((it) => verdictRow(it.name, it));
}
