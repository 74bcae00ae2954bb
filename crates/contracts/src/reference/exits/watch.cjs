// Notes when a changed file ends a check's Node.js process with status 0. Node loads this first. See mod.rs.

const fs = require("node:fs");
const path = require("node:path");

// `node test` runs test.js or test/index.js.
const ENDINGS = ["", ".js", "/index.js"];
const RUNNERS = /\/(_?mocha|jest|tape|jasmine|uvu)(\.js)?$/;

const root = process.env.BOWLINE_WATCH_ROOT ?? "";
/** @type {{newLines: Record<string, number[]>, judges: string[], hasInlineJudge: boolean}} */
const settings = JSON.parse(fs.readFileSync(path.join(__dirname, "settings.json"), "utf8"));
const program = process.argv[1];
const isJudge = program
  ? RUNNERS.test(program) || ENDINGS.some((ending) => settings.judges.includes(path.relative(root, program) + ending))
  : settings.hasInlineJudge;

// `process.exit` calls this before it returns, so the stack still shows who called that.
process.on("exit", (status) => {
  if (status !== 0 || !isJudge) return;
  Error.stackTraceLimit = 100;
  const stack = require("node:querystring").unescape(new Error().stack ?? "");
  for (const [file, lines] of Object.entries(settings.newLines)) {
    if (lines.some((line) => stack.includes(`${path.join(root, file)}:${line}:`))) {
      fs.writeFileSync(path.join(__dirname, "ended"), file);
    }
  }
});
