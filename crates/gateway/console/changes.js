// What a turn changed: text by line, workbooks by cell and documents by paragraph. It can be undone from here.

import { get, post, sessionPath } from "./api.js";
import { showDialog } from "./dialog.js";
import { diffStat, diffView, linesOf } from "./diff.js";
import { awaited, button, empty, fill, folded, h } from "./dom.js";
import { count, label } from "./format.js";
import { roster } from "./roster.js";

/** How many files start unfolded. */
const OPEN_FILES = 10;

/** @param {FileChange & { diff: string }} change @param {number} index */
function fileView({ path, kind, diff }, index) {
  const lines = linesOf(diff);
  const summary = [h("b", "", label(kind)), h("code", "clip", path), diffStat(lines)];
  const view = folded("call", summary, () => (lines.length ? diffView(lines) : h("p", "muted", "No line differs")));
  view.open = index < OPEN_FILES;
  return view;
}

/** @param {Restored} restored @param {string} verb */
const restoredView = ({ changes, conflicts, unrecorded }, verb) => [
  h("p", "", `${verb} ${count(changes.length, "change")}.`),
  conflicts.map((path) => h("p", "warn", `${path} was changed after the turn, so it is left alone.`)),
  unrecorded.map((path) => h("p", "warn", `${path} was never recorded, so it cannot be brought back.`)),
];

/** @param {string} id The session's id. @param {string} turn */
export function showChanges(id, turn) {
  const path = `${sessionPath(id)}/turns/${encodeURIComponent(turn)}`;
  const result = h("div", { class: "stack", role: "status" });
  let isUndone = false;
  const toggle = button("undo", async () => {
    const restored = await (await post(`${path}/${isUndone ? "redo" : "undo"}`, {})).json();
    fill(result, restoredView(restored, isUndone ? "Brought back" : "Undid"));
    setUndone(!isUndone);
    await roster.refresh();
  });
  const setUndone = (/** @type {boolean} */ undone) => {
    isUndone = undone;
    toggle.hidden = false;
    fill(toggle, undone ? "Redo" : "Undo");
  };
  toggle.hidden = true;
  const files = awaited(async () => {
    const { changes, undone } = await get(`${path}/changes`);
    setUndone(undone);
    if (undone) fill(result, h("p", "", "These changes have been undone."));
    return changes.length ? changes.map(fileView) : empty("No changes", "This turn left every file as it was.");
  });
  showDialog("large changes", "Changes", toggle, [result, files]);
}
