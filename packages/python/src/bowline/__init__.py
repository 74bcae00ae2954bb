"""Runs LLM agents on work that has to end in checked files."""

from ._client import Answer, Options
from ._gateway import AsyncGateway
from ._local import AsyncBowline, BatchOptions, BatchResult
from ._sync import Bowline, Gateway
from .errors import (
    Aborted,
    BatchFailed,
    Blocked,
    BowlineError,
    DeliverablesFailed,
    GatewayError,
    GaveUp,
    InvalidAnswer,
    LimitReached,
    TurnFailed,
    UndoIncomplete,
    UsageError,
)
from .types import Contract, Event, Report

__all__ = [
    "Aborted",
    "Answer",
    "AsyncBowline",
    "AsyncGateway",
    "BatchFailed",
    "BatchOptions",
    "BatchResult",
    "Blocked",
    "Bowline",
    "BowlineError",
    "Contract",
    "DeliverablesFailed",
    "Event",
    "Gateway",
    "GatewayError",
    "GaveUp",
    "InvalidAnswer",
    "LimitReached",
    "Options",
    "Report",
    "TurnFailed",
    "UndoIncomplete",
    "UsageError",
]
