// The blocks of a conversation, one for each stored event. A call's result goes into its call's block.

import { CallView } from "./calls.js";
import { h, longText } from "./dom.js";
import { clock, label } from "./format.js";
import { icon, iconButton } from "./icons.js";
import { markdown } from "./markdown.js";
import { outcomeBlock } from "./outcome.js";
import { showRequest } from "./request.js";
import { shortfalls } from "./verdicts.js";

/**
 * The ids of the turns whose prompt no model was given.
 * @type {Set<string>}
 */
const unsent = new Set();

/**
 * @param {Session} session
 * @param {SessionEvent} event
 * @param {Map<string, CallView>} calls The calls that have no result yet. This function updates the map.
 */
export function blockOf(session, event, calls) {
  switch (event.type) {
    case "turn_started":
      if (event.origin !== "user") return internal(event.source, event.prompt, event.at);
      if (event.dropped && !session.batch) unsent.add(event.turn);
      return person(event.prompt, event.at, unsent.has(event.turn));
    case "interjected":
      return person(event.prompt, event.at);
    case "attempt_failed":
      return note("redo", `Attempt ${event.number}: ${label(event.outcome)}. Starting afresh`);
    case "woken":
      return internal(event.source, event.text, event.at);
    case "turn_resumed":
      return h(
        "div",
        "stack",
        note("redo", "The interrupted turn goes on"),
        event.prompt && person(event.prompt, event.at),
      );
    case "contracts_added": {
      const names = [...event.contracts.map(({ path }) => path), ...event.checks];
      return names.length ? note("shield", ["Held to ", names.map((name) => [h("code", "", name), " "])]) : null;
    }
    case "reply": {
      const views = event.calls.map((call) => {
        const view = new CallView(call, session.workspace);
        calls.set(call.id, view);
        return view.element;
      });
      const inspect = iconButton("eye", "What the model saw", () => showRequest(session.id, event.seq ?? 0), "inspect");
      return h("div", `reply ${event.text ? "" : "wordless"}`, event.text && markdown(event.text), views, inspect);
    }
    case "tool_finished":
      calls.get(event.callId)?.finish(event);
      calls.delete(event.callId);
      return null;
    case "correction":
      return h("div", "correction", h("header", "", icon("redo"), "Sent back for correction"), shortfalls(event));
    case "notice":
      return note("info", event.text);
    case "turn_finished":
      if (unsent.has(event.turn) && event.outcome === "aborted") return note("cross", "Taken back");
      return outcomeBlock(session, event);
    default:
      return null;
  }
}

/** @param {string} text @param {string | undefined} at */
const person = (text, at, isDropped = false) =>
  h(
    "div",
    isDropped ? "prompt dropped" : "prompt",
    h("div", "bubble", longText(text, "plain")),
    h("time", "muted", isDropped && "Not sent to the model · ", clock(at)),
  );

/** @param {string | null} source @param {string} text @param {string | undefined} at */
function internal(source, text, at) {
  const title = h(
    "header",
    "",
    icon("bolt"),
    source === "parent" ? "From the parent session" : `Woken by ${source ?? "the runtime"}`,
    h("span", "muted", "not a person"),
    h("time", "muted", clock(at)),
  );
  return h("div", "internal", title, longText(text, "plain"));
}

/** @param {import("./icons.js").IconName} shape @param {Child} content */
const note = (shape, content) => h("div", "note", icon(shape), h("span", "", content));
