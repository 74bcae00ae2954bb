// The Deliverables panel: how each file and check stands, with its verdicts and the corrections that led there.

import { catchUp, sessionPath } from "./api.js";
import { coalesced, empty, h, refill } from "./dom.js";
import { badge, bytes, clock, count, label } from "./format.js";
import { icon } from "./icons.js";
import { download, showPreview } from "./preview.js";
import { dismiss, isOpen, retrier } from "./standing.js";
import { issueRow, verdictRow } from "./verdicts.js";

/** The most files, and the most corrections of one file, that are shown. The newest are kept. */
const [MAX_FILES, MAX_CORRECTIONS] = [200, 10];

/** @typedef {{ reports: Artifact[], corrections: { at?: string, issues: Issue[] }[], isPending: boolean }} Deliverable */

/** @param {string} kind @param {string} name @param {string} subject @param {() => unknown} onclick @param {Child} shape */
const action = (kind, name, subject, onclick, shape = null) =>
  h(
    "button",
    {
      type: "button",
      class: `grow ${kind}`,
      "data-key": `${name} ${subject}`,
      "aria-label": `${name} ${subject}`,
      onclick,
    },
    shape,
    name,
  );

export class DeliverablesPanel {
  element = h("div", "stack deliverables");
  tally = h("span", "count");
  /** @type {SessionEvent[]} */
  #events = [];
  #shown = "";
  #session;

  /** @param {() => Session} session Gives the session's current state. */
  constructor(session) {
    this.#session = session;
  }

  refresh = coalesced(async () => {
    await catchUp(this.#events, `${sessionPath(this.#session().id)}/verdicts`, "events");
    const { id, items, state, parent, batch } = this.#session();
    const shown = JSON.stringify([this.#events.length, items, state]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    const { files, checks } = history(this.#events);
    const judged = items.map((item) => {
      const file = files.get(item.name);
      return item.kind === "file" && file
        ? this.#card(item.name, file, item)
        : this.#checkCard(item, checks.get(item.name));
    });
    // These have no last verdict: their turn is running, or they are optional and were not written.
    const others = [...files]
      .filter(([path]) => !items.some(({ name }) => name === path))
      .slice(-MAX_FILES)
      .reverse();
    const rest = others.filter(([, file]) => file.isPending).map(([path, file]) => this.#card(path, file));
    const canRetry = state === "idle" && !parent && !batch && items.some((item) => item.state === "failed");
    const retry =
      canRetry &&
      h("div", "row", action("primary retry", "Try again", "with the same contracts", retrier(id), icon("redo")));
    const fileCount = items.filter(({ kind }) => kind === "file").length + rest.length;
    this.tally.textContent = fileCount ? String(fileCount) : "";
    const advice =
      "Name files beside “Deliver” when you send a task. The turn completes only if they pass their checks.";
    refill(this.element, retry, judged.length + rest.length ? [rest, judged] : empty("No deliverables yet", advice));
  });

  /** @param {Item | undefined} item */
  #dismissal(item) {
    return item && isOpen(item) && action("dismiss", "Dismiss", item.name, () => dismiss(this.#session().id, item));
  }

  /**
   * The card of a check, or of a turn that failed for another reason.
   * @param {Item} item
   * @param {Check | undefined} check
   */
  #checkCard(item, check) {
    const title = item.kind === "turn" ? label(item.name) : h("code", "", item.name);
    const state = item.kind === "turn" && isOpen(item) ? item.outcome : item.state;
    return h(
      "article",
      "card check",
      h("div", "row top", h("h2", "grow", title), badge(state)),
      check?.issues.length ? check.issues.map(issueRow) : item.reason && h("p", "issue", item.reason),
      isOpen(item) && h("div", "row", this.#dismissal(item)),
    );
  }

  /** @param {string} path @param {Deliverable} file @param {Item} [item] */
  #card(path, { reports, corrections, isPending }, item) {
    const { id } = this.#session();
    const worst = reports.find(({ status }) => status !== "passed") ?? reports.at(0);
    const size = worst?.size ?? null;
    const notes = [
      size !== null && bytes(size),
      worst?.required === false && "optional",
      corrections.length > 0 && count(corrections.length, "correction"),
    ];
    const title = h("div", "grow", h("h2", "", path), h("p", "muted", notes.filter(Boolean).join(" · ")));
    const verdicts = reports.flatMap((report) => report.verdicts);
    const issues = verdicts.flatMap((verdict) => verdict.issues);
    const isOutdated = item?.state === "changed" || item?.state === "deleted";
    const state = isPending || !item ? (worst?.status ?? "expected") : item.state;
    const uses = size !== null &&
      item?.state !== "deleted" && [
        action("eye", "Preview", path, () => showPreview(id, path, { issues, turn: item?.turn }), icon("eye")),
        action("download", "Download", path, () => download(id, path), icon("download")),
      ];
    const sentBack = corrections
      .slice(-MAX_CORRECTIONS)
      .map(({ at, issues }) => h("li", "", h("span", "warn", `Sent back at ${clock(at)}`), issues.map(issueRow)));
    return h(
      "article",
      "card deliverable",
      h("div", "row top wrap", h("span", "file-icon", icon("file")), title, badge(state)),
      !isOutdated && verdicts.map((verdict) => verdictRow(verdict.validator, verdict)),
      sentBack.length > 0 && h("ol", "corrections", sentBack),
      (uses || (item && isOpen(item))) && h("div", "row", uses, this.#dismissal(item)),
    );
  }
}

/**
 * Collects each file's verdicts from its last turn, with the most recently judged file last, and each check's.
 * @param {SessionEvent[]} events
 */
function history(events) {
  /** @type {Map<string, Deliverable>} */
  const files = new Map();
  /** @type {Map<string, Check>} */
  const checks = new Map();
  for (const event of events) {
    if (event.type === "contracts_added") {
      for (const { path } of event.contracts.toReversed()) {
        files.delete(path);
        files.set(path, { reports: [], corrections: [], isPending: true });
      }
    } else if (event.type === "correction" || event.type === "turn_finished") {
      for (const check of event.checks) checks.set(check.name, check);
      if (event.type === "turn_finished") files.forEach((file) => (file.isPending = false));
      for (const path of new Set(event.artifacts.map((artifact) => artifact.path))) {
        const reports = event.artifacts.filter((artifact) => artifact.path === path);
        const faulty = reports.filter(({ status, required }) => required && status !== "passed");
        const corrections = files.get(path)?.corrections ?? [];
        if (event.type === "correction" && faulty.length) {
          corrections.push({
            at: event.at,
            issues: faulty.flatMap(({ verdicts }) => verdicts).flatMap(({ issues }) => issues),
          });
        }
        files.set(path, { reports, corrections, isPending: event.type === "correction" });
      }
    }
  }
  return { files, checks };
}
