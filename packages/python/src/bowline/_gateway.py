"""The client of `bowline serve`."""

import asyncio
import json
import logging
import os
import time
import uuid
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from ._client import AsyncClient, Json, Options, Text, as_list, contracts_as_json, parse
from ._local import DIFFS, RESTORED
from .errors import GatewayError, UsageError, ensure_whole
from .types import FileDiff, Report, Restored

# The gateway sends a comment after 10 seconds of silence.
TIMEOUT = httpx.Timeout(60)
RECONNECTS = 30
# A stream that has lasted this long did not fail, though a proxy may have cut it.
HEALTHY_SECONDS = 10
LIMITS = {"max_steps": "maxSteps", "max_cost": "maxCostUsd"}

log = logging.getLogger("bowline")


class AsyncGateway(AsyncClient):
    """Works on a gateway. `workspace` is the folder of new sessions, below the server's root."""

    def __init__(
        self, url: str, token: str | None = None, *, workspace: str | None = None, model: str | None = None
    ) -> None:
        token = (token or os.environ.get("BOWLINE_TOKEN", "")).strip()
        if not token:
            raise UsageError("give the gateway's token, or set BOWLINE_TOKEN")
        self._url = url.rstrip("/") + "/v1/sessions"
        self._headers = {"Authorization": f"Bearer {token}"}
        self._new_session = {"workspace": workspace, "model": model}

    async def upload(self, session: str, path: Text, content: bytes) -> None:
        """Saves a file in the folder of a session, which is created if it is new."""
        await self._request("PUT", f"{await self._open(session)}/uploads/{_part(path)}", content=content)

    async def download(self, session: str, path: Text) -> bytes:
        """Reads one of a session's deliverables."""
        return (await self._request("GET", f"/{_part(session)}/artifacts/{_part(path)}")).content

    async def diff(self, of: Report) -> list[FileDiff]:
        """What a turn changed."""
        return parse(DIFFS, (await self._request("GET", f"{_turn_path(of)}/changes")).json()["changes"])

    async def undo(self, of: Report) -> Restored:
        """Puts back what a turn changed, and raises `UndoIncomplete` if it left a file alone."""
        return ensure_whole(parse(RESTORED, (await self._request("POST", f"{_turn_path(of)}/undo")).json()))

    async def redo(self, of: Report) -> Restored:
        """Takes an undo back."""
        return ensure_whole(parse(RESTORED, (await self._request("POST", f"{_turn_path(of)}/redo")).json()))

    async def _turn(
        self, prompt: str | None, schema: Json | None, options: Options
    ) -> AsyncGenerator[Json, None]:
        body = _new_turn(prompt, schema, options)
        session = await self._open(options.get("session"), bool(options.get("isolate")))
        # With this key, sending the prompt again after a lost answer does not start a second turn.
        key = {"Idempotency-Key": str(uuid.uuid4())}
        turn, after, failures = None, 0, 0
        submitting: asyncio.Task[httpx.Response] | None = None
        try:
            while True:
                opened_at = None
                try:
                    url = f"{self._url}{session}/events?after={after}"
                    async with self._http() as http, http.stream("GET", url) as response:
                        await _ensure_success(response)
                        if turn is None:
                            request = self._request("POST", f"{session}/turns", json=body, headers=key)
                            submitting = asyncio.create_task(request)
                            turn = (await asyncio.shield(submitting)).json()["id"]
                        opened_at = time.monotonic()
                        async for message in EventSource(response).aiter_sse():
                            event = json.loads(message.data or "{}")
                            if "seq" in event:
                                after, failures = event["seq"], 0
                            if event.get("turn") == turn:
                                if event["type"] == "turn_finished":
                                    submitting = None
                                    yield event
                                    return
                                yield event
                    cause = GatewayError("the gateway ended the stream")
                except httpx.HTTPError as error:
                    cause = _unreachable(error)
                except GatewayError as error:
                    if (error.status or 500) < 500:
                        raise
                    cause = error
                was_healthy = opened_at is not None and time.monotonic() - opened_at >= HEALTHY_SECONDS
                failures = 0 if was_healthy else failures + 1
                if failures > RECONNECTS:
                    raise cause
                await asyncio.sleep(1)
        except (asyncio.CancelledError, GeneratorExit):
            if submitting:
                await self._abort(session, submitting)
            raise

    async def _abort(self, session: str, submitting: asyncio.Task[httpx.Response]) -> None:
        try:
            await self._request("POST", f"{session}/abort", json={"turn": (await submitting).json()["id"]})
        except GatewayError as error:
            log.warning("could not abort the turn: %s", error)

    async def _open(self, name: str | None, isolate: bool = False) -> str:
        """Creates the session unless it exists, and returns its path."""
        try:
            found = name and await self._request("GET", f"/{_part(name)}")
        except GatewayError as error:
            if error.status != 404:
                raise
            found = None
        if found and isolate:
            raise UsageError("on a gateway, `isolate` is for a new session")
        try:
            body = {**self._new_session, "name": name, "isolate": isolate}
            return "/" + _part((found or await self._request("POST", "", json=body)).json()["id"])
        except GatewayError as error:
            # Another caller has just created it.
            if name and error.code == "name_taken":
                return "/" + _part(name)
            raise

    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(headers=self._headers, timeout=TIMEOUT)

    async def _request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        try:
            async with self._http() as http:
                response = await http.request(method, self._url + path, **arguments)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _unreachable(error) from error
        await _ensure_success(response)
        return response


def _part(text: Text) -> str:
    return quote(os.fspath(text), safe="")


def _turn_path(report: Report) -> str:
    return f"/{_part(report.session)}/turns/{_part(report.turn)}"


def _unreachable(error: Exception) -> GatewayError:
    return GatewayError(f"could not reach the gateway: {error or type(error).__name__}")


async def _ensure_success(response: httpx.Response) -> None:
    if response.is_success:
        return
    await response.aread()
    try:
        problem = response.json()["error"]
        error = GatewayError(problem["message"], response.status_code, problem["code"])
    except (ValueError, KeyError, TypeError):
        # A proxy in front of the gateway has errors of its own form.
        error = GatewayError(f"the gateway answered with status {response.status_code}", response.status_code)
    raise error


def _new_turn(prompt: str | None, schema: Json | None, options: Options) -> Json:
    body: Json = {"prompt": prompt, "outputSchema": schema, "limits": {}}
    given: Json = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name in ["expect", "protect"]:
            body[name] = [os.fspath(each) for each in as_list(value)]
        elif name in LIMITS:
            body["limits"][LIMITS[name]] = value
        elif name == "timeout":
            body["limits"]["timeoutMs"] = round(value * 1000)
        elif name == "contracts":
            body[name] = contracts_as_json(value)
        elif name == "task":
            body[name] = os.fspath(value)
        elif name == "set":
            body[name] = {key: str(text) for key, text in value.items()}
        elif name == "drop_contracts":
            body["dropContracts"] = value
        elif value and name not in ["session", "isolate"]:
            raise UsageError(f"a gateway does not take `{name}`; its operator sets that, in a task or a flag")
    return {name: value for name, value in body.items() if value is not None}
