// Changes to a file, line by line.

import { button, h } from "./dom.js";

/** Beyond this many pairs of changed lines, all old ones are shown and then all new ones. */
const MAX_PAIRS = 1_000_000;
/** How many lines are shown at first. The rest are shown on request. */
const FIRST_LINES = 400;

/** @param {string} text */
export const linesOf = (text) => (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []);

/**
 * The lines of a unified diff, without its headers.
 * @param {string} oldText
 * @param {string} newText
 */
export function compare(oldText, newText) {
  const [before, after] = [linesOf(oldText), linesOf(newText)];
  const width = after.length + 1;
  const isSmall = before.length * after.length <= MAX_PAIRS;
  // For each pair of positions, the length of the longest common subsequence of the lines that follow them.
  const common = new Uint16Array(isSmall ? (before.length + 1) * width : 0);
  const shared = (/** @type {number} */ i, /** @type {number} */ j) => common[i * width + j] ?? 0;
  for (let i = before.length - 1; isSmall && i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i * width + j] =
        before[i] === after[j] ? shared(i + 1, j + 1) + 1 : Math.max(shared(i + 1, j), shared(i, j + 1));
    }
  }
  const lines = [];
  for (let i = 0, j = 0; i < before.length || j < after.length;) {
    if (before[i] === after[j]) {
      lines.push(` ${before[i++]}`);
      j++;
    } else if (i < before.length && (j === after.length || shared(i + 1, j) >= shared(i, j + 1))) {
      lines.push(`-${before[i++]}`);
    } else {
      lines.push(`+${after[j++]}`);
    }
  }
  return lines;
}

/** @param {{ added: number, removed: number }} counts */
export const stat = ({ added, removed }) =>
  h("span", "stat", added > 0 && h("span", "good", `+${added}`), removed > 0 && h("span", "bad", `−${removed}`));

/** @param {string[]} lines */
export function diffStat(lines) {
  const [added, removed] = ["+", "-"].map((sign) => lines.filter((line) => line.startsWith(sign)).length);
  return stat({ added, removed });
}

/** @param {string} line @param {string} sign */
const row = (line, sign = line.charAt(0)) =>
  h("div", { "+": "added", "-": "removed", "@": "heading" }[sign] ?? "", line || " ");

/** @param {string[]} lines @param {number} headings How many lines at the start name the files. */
export function diffView(lines, headings = 0) {
  const first = lines.slice(0, FIRST_LINES).map((line, index) => (index < headings ? row(line, "@") : row(line)));
  const view = h("div", { class: "output diff", tabindex: 0 }, first);
  const showAll = () => {
    for (const line of lines.slice(FIRST_LINES)) view.append(row(line));
    more.remove();
  };
  const more = button("link", showAll, `Show all ${lines.length.toLocaleString()} lines`);
  return [view, lines.length > FIRST_LINES && more];
}
