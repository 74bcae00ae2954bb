"""What the local client and the gateway's client share."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict, Unpack

from .errors import BowlineError, InvalidAnswer, ensure_completed
from .types import Contract, Event, Report

T = TypeVar("T")
Json = dict[str, Any]
Text = str | os.PathLike[str]
Texts = Text | Sequence[Text]


class Options(TypedDict, total=False):
    """A task's options. Most are the flags of the same name, and take one value or a list."""

    expect: Texts
    contracts: Sequence[Contract]
    protect: Texts
    task: Text
    set: Mapping[str, str]
    session: str
    max_steps: int
    max_cost: float
    timeout: float
    """In seconds."""
    isolate: bool
    drop_contracts: bool
    # A gateway takes none of the rest, since its operator decides them.
    check: Texts
    allow_edit: Texts
    source: Texts
    accept: Texts
    review: Texts
    attempts: int
    escalate: Texts
    tools: Sequence[Callable[..., Any]]
    """Functions that the model may call. Their type hints and docstrings describe them."""
    flags: Sequence[str]
    """Any further flags of the command."""


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    report: Report


def as_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike | int | float) else list(value)


def contracts_as_json(contracts: Sequence[Contract]) -> list[Json]:
    models = map(Contract.model_validate, contracts)
    return [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in models]


def parse(kind: TypeAdapter[T], value: object) -> T:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        raise BowlineError(f"this client cannot read what Bowline sent: {error}") from error


EVENT: TypeAdapter[Event] = TypeAdapter(Event)
REPORT = TypeAdapter(Report)
_EVENT_TYPES = {
    schema["properties"]["type"]["const"]
    for name, schema in EVENT.json_schema()["$defs"].items()
    if name.endswith("Event") and "properties" in schema
}


class AsyncClient(ABC):
    @abstractmethod
    def _turn(self, prompt: str | None, schema: Json | None, options: Options) -> AsyncGenerator[Json, None]:
        """Runs a turn, and yields its events up to `turn_finished`. Closing it early aborts the turn."""

    async def run(self, prompt: str | None = None, **options: Unpack[Options]) -> Report:
        """Runs a task, and raises `TurnFailed` unless it completes."""
        return await final_report(self._turn(prompt, None, options))

    async def ask(self, prompt: str, answer: type[T], **options: Unpack[Options]) -> Answer[T]:
        """Runs a task whose answer must be of a type, such as a Pydantic model."""
        adapter = TypeAdapter(answer)
        report = await final_report(self._turn(prompt, adapter.json_schema(), options))
        try:
            # A strict model takes a date as text only from JSON.
            return Answer(adapter.validate_json(TypeAdapter(Any).dump_json(report.output)), report)
        except ValidationError as error:
            raise InvalidAnswer(str(error), report) from error

    async def stream(
        self, prompt: str | None = None, **options: Unpack[Options]
    ) -> AsyncGenerator[Event, None]:
        """Yields a task's events. After the last, it raises as `run` does. Closing it aborts the task."""
        queue: asyncio.Queue[Json | Exception] = asyncio.Queue(1)

        # `asyncio.run` ends a task in good order, whereas it closes nested generators all at once.
        async def forward() -> None:
            try:
                report: Json = {}
                async with aclosing(self._turn(prompt, None, options)) as events:
                    async for report in events:
                        await queue.put(report)
                ensure_completed(parse(REPORT, report))
                await queue.put({})
            except Exception as error:
                await queue.put(error)

        forwarding = asyncio.create_task(forward())
        try:
            while event := await queue.get():
                if isinstance(event, Exception):
                    raise event
                # A newer gateway may have further kinds.
                if event["type"] in _EVENT_TYPES:
                    yield parse(EVENT, event)
        finally:
            forwarding.cancel()
            await asyncio.wait([forwarding])


async def final_report(events: AsyncGenerator[Json, None]) -> Report:
    last: Json = {}
    async with aclosing(events):
        async for event in events:
            last = event
    return ensure_completed(parse(REPORT, last))
