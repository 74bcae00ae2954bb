"""Offers functions to the model, as an MCP server on loopback that lasts for one call."""

import asyncio
import contextvars
import functools
import inspect
import json
import logging
import secrets
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from ._client import Json
from .errors import UsageError

MAX_REQUEST_BYTES = 16 << 20
# Its name marks it as a secret, so the model's commands do not get it.
TOKEN_VARIABLE = "APP_TOOLS_TOKEN"

log = logging.getLogger("bowline")


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pydantic takes only real functions, which one under `lru_cache`, for example, is not."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        return function
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


class Toolbox:
    def __init__(self, functions: Sequence[Callable[..., Any]]) -> None:
        self.loop = asyncio.get_running_loop()
        self.context = contextvars.copy_context()
        self.running: set[Future[Any]] = set()
        self.adapters: dict[str, TypeAdapter[Any]] = {}
        self.definitions = []
        for function in functions:
            name = getattr(function, "__name__", "")
            if not name.isidentifier() or name in self.adapters:
                raise UsageError(f"each tool must be a function with a name of its own: {function!r}")
            try:
                self.adapters[name] = TypeAdapter(cast(Any, _plain(function)))
                schema = self.adapters[name].json_schema()
            except PydanticUserError as error:
                raise UsageError(f"the tool {name} has a parameter that JSON cannot give: {error}") from error
            if schema.get("type") != "object":
                raise UsageError(f"the tool {name} must take its arguments by name")
            description = inspect.getdoc(function) or name
            self.definitions.append({"name": name, "description": description, "inputSchema": schema})

    def answer(self, method: str, params: Json) -> Json:
        if method == "initialize":
            about = {"name": "app", "version": "1"}
            return {
                "result": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": about,
                }
            }
        if method == "tools/list":
            return {"result": {"tools": self.definitions}}
        if method == "tools/call":
            return {
                "result": self.context.copy().run(self.call, params["name"], params.get("arguments") or {})
            }
        return {"error": {"code": -32601, "message": "Method not found"}}

    def call(self, name: str, arguments: Json) -> Json:
        try:
            # Validating a function's arguments calls it.
            value = self.adapters[name].validate_json(json.dumps(arguments))
            if inspect.iscoroutine(value):
                future = asyncio.run_coroutine_threadsafe(value, self.loop)
                self.running.add(future)
                future.add_done_callback(self.running.discard)
                value = future.result()
            text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
            return {"content": [{"type": "text", "text": text}]}
        except Exception as error:
            log.info("the tool %s failed", name, exc_info=True)
            return {
                "content": [{"type": "text", "text": f"{type(error).__name__}: {error}"}],
                "isError": True,
            }


@asynccontextmanager
async def serve_tools(
    functions: Sequence[Callable[..., Any]], env: dict[str, str]
) -> AsyncIterator[list[str]]:
    """Puts the server's token in `env`, and yields the flags that connect Bowline to it."""
    toolbox = Toolbox(functions)
    env[TOKEN_VARIABLE] = token = secrets.token_hex(24)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if not secrets.compare_digest(
                self.headers.get("Authorization", "").encode(), f"Bearer {token}".encode()
            ):
                return self.reply(401)
            size = int(self.headers.get("Content-Length", 0))
            if size > MAX_REQUEST_BYTES:
                return self.reply(413)
            request = json.loads(self.rfile.read(size))
            if "id" not in request:
                return self.reply(202)
            answer = toolbox.answer(request["method"], request.get("params") or {})
            self.reply(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode())

        def do_GET(self) -> None:
            self.reply(405)

        def reply(self, status: int, body: bytes = b"") -> None:
            try:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)
            except ConnectionError:
                log.info("the task ended before a tool did")

        def log_message(self, format: str, *args: object) -> None:
            log.debug(format, *args)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        headers = {"Authorization": f"Bearer ${{{TOKEN_VARIABLE}}}"}
        entry = {"url": f"http://127.0.0.1:{server.server_port}/mcp", "headers": headers}
        try:
            yield [f"--mcp-server=app={json.dumps(entry)}", "--allow-mcp=mcp__app"]
        finally:
            for future in toolbox.running.copy():
                future.cancel()
            await asyncio.to_thread(server.shutdown)
