"""Runs a Bowline command against a stand-in for a model, so that it needs no key.

The stand-in speaks Chat Completions on loopback. replies.json maps a word of the
prompt to that task's replies, in order: a text, or a list of tool calls.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def next_reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    scripts = json.loads(Path("replies.json").read_text(encoding="utf-8"))
    asked = json.dumps([each for each in messages if each["role"] == "user"])
    replies = next(script for word, script in scripts.items() if word in asked)
    step = sum(each["role"] == "assistant" for each in messages)
    reply = replies[min(step, len(replies) - 1)]
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    calls = [
        {
            "index": index,
            "id": f"call_{step}_{index}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for index, (tool, arguments) in enumerate(reply)
    ]
    return {"role": "assistant", "tool_calls": calls}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = next_reply(request["messages"])
        reason = "tool_calls" if "tool_calls" in reply else "stop"
        chunk = {"choices": [{"index": 0, "delta": reply, "finish_reason": reason}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keeps the requests out of Bowline's own output."""


def main() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    command = [*sys.argv[1:], "--base-url", url, "--model", "scripted"]
    return subprocess.call(command, env={**os.environ, "BOWLINE_API_KEY": "none"})


if __name__ == "__main__":
    sys.exit(main())
