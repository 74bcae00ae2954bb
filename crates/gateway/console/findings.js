// Where in a file a finding is, by what its message names: a cell, a line, or the words that it quotes.

import { button, h } from "./dom.js";

/** @typedef {{ sheet?: string, row?: number, column?: number, quote?: string }} Place */

/** @param {string} letters */
const columnOf = (letters) => [...letters].reduce((number, letter) => number * 26 + letter.charCodeAt(0) - 64, 0) - 1;

/** @param {Issue} issue @param {(string | null)[]} sheets The names of the file's sheets. @returns {Place} */
export function placeOf({ message }, sheets) {
  const cell = /(?:'((?:[^']|'')+)'|([^\s'"(!=]+))!\$?([A-Z]{1,3})\$?(\d+)/.exec(message);
  if (cell) {
    // A name with spaces need not be in quotes.
    const before = message.slice(0, cell.index + cell[0].lastIndexOf("!"));
    const [known] = sheets
      .filter((name) => name && before.endsWith(name))
      .sort((a, b) => String(b).length - String(a).length);
    const sheet = cell[1]?.replaceAll("''", "'") ?? known ?? cell[2];
    return { sheet, column: columnOf(cell[3]), row: Number(cell[4]) };
  }
  const line = /(?:sheet "([^"]+)", )?\b(?:line|row) (\d+)/.exec(message);
  if (line) return { sheet: line[1], row: Number(line[2]) };
  return { quote: /"([^"]{2,})"/.exec(message)?.[1] };
}

/**
 * One finding. `accept` waives all of its kind in this file.
 * @param {Issue} issue
 * @param {(() => Promise<unknown>) | undefined} accept
 */
export const findingView = ({ code, severity, message }, accept) =>
  h(
    "div",
    `finding ${severity}`,
    h("p", "grow", h("code", "", code), " ", message.replace(/ \(a person can waive this with .*\)$/, "")),
    accept && button("accept", accept, "Accept"),
  );
