// Runs the binary, and reads its JSON lines.

import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";

import { BowlineError, UsageError } from "./errors.js";

const MAX_MESSAGE_LENGTH = 16 << 10;
const STOP_MS = 15_000;
const BAD_USAGE = 2;

export interface Invocation {
  binary: string;
  cwd: string;
  env: Record<string, string | undefined>;
  input?: string;
  signal?: AbortSignal;
  /** The exit statuses besides 0 that the output explains. Any other is an error. */
  statuses: number[];
}

export async function* jsonLines<Line>([name, ...words]: string[], how: Invocation): AsyncGenerator<Line> {
  const { binary, cwd, env, input, signal, statuses } = how;
  signal?.throwIfAborted();
  // Without a terminal, it cannot wait for an approval that nobody sees.
  const args = [name, "--json", `--parent-pid=${process.pid}`, ...words];
  let child;
  try {
    child = spawn(binary, args, { cwd, env, detached: true });
    await once(child, "spawn");
  } catch (cause) {
    throw new BowlineError(`could not start Bowline in ${cwd}: ${cause}`, { cause });
  }
  const closed = once(child, "close");
  let [messages, problem, hasOutput] = ["", "", false];
  child.stderr.setEncoding("utf8").on("data", (text) => (messages = (messages + text).slice(-MAX_MESSAGE_LENGTH)));
  // A task that is refused ends before it reads its input. Its own message says why.
  child.stdin.on("error", (error) => (messages ||= error.message)).end(input);
  let killer: NodeJS.Timeout | undefined;
  const stop = () => {
    if (!killer && child.kill()) killer = setTimeout(() => child.kill("SIGKILL"), STOP_MS);
  };
  signal?.addEventListener("abort", stop);
  if (signal?.aborted) stop();
  try {
    for await (const line of linesOf(child.stdout)) {
      const value = JSON.parse(line);
      if (value.type === "error") problem = value.message;
      else {
        hasOutput = true;
        yield value;
      }
    }
    await closed;
  } finally {
    stop();
    await closed;
    clearTimeout(killer);
    signal?.removeEventListener("abort", stop);
  }
  signal?.throwIfAborted();
  for (const [, warning] of messages.matchAll(/^ *(?:warning:|!) (.*)/gm))
    process.emitWarning(warning, "BowlineWarning");
  const status = child.exitCode;
  if (problem || !(status === 0 || (statuses.includes(status ?? -1) && hasOutput))) {
    const message = problem || messages.trim().replace(/^error: /, "");
    const Failure = status === BAD_USAGE ? UsageError : BowlineError;
    throw new Failure(message || `Bowline ended with ${child.signalCode ?? `status ${status}`}`);
  }
}

/** `readline` is no use here: it also ends a line at U+2028, which a JSON string may hold. */
async function* linesOf(stream: Readable): AsyncGenerator<string> {
  let rest = "";
  for await (const text of stream.setEncoding("utf8")) {
    const lines: string[] = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}
