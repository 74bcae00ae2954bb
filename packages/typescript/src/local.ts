// The client that starts the binary for each call.

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { Client, ensureWhole, finalReport, type Options, type Texts } from "./client.js";
import { BatchFailed, BowlineError, UsageError } from "./errors.js";
import { jsonLines } from "./process.js";
import { serveTools } from "./tools.js";
import type { BatchEvent, BatchTotals, Event, FileDiff, ItemResult, Report, Restored } from "./types.js";

const OUTCOME_STATUSES = [1, 3, 4, 5, 6, 130];

export interface Settings {
  /** The folder to work in. The default is the current one. */
  workspace?: string;
  model?: string;
  /** Is added to this process's environment. */
  env?: Record<string, string>;
  /** Another binary than the package's own. */
  binary?: string;
}

export interface BatchOptions extends Options {
  each?: Texts;
  rows?: string;
  jobs?: number;
  totalCost?: number;
  limit?: number;
  redo?: boolean;
  merge?: string;
  /** A gateway to run the items on. Its token is read from `BOWLINE_TOKEN`. */
  server?: Texts;
  onItem?: (item: ItemResult) => unknown;
}

export interface BatchResult {
  items: ItemResult[];
  totals: BatchTotals;
}

/** Works in a folder on this machine. */
export class Bowline extends Client<Options> {
  readonly #settings: Settings;
  readonly #workspace: string;

  constructor(settings: Settings | string = {}) {
    super();
    this.#settings = typeof settings === "string" ? { workspace: settings } : { ...settings };
    this.#workspace = resolve(this.#settings.workspace ?? ".");
    if (this.#settings.binary?.includes("/")) this.#settings.binary = resolve(this.#settings.binary);
  }

  /** Judges the files that are here, or the work of a `command`. It needs no model. */
  async verify({ command = [], ...options }: Options & { command?: readonly string[] }): Promise<Report> {
    if (!Array.isArray(command)) throw new UsageError("give the command as a list of words");
    return finalReport(this.#judged("verify", command, options));
  }

  /** Runs a task for `each` file or for `rows`, and rejects with `BatchFailed` unless all pass. */
  async batch(prompt: string | undefined, { onItem, ...options }: BatchOptions): Promise<BatchResult> {
    if (options.flags?.includes("--dry-run")) throw new UsageError("--dry-run is only for the command line");
    const items: ItemResult[] = [];
    let totals;
    for await (const line of this.#judged<BatchEvent>("batch", prompt === undefined ? [] : [prompt], options)) {
      if (line.type === "batch_finished") totals = line;
      else if (line.type === "item_finished") {
        items.push(line);
        await onItem?.(line);
      }
    }
    if (!totals) throw new BowlineError("Bowline ended without the batch's totals");
    if (totals.outcome === "completed") return { items, totals };
    throw new BatchFailed(totals.reason ?? `${totals.failed} of ${totals.items} items failed`, { items, totals });
  }

  /** What a turn or a batch changed. The default is the latest in the folder. */
  diff(of?: Report | BatchResult): Promise<FileDiff[]> {
    return this.#changes("diff", of);
  }

  /** Puts back what a turn or a batch changed, and rejects with `UndoIncomplete` if it left a file alone. */
  async undo(of?: Report | BatchResult): Promise<Restored> {
    return ensureWhole((await this.#changes<Restored>("undo", of))[0]);
  }

  /** Takes an undo back. */
  async redo(of?: Report | BatchResult): Promise<Restored> {
    return ensureWhole((await this.#changes<Restored>("redo", of))[0]);
  }

  protected turn(prompt: string | undefined, options: Options, outputSchema?: object): AsyncGenerator<Event> {
    if (prompt === undefined) return this.#judged("run", [], options, outputSchema);
    // Standard input takes a longer prompt than an argument does, but its placeholders are not filled.
    if (options.task || options.set) return this.#judged("run", [prompt], options, outputSchema);
    return this.#judged("run", ["-"], options, outputSchema, prompt);
  }

  #invocation(env?: Record<string, string>) {
    const binary = this.#settings.binary ?? fileURLToPath(new URL("../bin/bowline", import.meta.url));
    return { binary, cwd: this.#workspace, env: { ...process.env, ...this.#settings.env, ...env } };
  }

  async #changes<Line>(name: string, of?: Report | BatchResult): Promise<Line[]> {
    const words = [name];
    if (of && "turn" in of) words.push(`--turn=${of.turn}`, "--", of.session);
    else if (of?.totals.session) words.push(of.totals.session);
    else if (of) throw new BowlineError("that batch changed nothing");
    const lines = [];
    for await (const line of jsonLines<Line>(words, { ...this.#invocation(), statuses: [1] })) lines.push(line);
    return lines;
  }

  async *#judged<Line>(
    name: string,
    words: readonly string[],
    { contracts = [], tools = [], flags = [], signal, ...options }: Options,
    outputSchema?: object,
    input?: string,
  ): AsyncGenerator<Line> {
    const command = [name, "--quiet", ...flagsOf({ model: this.#settings.model, ...options }), ...flags];
    let folder, server;
    try {
      if (contracts.length || outputSchema) {
        // A schema's file would be looked for beside the temporary one.
        const artifacts = contracts.map((contract) => {
          const { schema } = (contract.options ?? {}) as { schema?: unknown };
          if (typeof schema !== "string") return contract;
          return { ...contract, options: { ...contract.options, schema: resolve(this.#workspace, schema) } };
        });
        folder = await mkdtemp(join(tmpdir(), "bowline-"));
        await writeFile(join(folder, "contracts.json"), JSON.stringify({ artifacts, outputSchema }));
        command.push(`--contracts=${join(folder, "contracts.json")}`);
      }
      if (tools.length) server = await serveTools(tools);
      const how = { ...this.#invocation(server?.env), input, signal, statuses: OUTCOME_STATUSES };
      yield* jsonLines<Line>([...command, ...(server?.flags ?? []), "--", ...words], how);
    } finally {
      server?.close();
      if (folder) await rm(folder, { recursive: true });
    }
  }
}

function flagsOf(options: object): string[] {
  return Object.entries(options).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    if (value === true) return [flag];
    if (value === false || value == null) return [];
    if (name === "set") return Object.entries(value).map(([key, text]) => `${flag}=${key}=${text}`);
    return [value].flat().map((each) => `${flag}=${each}`);
  });
}
