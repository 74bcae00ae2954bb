"""The ways in which a call can fail."""

from typing import TYPE_CHECKING

from .types import Report, Restored

if TYPE_CHECKING:
    from ._local import BatchResult


class BowlineError(Exception):
    """The base of every error here. By itself, it means that Bowline failed or could not start."""

    def __str__(self) -> str:
        # The other arguments are kept only so that the error can be pickled, as process pools do.
        return str(self.args[0])


class UsageError(BowlineError):
    """An option, a file or the configuration is wrong. No model was called."""


class GatewayError(BowlineError):
    """The gateway refused a request, or could not be reached, in which case `status` is None."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message, status, code)
        self.status = status
        self.code = code


class TurnFailed(BowlineError):
    """A turn did not complete. The subclasses are for the outcomes other than `failed`."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message, report)
        self.report = report


class DeliverablesFailed(TurnFailed):
    """A contract or a check still failed after the corrections."""


class Blocked(TurnFailed):
    """A hook or a domain stopped the turn."""


class LimitReached(TurnFailed):
    """Steps, cost or time ran out."""


class GaveUp(TurnFailed):
    """The model said that it could not do the task."""


class Aborted(TurnFailed):
    """Something else stopped the turn."""


class InvalidAnswer(TurnFailed):
    """The answer matches its JSON Schema, but a validator of your type refused it."""


class BatchFailed(BowlineError):
    """An item failed, or the batch stopped early."""

    def __init__(self, message: str, result: "BatchResult") -> None:
        super().__init__(message, result)
        self.result = result


class UndoIncomplete(BowlineError):
    """Some files were left alone, because they changed after the turn or were never recorded."""

    def __init__(self, message: str, restored: Restored) -> None:
        super().__init__(message, restored)
        self.restored = restored


_BY_OUTCOME: dict[str, type[TurnFailed]] = {
    "artifacts_failed": DeliverablesFailed,
    "blocked": Blocked,
    "limit_reached": LimitReached,
    "gave_up": GaveUp,
    "aborted": Aborted,
}


def ensure_completed(report: Report) -> Report:
    if report.outcome == "completed":
        return report
    judged = [(file.path, verdict.issues) for file in report.artifacts for verdict in file.verdicts]
    judged += [(check.name, check.issues) for check in report.checks]
    lines = [report.reason or report.outcome]
    lines += [f"{name}: {it.message}" for name, issues in judged for it in issues if it.severity == "error"]
    raise _BY_OUTCOME.get(report.outcome, TurnFailed)("\n".join(lines), report)


def ensure_whole(restored: Restored) -> Restored:
    if left := restored.conflicts + restored.unrecorded:
        raise UndoIncomplete(f"these files were left alone: {', '.join(left)}", restored)
    return restored
