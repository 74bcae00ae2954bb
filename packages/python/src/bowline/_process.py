"""Runs the binary, and reads its JSON lines."""

import asyncio
import importlib.metadata
import json
import logging
import os
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import suppress
from typing import IO

from ._client import Json
from .errors import BowlineError, UsageError

MAX_LINE_BYTES = 256 << 20
MAX_MESSAGE_BYTES = 16 << 10
STOP_SECONDS = 15
BAD_USAGE = 2

log = logging.getLogger("bowline")


def packaged_binary() -> str:
    files = importlib.metadata.files("bowline") or []
    found = [str(file.locate()) for file in files if file.name == "bowline"]
    # `pip install --target` moves the binary without recording it.
    found.append(os.path.join(os.path.dirname(__file__), "..", "bin", "bowline"))
    if binary := next(filter(os.path.isfile, found), None):
        return os.path.abspath(binary)
    raise BowlineError("the package's binary is missing; install the package again, or pass `binary`")


async def json_lines(
    command: Sequence[str], folder: str, env: Mapping[str, str] | None, text: str, statuses: Sequence[int]
) -> AsyncGenerator[Json, None]:
    """Runs a command with `text` as its input.

    An exit status other than 0 is an error, unless it is in `statuses` and the output explains it.
    """
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stderr:
        stdin.write(text.encode(errors="replace"))
        stdin.seek(0)
        program, name, *arguments = command
        try:
            # Without a terminal, it cannot wait for an approval that nobody sees.
            process = await asyncio.create_subprocess_exec(
                *[program, name, "--json", f"--parent-pid={os.getpid()}", *arguments],
                stdin=stdin,
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
                cwd=folder,
                env=env,
                limit=MAX_LINE_BYTES,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise BowlineError(f"could not start Bowline: {error}") from error
        assert process.stdout
        problem, has_output = None, False
        try:
            async for line in process.stdout:
                # A process that was killed may have written half a line.
                if not line.endswith(b"\n"):
                    break
                value = json.loads(line)
                if value.get("type") == "error":
                    problem = value["message"]
                else:
                    has_output = True
                    yield value
            status = await process.wait()
        finally:
            await _stop(process)
        messages = _tail(stderr)
    for message in messages.splitlines():
        log.log(
            logging.WARNING if message.lstrip().startswith(("warning:", "! ")) else logging.INFO,
            "%s",
            message,
        )
    if problem or not (status == 0 or (status in statuses and has_output)):
        kind = UsageError if status == BAD_USAGE else BowlineError
        raise kind(problem or messages.removeprefix("error: ") or f"Bowline ended with status {status}")


async def _stop(process: asyncio.subprocess.Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.terminate()
    try:
        await asyncio.wait_for(process.communicate(), STOP_SECONDS)
    except asyncio.TimeoutError:
        process.kill()
        await process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - MAX_MESSAGE_BYTES))
    return file.read().decode(errors="replace").strip()
