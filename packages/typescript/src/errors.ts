// The ways in which a call can fail.

import type { BatchResult } from "./local.js";
import type { Report, Restored } from "./types.js";

/** The base of every error here. By itself, it means that Bowline failed or could not start. */
export class BowlineError extends Error {
  override name = this.constructor.name;
}

/** An option, a file or the configuration is wrong. No model was called. */
export class UsageError extends BowlineError {}

/** The gateway refused a request, or could not be reached, in which case there is no `status`. */
export class GatewayError extends BowlineError {
  constructor(
    message: string,
    readonly status?: number,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** A turn did not complete. The subclasses are for the outcomes other than `failed`. */
export class TurnFailed extends BowlineError {
  constructor(
    message: string,
    readonly report: Report,
  ) {
    super(message);
  }
}

/** A contract or a check still failed after the corrections. */
export class DeliverablesFailed extends TurnFailed {}
/** A hook or a domain stopped the turn. */
export class Blocked extends TurnFailed {}
/** Steps, cost or time ran out. */
export class LimitReached extends TurnFailed {}
/** The model said that it could not do the task. */
export class GaveUp extends TurnFailed {}
/** Something else stopped the turn. */
export class Aborted extends TurnFailed {}
/** The answer matches its JSON Schema, but a refinement of your schema refused it. */
export class InvalidAnswer extends TurnFailed {}

/** An item failed, or the batch stopped early. */
export class BatchFailed extends BowlineError {
  constructor(
    message: string,
    readonly result: BatchResult,
  ) {
    super(message);
  }
}

/** Some files were left alone, because they changed after the turn or were never recorded. */
export class UndoIncomplete extends BowlineError {
  constructor(
    message: string,
    readonly restored: Restored,
  ) {
    super(message);
  }
}
