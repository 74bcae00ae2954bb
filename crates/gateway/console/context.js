// The Context panel: the size and cost of each request, and a way to open any one of them.

import { catchUp, sessionPath } from "./api.js";
import { Chart } from "./chart.js";
import { button, coalesced, empty, fill, h } from "./dom.js";
import { bytes, compact, count, dollars } from "./format.js";
import { icon, iconButton } from "./icons.js";
import { showRequest } from "./request.js";

/**
 * A request's cost with and without projection. One is the real cost, and the other differs by the estimated saving.
 * @param {RequestFigures} request
 */
function costs({ costUsd, savedUsd, shadow }) {
  const [paid, saved] = [costUsd ?? 0, savedUsd ?? 0];
  return shadow
    ? { plain: paid, projected: Math.max(0, paid - saved) }
    : { plain: Math.max(0, paid + saved), projected: paid };
}

/** @param {RequestFigures} request */
const bills = ({ directBill, projectedBill }) => ({ plain: directBill, projected: projectedBill });

/** @param {RequestFigures} request */
const sizes = ({ canonicalBytes, projectedBytes }) => ({ plain: canonicalBytes, projected: projectedBytes });

/** A smaller difference between two sums comes from rounding. */
const MIN_DOLLARS = 1e-9;

/** @param {RequestFigures[]} requests @param {"directBill" | "projectedBill" | "costUsd"} figure */
const sum = (requests, figure) => requests.reduce((total, request) => total + (request[figure] ?? 0), 0);

/** @param {string} name @param {string} value */
const tile = (name, value) => h("div", "tile", h("b", "", value), h("span", "muted", name));

export class ContextPanel {
  element = h("div", "stack context");
  /** @type {RequestFigures[]} */
  #requests = [];
  /**
   * The request that is picked. With `null`, it is always the newest.
   * @type {number | null}
   */
  #picked = null;
  #charts = [0, 1].map(
    () =>
      new Chart(
        (index) => this.#pick(index),
        () => this.#open(),
      ),
  );
  #tiles = h("div", "tiles");
  #legend = h("div", "row wrap legend");
  #caption = h("div", "grow");
  #session;

  /** @param {() => Session} session Gives the session's current state. */
  constructor(session) {
    this.#session = session;
  }

  refresh = coalesced(async () => {
    await catchUp(this.#requests, `${sessionPath(this.#session().id)}/requests`, "requests");
    if (this.#requests.length) this.#draw();
    else
      fill(
        this.element,
        empty("No requests yet", "The size and cost of each request to the model will be drawn here."),
      );
  });

  get #index() {
    return this.#picked ?? this.#requests.length - 1;
  }

  #draw() {
    const requests = this.#requests;
    const isPriced = requests.every(({ costUsd }) => costUsd !== null);
    const points = (/** @type {typeof sizes} */ measure) =>
      requests.map(
        (it) =>
          /** @type {import("./chart.js").Point} */ ({
            ...measure(it),
            event: it.summarised ? "summary" : it.folded ? "fold" : null,
          }),
      );
    const [spent, money] = isPriced ? [points(costs), dollars] : [points(bills), compact];
    this.#charts[0].draw("Context size", points(sizes), bytes);
    this.#charts[1].draw(isPriced ? "Cost per request" : "Input bill, in tokens", spent, money);

    // The saving is worked out as in a turn's outcome, so that the two agree.
    const [direct, projected] = [sum(requests, "directBill"), sum(requests, "projectedBill")];
    const saving = Math.max(0, Math.floor((100 * (direct - projected)) / direct)) || 0;
    const total = isPriced ? this.#session().costUsd : null;
    const others = (total ?? 0) - sum(requests, "costUsd");
    fill(
      this.#tiles,
      total === null ? tile("Input bill", `${compact(projected)} tokens`) : tile("Session’s cost", dollars(total)),
      others > MIN_DOLLARS && tile("Of it, subagents, summaries and failed sends", dollars(others)),
      tile(`Of the input bill, projection ${requests.at(-1)?.shadow ? "would save" : "saved"}`, `${saving}%`),
    );
    const key = (/** @type {string} */ kind, /** @type {string} */ name) => h("span", `key ${kind}`, name);
    const folds = requests.filter(({ folded }) => folded).length;
    const hasSummary = requests.some(({ summarised }) => summarised);
    fill(
      this.#legend,
      key("projected", "With projection"),
      key("plain", "Without"),
      key("fold", count(folds, "fold")),
      hasSummary && key("summary", "Summary"),
    );
    if (!this.element.contains(this.#tiles)) {
      const steps = [
        iconButton("left", "Previous request", () => this.#pick(this.#index - 1)),
        iconButton("right", "Next request", () => this.#pick(this.#index + 1)),
      ];
      const picked = h(
        "div",
        "card picked",
        h("div", "row", this.#caption, steps),
        button("", () => this.#open(), icon("eye"), "What the model saw"),
      );
      fill(
        this.element,
        this.#tiles,
        this.#charts.map((chart) => chart.element),
        this.#legend,
        picked,
      );
    }
    this.#pick(this.#index);
  }

  /** @param {number} index */
  #pick(index) {
    this.#picked = index >= this.#requests.length - 1 ? null : Math.max(0, index);
    for (const chart of this.#charts) chart.select(this.#index);
    const { receipts, hiddenRounds, folded, summarised } = this.#requests[this.#index];
    const notes = [
      count(receipts, "receipt"),
      hiddenRounds > 0 && count(hiddenRounds, "hidden round"),
      folded && "folded",
      summarised && "summarised",
    ];
    const place = `Request ${(this.#index + 1).toLocaleString()} of ${this.#requests.length.toLocaleString()}`;
    fill(this.#caption, h("b", "", place), h("p", "muted", notes.filter(Boolean).join(" · ")));
  }

  #open() {
    showRequest(this.#session().id, this.#requests[this.#index].seq);
  }
}
