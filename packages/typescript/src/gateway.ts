// The client of `bowline serve`.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

import { EventSourceParserStream } from "eventsource-parser/stream";

import { Client, ensureWhole, type SharedOptions } from "./client.js";
import { GatewayError, UsageError } from "./errors.js";
import type { Event, FileDiff, Report, Restored } from "./types.js";

const RECONNECTS = 30;
/** A stream that has lasted this long did not fail, though a proxy may have cut it. */
const HEALTHY_MS = 10_000;
const SUBMIT_MS = 60_000;
/** How long an aborted call still waits for the gateway, so as to abort the turn there. */
const ABORT_MS = 3000;

export interface GatewaySettings {
  url: string;
  /** The default is `BOWLINE_TOKEN`. */
  token?: string;
  /** The folder of new sessions, below the server's root. */
  workspace?: string;
  model?: string;
}

const part = encodeURIComponent;
const turnPath = ({ session, turn }: Report) => `/${part(session)}/turns/${part(turn)}`;

/** Works on a gateway. */
export class Gateway extends Client<SharedOptions> {
  readonly #url: string;
  readonly #token: string;
  readonly #newSession: object;

  constructor({ url, token = process.env.BOWLINE_TOKEN, workspace, model }: GatewaySettings) {
    super();
    if (!token) throw new UsageError("give the gateway's token, or set BOWLINE_TOKEN");
    this.#url = `${url.replace(/\/+$/, "")}/v1/sessions`;
    this.#token = token.trim();
    this.#newSession = { workspace, model };
  }

  /** Saves a file in the folder of a session, which is created if it is new. */
  async upload(session: string, path: string, content: string | Uint8Array): Promise<void> {
    const body = Buffer.from(content);
    await this.#read(`${await this.#open(session)}/uploads/${part(path)}`, { method: "PUT", body });
  }

  /** Reads one of a session's deliverables. */
  download(session: string, path: string): Promise<Buffer> {
    return this.#read(`/${part(session)}/artifacts/${part(path)}`);
  }

  /** What a turn changed. */
  async diff(of: Report): Promise<FileDiff[]> {
    return (await this.#json<{ changes: FileDiff[] }>(`${turnPath(of)}/changes`)).changes;
  }

  /** Puts back what a turn changed, and rejects with `UndoIncomplete` if it left a file alone. */
  async undo(of: Report): Promise<Restored> {
    return ensureWhole(await this.#json(`${turnPath(of)}/undo`, {}));
  }

  /** Takes an undo back. */
  async redo(of: Report): Promise<Restored> {
    return ensureWhole(await this.#json(`${turnPath(of)}/redo`, {}));
  }

  protected async *turn(
    prompt: string | undefined,
    options: SharedOptions,
    outputSchema?: object,
  ): AsyncGenerator<Event> {
    const { session: name, isolate, signal, ...rest } = options;
    const body = { prompt, outputSchema, ...newTurn(rest) };
    signal?.throwIfAborted();
    const session = await this.#open(name, isolate, signal).catch((error) =>
      Promise.reject(signal?.aborted ? signal.reason : error),
    );
    // With this key, sending the prompt again after a lost answer does not start a second turn.
    const key = { "Idempotency-Key": randomUUID() };
    const leaving = new AbortController();
    const either = AbortSignal.any([leaving.signal, ...(signal ? [signal] : [])]);
    const submitting = new AbortController();
    either.addEventListener("abort", () => setTimeout(() => submitting.abort(), ABORT_MS).unref());
    let [turn, after, failures, isAbandoned] = ["", 0, 0, true];
    try {
      for (;;) {
        let cause = new GatewayError("the gateway ended the stream");
        let openedAt = Infinity;
        try {
          const response = await this.#fetch(`${session}/events?after=${after}`, { signal: either });
          const how = { headers: key, signal: AbortSignal.any([submitting.signal, AbortSignal.timeout(SUBMIT_MS)]) };
          turn ||= (await this.#json<{ id: string }>(`${session}/turns`, body, how)).id;
          openedAt = performance.now();
          const messages = response.body
            ?.pipeThrough(new TextDecoderStream())
            .pipeThrough(new EventSourceParserStream());
          for await (const { data } of (messages ?? []) as AsyncIterable<{ data: string }>) {
            const event = JSON.parse(data);
            if (event.seq !== undefined) [after, failures] = [event.seq, 0];
            if (event.turn !== turn) continue;
            isAbandoned = event.type !== "turn_finished";
            yield event;
            if (!isAbandoned) return;
          }
        } catch (error) {
          signal?.throwIfAborted();
          cause = asGatewayError(error);
        }
        if (performance.now() - openedAt >= HEALTHY_MS) failures = 0;
        if ((cause.status ?? 500) < 500 || ++failures > RECONNECTS) {
          isAbandoned = false;
          throw cause;
        }
        await sleep(1000);
      }
    } finally {
      leaving.abort();
      if (turn && isAbandoned) {
        const warn = (error: Error) =>
          process.emitWarning(`could not abort the turn: ${error.message}`, "BowlineWarning");
        await this.#json(`${session}/abort`, { turn }, { signal: AbortSignal.timeout(ABORT_MS) }).catch(warn);
      }
    }
  }

  /** Creates the session unless it exists, and returns its path. */
  async #open(name?: string, isolate = false, signal?: AbortSignal): Promise<string> {
    const unless = (code: string) => (error: GatewayError) => (error.code === code ? undefined : Promise.reject(error));
    const found =
      name && (await this.#json<{ id: string }>(`/${part(name)}`, undefined, { signal }).catch(unless("not_found")));
    if (found && isolate) throw new UsageError("on a gateway, `isolate` is for a new session");
    // Another caller may create it first.
    const session =
      found ||
      (await this.#json<{ id: string }>("", { ...this.#newSession, name, isolate }, { signal }).catch(
        unless("name_taken"),
      ));
    return `/${part(session?.id ?? name ?? "")}`;
  }

  async #json<T>(path: string, body?: object, how?: RequestInit): Promise<T> {
    const init = { ...how, ...(body && { method: "POST", body: JSON.stringify(body) }) };
    return JSON.parse((await this.#read(path, init)).toString());
  }

  async #read(path: string, init?: RequestInit): Promise<Buffer> {
    try {
      return Buffer.from(await (await this.#fetch(path, init)).arrayBuffer());
    } catch (error) {
      throw asGatewayError(error);
    }
  }

  async #fetch(path: string, init: RequestInit = {}): Promise<Response> {
    const headers = { ...init.headers, Authorization: `Bearer ${this.#token}` };
    const response = await fetch(this.#url + path, { ...init, headers });
    if (response.ok) return response;
    // A proxy in front of the gateway has errors of its own form.
    const { error } = (await response.json().catch(() => ({}))) as { error?: { message?: string; code?: string } };
    throw new GatewayError(
      error?.message ?? `the gateway answered with status ${response.status}`,
      response.status,
      error?.code,
    );
  }
}

function asGatewayError(error: unknown): GatewayError {
  if (error instanceof GatewayError) return error;
  return new GatewayError(`could not reach the gateway: ${(error as Error).cause ?? error}`);
}

function newTurn(options: SharedOptions): object {
  const {
    expect = [],
    protect = [],
    contracts,
    task,
    set,
    dropContracts,
    maxSteps,
    maxCost,
    timeout,
    ...others
  } = options;
  const [refused] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (refused)
    throw new UsageError(`a gateway does not take \`${refused}\`; its operator sets that, in a task or a flag`);
  const limits = { maxSteps, maxCostUsd: maxCost, timeoutMs: timeout && Math.round(timeout * 1000) };
  return { expect: [expect].flat(), protect: [protect].flat(), contracts, task, set, dropContracts, limits };
}
