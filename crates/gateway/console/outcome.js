// The block that ends a turn: its outcome, its files, its attempts side by side, and a way to its changes.

import { showChanges } from "./changes.js";
import { button, h } from "./dom.js";
import { badge, count, dollars, duration, mark } from "./format.js";
import { icon } from "./icons.js";
import { showPreview } from "./preview.js";
import { shortfalls } from "./verdicts.js";

/** @param {Attempt} attempt */
function attemptCard(attempt) {
  const { number, model, outcome, reason, steps, costUsd } = attempt;
  const figures = [model, count(steps, "step"), costUsd !== null && dollars(costUsd)];
  const found = shortfalls(attempt);
  return h(
    "div",
    "card attempt",
    h("div", "row wrap", h("b", "grow", `Attempt ${number}`), badge(outcome)),
    h("p", "muted", figures.filter(Boolean).join(" · ")),
    found.length ? found : reason && h("p", "reason", reason),
  );
}

/** @param {Session} session @param {TurnReport} report */
export function outcomeBlock(session, report) {
  const saving = report.estimatedSaving;
  const figures = [
    count(report.steps, "step"),
    report.corrections > 0 && count(report.corrections, "correction"),
    duration(report.durationMs),
    report.costUsd !== null && dollars(report.costUsd),
    saving && `projection ${saving.shadow ? "would save" : "saved"} about ${saving.percent}% of the input bill`,
  ];
  const files = report.artifacts.filter(({ size }) => size !== null);
  const chips = files.map(({ path, status, verdicts }) => {
    const issues = verdicts.flatMap((verdict) => verdict.issues);
    const preview = () => showPreview(session.id, path, { issues, turn: report.turn });
    return button("chip", preview, mark(status), h("span", "clip", path));
  });
  // A subagent's changes belong to its parent's turn.
  const changes =
    report.changes.length > 0 &&
    !session.parent &&
    button(
      "show-changes",
      () => showChanges(session.id, report.turn),
      icon("file"),
      count(report.changes.length, "change"),
    );
  return h(
    "div",
    "outcome",
    chips.length > 0 && h("div", "row wrap", chips),
    h("div", "row wrap", badge(report.outcome), h("span", "muted grow", figures.filter(Boolean).join(" · ")), changes),
    report.reason && h("p", "reason", report.reason),
    report.remarks?.map((remark) => h("p", "issue", remark)),
    (report.attempts?.length ?? 0) > 1
      ? h("div", "attempts", report.attempts?.map(attemptCard))
      : report.outcome !== "completed" && shortfalls(report),
  );
}
