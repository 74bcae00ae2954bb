// Previews and downloads of a workspace's files. Nothing in a file is ever run.

import { filePath, get, request, sessionPath } from "./api.js";
import { showDialog } from "./dialog.js";
import { awaited, button, empty, fill, h, longText, messageOf } from "./dom.js";
import { findingView, placeOf } from "./findings.js";
import { baseName } from "./format.js";
import { icon } from "./icons.js";
import { markdown } from "./markdown.js";
import { dismiss } from "./standing.js";
import { tabs } from "./tabs.js";

/** How long a download's URL stays valid, so that the browser has time to start saving it. */
const HANDOVER_MS = 60_000;
/** JSON that is nested deeper is indented no further. */
const MAX_INDENT = 20;

/** @param {string} id @param {string} path */
const contentOf = async (id, path) => (await request(filePath(id, "artifacts", path))).blob();

/** @param {string} id The session's id. @param {string} path */
export async function download(id, path) {
  const href = URL.createObjectURL(await contentOf(id, path));
  h("a", { href, download: baseName(path) }).click();
  setTimeout(() => URL.revokeObjectURL(href), HANDOVER_MS);
}

/** @typedef {{ place: import("./findings.js").Place, view: HTMLElement }} Finding */

/**
 * @param {string} id The session's id.
 * @param {string} path
 * @param {{ issues: Issue[], turn?: string }} verdict What the turn that judged the file found.
 */
export function showPreview(id, path, { issues, turn }) {
  const save = button("", () => download(id, path), icon("download"), "Download");
  const body = h("div", "stack");
  /** @returns {Promise<Child>} */
  const load = async () => {
    /** @type {[Preview, Session]} */
    const [preview, { items, unacceptableCodes }] = await Promise.all([
      get(filePath(id, "previews", path)),
      get(`${sessionPath(id)}/standing`),
    ]);
    const item = items.find((it) => it.kind === "file" && it.name === path && it.turn === turn);
    const isCurrent = item && item.state !== "changed" && !!item.sha256;
    const findings = (isCurrent ? issues : []).map((issue) => {
      const isOpen = item?.state === "failed" && item.codes.includes(issue.code);
      const accept =
        isOpen && !unacceptableCodes.includes(issue.code) ? () => dismiss(id, item, issue.code).then(draw) : undefined;
      const shown =
        issue.severity === "error" && !isOpen
          ? { ...issue, severity: "accepted", message: `Accepted: ${issue.message}` }
          : issue;
      return {
        place: placeOf(issue, preview.kind === "tables" ? preview.tables.map(({ name }) => name) : []),
        view: findingView(shown, accept),
      };
    });
    const content = await view(id, path, preview, findings);
    const outdated =
      turn && !isCurrent && h("p", "warn", "The file has changed, or was judged again, since that turn.");
    return [outdated, findings.filter(({ view }) => !view.parentNode).map(({ view }) => view), content];
  };
  /** @returns {HTMLElement} */
  const draw = () => fill(body, awaited(load));
  showDialog("large preview", path, save, draw());
}

/**
 * Each finding whose place is in the preview is put there.
 * @param {string} id
 * @param {string} path
 * @param {Preview} preview
 * @param {Finding[]} findings
 * @returns {Promise<Child>}
 */
async function view(id, path, preview, findings) {
  switch (preview.kind) {
    case "text":
      return [withFindings(preview.text, findings) ?? formatted(path, preview.text), cutNote(preview.cut)];
    case "tables": {
      const grids = preview.tables.map((table) => [grid(table, findings), cutNote(table.cut)]);
      const pages = preview.tables.map(({ name }, index) => ({ title: name, content: () => grids[index] }));
      const first = preview.tables.findIndex(({ name }) => findings.some(({ place }) => place.sheet === name));
      return pages.length > 1 ? tabs("Sheets", pages, Math.max(first, 0)) : grids[0];
    }
    case "image":
      return h("img", {
        alt: path,
        src: await dataUrl(new Blob([await contentOf(id, path)], { type: preview.mediaType })),
      });
    default:
      return empty("No preview", `${messageOf(preview.reason)}.`);
  }
}

/** @param {boolean} isCut */
const cutNote = (isCut) => isCut && h("p", "muted", "This is only a part. Download the file for the rest.");

/** @param {string} path @param {string} text */
const formatted = (path, text) =>
  /\.(md|markdown)$/i.test(path) ? markdown(text) : longText(/\.json$/i.test(path) ? indented(text) : text);

/**
 * The text with each finding below its line, or `null` if none has a line.
 * @param {string} text
 * @param {Finding[]} findings
 */
function withFindings(text, findings) {
  const lines = text.split("\n");
  const lineOf = (/** @type {Finding} */ { place: { row, quote } }) =>
    row ? row - 1 : lines.findIndex((line) => quote && line.includes(quote));
  const marked = [...new Set(findings.map(lineOf))].filter((index) => index in lines).sort((a, b) => a - b);
  if (!marked.length) return null;
  const between = (/** @type {number} */ position) => {
    const part = lines.slice((marked[position - 1] ?? -1) + 1, marked[position]);
    return part.length > 0 && h("div", "", `${part.join("\n")}\n`);
  };
  const parts = marked.map((index, position) => [
    between(position),
    h("div", "at-fault", lines[index] || " "),
    findings.filter((finding) => lineOf(finding) === index).map(({ view }) => view),
  ]);
  return h("div", { class: "output", tabindex: 0 }, parts, between(marked.length));
}

/** @param {Table} table @param {Finding[]} findings */
function grid({ name, rows, numbers, header }, findings) {
  if (!rows.length) return empty("No rows", "This table is empty.");
  const body = rows.slice(header + 1);
  const width = Math.max(...rows.map((row) => row.length));
  const columns = Array.from({ length: width }, (_, column) => column);
  const sides = columns.map((column) => (body.every((row) => /^[-+\d.,%\s]*$/.test(row[column] ?? "")) ? "right" : ""));
  const line = (/** @type {string[]} */ row, /** @type {number} */ index) => {
    const here = findings.filter(({ place }) => place.row === numbers[index] && (place.sheet ?? name) === name);
    const isAtFault = (/** @type {number} */ column) => here.some(({ place }) => (place.column ?? column) === column);
    const tag = index === header ? "th" : "td";
    const cells = sides.map((side, column) =>
      h(row[column] ? tag : "td", `${side} ${isAtFault(column) ? "at-fault" : ""}`, row[column]),
    );
    return [
      h("tr", index < header ? "title" : "", cells),
      here.map(({ view }) => h("tr", "", h("td", { colspan: width }, view))),
    ];
  };
  return h("div", { class: "grid", tabindex: 0 }, h("table", "", h("tbody", "", rows.map(line))));
}

/**
 * Lays JSON out without rewriting any value, since parsing would round long numbers.
 * @param {string} text
 */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[[\]{},:]|\s+/g, (token) => {
    depth += Number(token === "[" || token === "{") - Number(token === "]" || token === "}");
    if (["[", "{", ","].includes(token)) return token + newLine();
    if (["]", "}"].includes(token)) return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}

/**
 * A `data:` URL for a blob. Unlike a `blob:` URL it has no origin, so an SVG in its own tab cannot read the pass.
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
