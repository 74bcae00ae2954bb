// What the local client and the gateway's client share.

import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";

import * as errors from "./errors.js";
import type { Tool } from "./tools.js";
import type { Contract, Event, Report, Restored } from "./types.js";

export type Texts = string | readonly string[];

/** A schema of Zod 4.2 or later, or of another library that implements Standard JSON Schema. */
export type Schema<T> = StandardSchemaV1<unknown, T> & StandardJSONSchemaV1<unknown, T>;

/** The options that a gateway takes too. Most are the flags of the same name. */
export interface SharedOptions {
  expect?: Texts;
  contracts?: readonly Contract[];
  protect?: Texts;
  task?: string;
  set?: Record<string, string>;
  session?: string;
  maxSteps?: number;
  maxCost?: number;
  /** In seconds. */
  timeout?: number;
  isolate?: boolean;
  dropContracts?: boolean;
  /** Aborts the task. The call then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface Options extends SharedOptions {
  check?: Texts;
  allowEdit?: Texts;
  source?: Texts;
  accept?: Texts;
  review?: Texts;
  attempts?: number;
  escalate?: Texts;
  /** Functions that the model may call. */
  tools?: readonly Tool[];
  /** Any further flags of the command. */
  flags?: readonly string[];
}

export interface Answer<T> {
  value: T;
  report: Report;
}

export abstract class Client<O extends SharedOptions> {
  /** Runs a turn, and yields its events up to `turn_finished`. Leaving it early aborts the turn. */
  protected abstract turn(
    prompt: string | undefined,
    options: Partial<O>,
    outputSchema?: object,
  ): AsyncGenerator<Event>;

  /** Runs a task, and rejects with `TurnFailed` unless it completes. */
  run(prompt: string | undefined, options: Partial<O> = {}): Promise<Report> {
    return finalReport(this.turn(prompt, options));
  }

  /** Runs a task whose answer must match a schema. */
  async ask<T>(prompt: string, schema: Schema<T>, options: Partial<O> = {}): Promise<Answer<T>> {
    const report = await finalReport(this.turn(prompt, options, jsonSchemaOf(schema)));
    const checked = await schema["~standard"].validate(report.output ?? null);
    if (checked.issues) throw new errors.InvalidAnswer(describe(checked.issues), report);
    return { value: checked.value, report };
  }

  /** Yields a task's events. After the last, it throws as `run` does. Leaving the loop aborts the task. */
  async *stream(prompt: string | undefined, options: Partial<O> = {}): AsyncGenerator<Event> {
    let last;
    for await (last of this.turn(prompt, options)) yield last;
    ensureCompleted(last);
  }
}

export function jsonSchemaOf(schema: Schema<unknown>): Record<string, unknown> {
  if (!schema["~standard"]?.jsonSchema) throw new errors.UsageError("the schema must be from Zod 4.2 or later");
  try {
    return schema["~standard"].jsonSchema.input({ target: "draft-2020-12" });
  } catch (cause) {
    throw new errors.UsageError(`the schema cannot be written as a JSON Schema: ${cause}`, { cause });
  }
}

export function describe(issues: readonly StandardSchemaV1.Issue[]): string {
  const place = ({ path = [] }: StandardSchemaV1.Issue) =>
    path.map((part) => String(typeof part === "object" ? part.key : part)).join(".");
  return issues.map((issue) => [place(issue), issue.message].filter(Boolean).join(": ")).join("\n");
}

export async function finalReport(events: AsyncIterable<Event>): Promise<Report> {
  let last;
  for await (const event of events) last = event;
  return ensureCompleted(last);
}

function ensureCompleted(report: Event | undefined): Report {
  if (report?.type !== "turn_finished") throw new errors.BowlineError("Bowline ended without a report");
  if (report.outcome === "completed") return report;
  const judged = [
    ...report.artifacts.flatMap(({ path, verdicts }) => verdicts.map(({ issues }) => ({ name: path, issues }))),
    ...report.checks,
  ];
  const findings = judged.flatMap(({ name, issues }) =>
    issues.filter(({ severity }) => severity === "error").map(({ message }) => `${name}: ${message}`),
  );
  const Failure = {
    failed: errors.TurnFailed,
    artifacts_failed: errors.DeliverablesFailed,
    blocked: errors.Blocked,
    limit_reached: errors.LimitReached,
    gave_up: errors.GaveUp,
    aborted: errors.Aborted,
  }[report.outcome];
  throw new (Failure ?? errors.TurnFailed)([report.reason ?? report.outcome, ...findings].join("\n"), report);
}

export function ensureWhole(restored: Restored): Restored {
  const left = [...restored.conflicts, ...restored.unrecorded];
  if (left.length) throw new errors.UndoIncomplete(`these files were left alone: ${left.join(", ")}`, restored);
  return restored;
}
