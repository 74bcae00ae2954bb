// A tool call: one line, which unfolds to its input and its result.

import { compare, diffView, linesOf, stat } from "./diff.js";
import { fill, folded, h, longText } from "./dom.js";
import { duration, firstLine, label, mark } from "./format.js";
import { hrefOf } from "./roster.js";

/** The first of these arguments that a call has is shown as its subject. */
const SUBJECTS = [
  "command",
  "pattern",
  "file_path",
  "url",
  "description",
  "query",
  "skill",
  "question",
  "objective",
  "action",
];

/** @param {string} text @returns {Record<string, unknown> | null} */
function parsed(text) {
  try {
    const value = JSON.parse(text);
    return typeof value === "object" ? value : null;
  } catch {
    return null;
  }
}

/**
 * The change that a call asks for. Only its result says what the file really lost.
 * @param {string} tool
 * @param {Record<string, unknown>} input
 */
function proposal(tool, { content, old_string: before, new_string: after }) {
  if (tool === "Write" && typeof content === "string") return compare("", content);
  return tool === "Edit" && typeof before === "string" && typeof after === "string" ? compare(before, after) : null;
}

/** @param {CallResult} result */
const subagentOf = ({ tool, text }) =>
  tool === "Agent" ? /(?:"agentId":"|^Subagent )([\w-]+)/.exec(text)?.[1] : undefined;

export class CallView {
  #status = h("span", "", mark("waiting"));
  #time = h("span", "muted");
  #stat = h("span");
  #input = h("div", "stack");
  #output = h("div", "stack");
  /** @type {CallResult | undefined} */
  #result;

  /** @param {Call} call @param {string} workspace */
  constructor(call, workspace) {
    const input = parsed(call.arguments);
    const subject = SUBJECTS.map((name) => input?.[name]).find((value) => typeof value === "string") ?? "";
    const title = h(
      "code",
      "clip",
      firstLine(subject.startsWith(`${workspace}/`) ? subject.slice(workspace.length + 1) : subject),
    );
    const summary = [this.#status, h("b", "", call.tool), title, this.#stat, this.#time];
    this.element = folded("call", summary, () => {
      queueMicrotask(() => this.#showResult());
      const change = input && proposal(call.tool, input);
      const text =
        call.tool === "Bash" && subject ? `$ ${subject}` : input ? JSON.stringify(input, null, 2) : call.arguments;
      return [fill(this.#input, change ? diffView(change) : longText(text)), this.#output];
    });
  }

  start() {
    fill(this.#status, mark("running"));
  }

  /** @param {CallResult} result */
  finish(result) {
    this.#result = result;
    const status = result.partlyRan ? "partly_ran" : result.status;
    fill(this.#status, mark(status));
    fill(this.#time, status === "succeeded" ? duration(result.durationMs) : label(status));
    fill(this.#stat, result.edit && stat(result.edit));
    this.#showResult();
  }

  #showResult() {
    if (!this.#result || !this.element.contains(this.#output)) return;
    const { text, edit } = this.#result;
    const subagent = subagentOf(this.#result);
    if (edit) fill(this.#input, diffView(linesOf(edit.diff)));
    fill(
      this.#output,
      subagent && h("a", { href: hrefOf(subagent) }, "Open the subagent"),
      text ? longText(text) : h("p", "muted", "No output"),
    );
  }
}
