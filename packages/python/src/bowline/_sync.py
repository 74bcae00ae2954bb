"""The blocking clients. Each call runs the async client on a thread of its own, so it works in notebooks."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from typing_extensions import Unpack

from ._client import Answer, AsyncClient, Options, T, Text
from ._gateway import AsyncGateway
from ._local import AsyncBowline, BatchOptions, BatchResult
from .types import Event, FileDiff, ItemResult, Report, Restored


class _Loop:
    """An event loop on another thread, for one piece of work at a time."""

    def __init__(self) -> None:
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

        async def idle() -> None:
            closing = asyncio.Event()
            started.set_result((asyncio.get_running_loop(), closing))
            await closing.wait()

        self._thread = threading.Thread(target=asyncio.run, args=[idle()], daemon=True)
        self._thread.start()
        self._loop, self._closing = started.result()

    def wait(self, work: Awaitable[T]) -> T:
        """On Ctrl-C, it cancels the work and lets it clean up."""
        ended = threading.Event()

        async def run() -> T:
            try:
                return await work
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            if future.cancel():
                ended.wait(30)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()


@contextmanager
def _loop() -> Iterator[_Loop]:
    loop = _Loop()
    try:
        yield loop
    finally:
        # At exit, threads no longer run. The binary then stops by itself.
        if not sys.is_finalizing():
            loop.close()


def _wait(work: Awaitable[T]) -> T:
    with _loop() as loop:
        return loop.wait(work)


class _Client:
    _async: AsyncClient

    def run(self, prompt: str | None = None, **options: Unpack[Options]) -> Report:
        """Runs a task, and raises `TurnFailed` unless it completes."""
        return _wait(self._async.run(prompt, **options))

    def ask(self, prompt: str, answer: type[T], **options: Unpack[Options]) -> Answer[T]:
        """Runs a task whose answer must be of a type, such as a Pydantic model."""
        return _wait(self._async.ask(prompt, answer, **options))

    def stream(self, prompt: str | None = None, **options: Unpack[Options]) -> Generator[Event, None, None]:
        """Yields a task's events. After the last, it raises as `run` does. Closing it aborts the task."""
        events = self._async.stream(prompt, **options)

        async def next_event() -> Any:
            return await anext(events, None)

        with _loop() as loop:
            try:
                while event := loop.wait(next_event()):
                    yield event
            finally:
                if not sys.is_finalizing():
                    loop.wait(events.aclose())


class Bowline(_Client):
    """Works in a folder on this machine. `env` is added to this process's environment."""

    _async: AsyncBowline

    def __init__(
        self,
        workspace: Text = ".",
        *,
        model: str | None = None,
        env: Mapping[str, str] | None = None,
        binary: Text | None = None,
    ) -> None:
        self._async = AsyncBowline(workspace, model=model, env=env, binary=binary)

    def verify(self, command: Sequence[Text] = (), **options: Unpack[Options]) -> Report:
        """Judges the files that are here, or the work of a command. It needs no model."""
        return _wait(self._async.verify(command, **options))

    def batch(
        self,
        prompt: str | None = None,
        *,
        on_item: Callable[[ItemResult], object] | None = None,
        **options: Unpack[BatchOptions],
    ) -> BatchResult:
        """Runs a task for `each` file or for `rows`, and raises `BatchFailed` unless all pass."""
        return _wait(self._async.batch(prompt, on_item=on_item, **options))

    def diff(self, of: Report | BatchResult | None = None) -> list[FileDiff]:
        """What a turn or a batch changed. The default is the latest in the folder."""
        return _wait(self._async.diff(of))

    def undo(self, of: Report | BatchResult | None = None) -> Restored:
        """Puts back what a turn or a batch changed, and raises `UndoIncomplete` if it left a file alone."""
        return _wait(self._async.undo(of))

    def redo(self, of: Report | BatchResult | None = None) -> Restored:
        """Takes an undo back."""
        return _wait(self._async.redo(of))


class Gateway(_Client):
    """Works on a gateway. `workspace` is the folder of new sessions, below the server's root."""

    _async: AsyncGateway

    def __init__(
        self, url: str, token: str | None = None, *, workspace: str | None = None, model: str | None = None
    ) -> None:
        self._async = AsyncGateway(url, token, workspace=workspace, model=model)

    def upload(self, session: str, path: Text, content: bytes) -> None:
        """Saves a file in the folder of a session, which is created if it is new."""
        _wait(self._async.upload(session, path, content))

    def download(self, session: str, path: Text) -> bytes:
        """Reads one of a session's deliverables."""
        return _wait(self._async.download(session, path))

    def diff(self, of: Report) -> list[FileDiff]:
        """What a turn changed."""
        return _wait(self._async.diff(of))

    def undo(self, of: Report) -> Restored:
        """Puts back what a turn changed, and raises `UndoIncomplete` if it left a file alone."""
        return _wait(self._async.undo(of))

    def redo(self, of: Report) -> Restored:
        """Takes an undo back."""
        return _wait(self._async.redo(of))
