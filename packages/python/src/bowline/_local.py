"""The client that starts the binary for each call."""

import inspect
import json
import os
import shutil
import tempfile
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import Unpack

from ._client import AsyncClient, Json, Options, Text, Texts, as_list, contracts_as_json, final_report, parse
from ._process import json_lines, packaged_binary
from ._tools import serve_tools
from .errors import BatchFailed, BowlineError, UsageError, ensure_whole
from .types import BatchTotals, FileDiff, ItemResult, Report, Restored

OUTCOME_STATUSES = [1, 3, 4, 5, 6, 130]
ITEM, TOTALS = TypeAdapter(ItemResult), TypeAdapter(BatchTotals)
DIFFS, RESTORED = TypeAdapter(list[FileDiff]), TypeAdapter(Restored)


class BatchOptions(Options, total=False):
    each: Texts
    rows: Text
    jobs: int
    total_cost: float
    limit: int
    redo: bool
    merge: Text
    server: Texts
    """A gateway to run the items on. Its token is read from `BOWLINE_TOKEN`."""


@dataclass(frozen=True)
class BatchResult:
    items: list[ItemResult]
    totals: BatchTotals


class AsyncBowline(AsyncClient):
    """Works in a folder on this machine. `env` is added to this process's environment."""

    def __init__(
        self,
        workspace: Text = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        binary: Text | None = None,
    ) -> None:
        self._workspace = os.path.abspath(workspace)
        self._model = model
        self._env = dict(env or {})
        self._binary = os.path.abspath(shutil.which(binary) or binary) if binary else packaged_binary()

    async def verify(self, command: Sequence[Text] = (), **options: Unpack[Options]) -> Report:
        """Judges the files that are here, or the work of a command. It needs no model."""
        if isinstance(command, str):
            raise UsageError("give the command as a list of words, and the files to judge as `expect`")
        return await final_report(self._judged("verify", [os.fspath(word) for word in command], options))

    async def batch(
        self,
        prompt: str | None = None,
        *,
        on_item: Callable[[ItemResult], object] | None = None,
        **options: Unpack[BatchOptions],
    ) -> BatchResult:
        """Runs a task for `each` file or for `rows`, and raises `BatchFailed` unless all pass."""
        if "--dry-run" in (options.get("flags") or []):
            raise UsageError("--dry-run is only for the command line")
        items = []
        last: Json = {}
        async with aclosing(self._judged("batch", [] if prompt is None else [prompt], options)) as lines:
            async for last in lines:
                if last["type"] == "item_finished":
                    items.append(parse(ITEM, last))
                    if on_item and inspect.isawaitable(called := on_item(items[-1])):
                        await called
        result = BatchResult(items, totals := parse(TOTALS, last))
        if totals.outcome != "completed":
            raise BatchFailed(totals.reason or f"{totals.failed} of {totals.items} items failed", result)
        return result

    async def diff(self, of: Report | BatchResult | None = None) -> list[FileDiff]:
        """What a turn or a batch changed. The default is the latest in the folder."""
        return parse(DIFFS, await self._changes("diff", of))

    async def undo(self, of: Report | BatchResult | None = None) -> Restored:
        """Puts back what a turn or a batch changed, and raises `UndoIncomplete` if it left a file alone."""
        return ensure_whole(parse(RESTORED, *await self._changes("undo", of)))

    async def redo(self, of: Report | BatchResult | None = None) -> Restored:
        """Takes an undo back."""
        return ensure_whole(parse(RESTORED, *await self._changes("redo", of)))

    async def _changes(self, name: str, of: Report | BatchResult | None) -> list[Json]:
        if of is None:
            words = []
        elif not isinstance(of, BatchResult):
            words = [f"--turn={of.turn}", "--", of.session]
        elif of.totals.session:
            words = [of.totals.session]
        else:
            raise BowlineError("that batch changed nothing")
        lines = json_lines([self._binary, name, *words], self._workspace, os.environ | self._env, "", [1])
        return [line async for line in lines]

    def _turn(self, prompt: str | None, schema: Json | None, options: Options) -> AsyncGenerator[Json, None]:
        if prompt is None:
            return self._judged("run", [], options, schema)
        # Standard input takes a longer prompt than an argument does, but its placeholders are not filled.
        if options.get("task") or options.get("set"):
            return self._judged("run", [prompt], options, schema)
        return self._judged("run", ["-"], options, schema, prompt)

    async def _judged(
        self,
        name: str,
        words: list[str],
        options: Mapping[str, Any],
        schema: Json | None = None,
        text: str = "",
    ) -> AsyncGenerator[Json, None]:
        options = {"model": self._model, **options}
        env = os.environ | self._env
        async with AsyncExitStack() as stack:
            flags = [*as_list(options.pop("flags", None) or [])]
            contracts = contracts_as_json(options.pop("contracts", None) or [])
            for its_options in (each.get("options", {}) for each in contracts):
                # It would be looked for beside the temporary file.
                if isinstance(its_options.get("schema"), str):
                    its_options["schema"] = os.path.join(self._workspace, its_options["schema"])
            if contracts or schema is not None:
                file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "contracts.json")
                file.write_text(json.dumps({"artifacts": contracts, "outputSchema": schema}))
                flags.append(f"--contracts={file}")
            if tools := options.pop("tools", None):
                flags += await stack.enter_async_context(serve_tools(tools, env))
            command = [self._binary, name, "--quiet", *_flags(options), *flags, "--", *words]
            lines = json_lines(command, self._workspace, env, text, OUTCOME_STATUSES)
            async for line in await stack.enter_async_context(aclosing(lines)):
                yield line


def _flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, Mapping):
            flags += [f"{flag}={key}={text}" for key, text in value.items()]
        elif value is not None and value is not False:
            flags += [f"{flag}={each}" for each in as_list(value)]
    return flags
