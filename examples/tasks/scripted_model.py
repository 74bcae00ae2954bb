"""Runs any command, or a shell, in which Bowline's model is a stand-in that needs no key.

Bowline gets a temporary home, so its sessions last only as long as that command.
The stand-in speaks Chat Completions on loopback. replies.json maps a word of the
prompt to that task's replies, in order: a text, or a list of tool calls.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any


def next_reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    scripts = json.loads(Path("replies.json").read_text(encoding="utf-8"))
    asked = json.dumps([each for each in messages if each["role"] == "user"])
    unknown = [[["GiveUp", {"reason": "replies.json has no replies for this prompt"}]]]
    replies = next((script for word, script in scripts.items() if word in asked), unknown)
    step = sum(each["role"] == "assistant" for each in messages)
    reply: Any = replies[min(step, len(replies) - 1)]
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
        # A task that is aborted hangs up.
        with suppress(ConnectionError):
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
    with tempfile.TemporaryDirectory() as home:
        config = f'model = "scripted/stand-in"\n[providers.scripted]\nbase_url = "{url}"\n'
        Path(home, "config.toml").write_text(config, encoding="utf-8")
        # Ctrl-C is for the command. A handler, unlike SIG_IGN, is not inherited.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(sys.argv[1:], env={**os.environ, "BOWLINE_HOME": home})


if __name__ == "__main__":
    sys.exit(main())
