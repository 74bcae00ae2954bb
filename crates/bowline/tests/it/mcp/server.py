"""An MCP server for tests: server.py [QUIRK...]. With `http` it prints its port and serves there."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

QUIRKS = sys.argv[1:]
PAGE = 3
NAMES = ["reply", "echo", "env", "crash", "hang", "flood", "huge", "refuse", "spawn"]
NOISE = {
    "jsonrpc": "2.0",
    "method": "notifications/message",
    "params": {"level": "info", "data": "x"},
}


def record(line: str) -> None:
    with Path("server.log").open("a") as log:
        print(line, file=log)


def listed() -> list[Json]:
    given = Path("tools.json")
    plain = [
        {
            "name": name,
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": True},
        }
        for name in NAMES
    ]
    tools: list[Json] = json.loads(given.read_text()) if given.exists() else plain
    return tools[::-1] if "reversed" in QUIRKS else tools


def text(value: object) -> Json:
    return {"result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


def call(name: str, arguments: Json) -> Json | None:
    record(f"call {name}")
    if name == "crash":
        print(
            "the disk is on fire",
            os.environ.get("MY_TOKEN"),
            file=sys.stderr,
            flush=True,
        )
        os._exit(3)
    if name == "spawn":
        return text(
            [
                os.getpid(),
                subprocess.Popen(["sleep", "120"], start_new_session=True).pid,
            ]
        )
    if name == "huge":
        return text("x" * (17 << 20))
    answers: dict[str, Json | None] = {
        "reply": {"result": arguments},
        "env": text({**os.environ, "argv": QUIRKS}),
        "refuse": {"error": {"code": -32602, "message": "no such row"}},
        "hang": None,
    }
    return answers.get(name, text([name, arguments]))


def answer(method: str, params: Json) -> Json | None:
    about = {"capabilities": {"tools": {}}, "instructions": "Echo politely."}
    if method == "initialize" and "modern" not in QUIRKS:
        info = {"name": "test", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-06-18", "serverInfo": info, **about}
        }
    if method == "server/discover" and "modern" in QUIRKS:
        cache = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        return {"result": {"supportedVersions": ["2026-07-28"], **about, **cache}}
    if method == "tools/list":
        start, tools = int(params.get("cursor") or 0), listed()
        has_more = start + PAGE < len(tools) or "endless" in QUIRKS
        more = {"nextCursor": str(start + PAGE)} if has_more else {}
        return {"result": {"tools": tools[start : start + PAGE], **more}}
    if method == "tools/call":
        return call(params["name"], params["arguments"])
    return {"error": {"code": -32601, "message": f"no method {method}"}}


def replies(message: Json) -> Iterator[str]:
    method, params = message.get("method", ""), message.get("params") or {}
    if "id" not in message:
        record(method)
        return
    while params.get("name") == "flood":
        yield json.dumps(NOISE)
    if body := answer(method, params):
        yield json.dumps({"jsonrpc": "2.0", "id": message["id"], **body})


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_GET(self) -> None:
        self.begin(405)

    def do_DELETE(self) -> None:
        record(f"deleted {self.headers['mcp-session-id']}")
        self.begin(200)

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        record(f"authorization {self.headers['authorization']}")
        if self.path == "/moved":
            return self.begin(307, location="/json")
        if not self.headers["authorization"]:
            return self.begin(401, www_authenticate="Bearer")
        if "id" not in message:
            list(replies(message))
            return self.begin(202)
        is_stream = self.path == "/events"
        kind = "text/event-stream" if is_stream else "application/json"
        self.begin(200, content_type=kind, mcp_session_id="s1")
        for line in replies(message):
            self.wfile.write((f"data: {line}\n\n" if is_stream else line).encode())
        if message.get("params", {}).get("name") == "hang":
            time.sleep(120)


def main() -> None:
    if "http" in QUIRKS:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    record("started")
    print("A banner, which is no message", flush=True)
    if "dead" in QUIRKS:
        sys.exit("chatter\n" * 100_000 + "cannot find the database")
    if "mute" in QUIRKS:
        time.sleep(120)
    for line in sys.stdin:
        for reply in replies(json.loads(line)):
            print(reply, flush=True)
    record("input closed")
    if "stubborn" in QUIRKS:
        time.sleep(120)


main()
