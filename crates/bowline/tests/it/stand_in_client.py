#!/usr/bin/env python3
"""Stands in for the client that it is named after, and prints what it was given."""

import json
import os
import signal
import socket
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

NAME, ARGS, ENV = Path(sys.argv[0]).name, sys.argv[1:], os.environ
given: dict[str, Any] = {"args": ARGS, "env": dict(ENV), "bases": []}


def send(base: str, path: str, request: dict[str, Any]) -> None:
    given["bases"].append(base)
    if "SEND_WITH" in ENV:
        headers = {
            "authorization": f"Bearer {ENV['SEND_WITH']}",
            "anthropic-version": "2023-06-01",
            "content-type": "application/json",
        }
        body = json.dumps({"model": "scripted", **request}).encode()
        urllib.request.urlopen(
            urllib.request.Request(base + path, body, headers)
        ).read()


def ask(plugin: Path, origin: str) -> str:
    address = json.loads(plugin.read_text().split("\n")[0].split(" = ")[1].rstrip(";"))
    given["folder_mode"] = plugin.parent.stat().st_mode & 0o777
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(f"{origin}\n".encode())
        return connection.makefile().read()


def converse() -> None:
    prompt, schema = [{"role": "user", "content": "Hello"}], {"type": "object"}
    function = {"name": "read", "parameters": schema}
    if NAME == "claude":
        given["settings"] = json.loads(Path(ARGS[1]).read_text())
        tools = [{"name": "read", "input_schema": schema}]
        request = {"max_tokens": 9, "messages": prompt, "tools": tools}
        send(given["settings"]["env"]["ANTHROPIC_BASE_URL"], "/v1/messages", request)
    if NAME == "codex":
        url = [word for word in ARGS if "base_url=" in word][-1].split('"')[1]
        tools = [{"type": "function", **function}]
        send(url, "/responses", {"store": False, "input": prompt, "tools": tools})
    for origin in ENV.get("ORIGINS", "").split():
        plugins = json.loads(ENV["OPENCODE_CONFIG_CONTENT"])["plugin"]
        plugin = ARGS[1] if NAME == "pi" else plugins[-1].removeprefix("file://")
        tools = [{"type": "function", "function": function}]
        request = {"messages": prompt, "tools": tools}
        send(ask(Path(plugin), origin), "/v1/chat/completions", request)


def count_interrupts() -> int:
    """Stops itself as on Ctrl-Z, then counts SIGINTs up to a SIGTERM."""
    awaited = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    os.kill(os.getpid(), signal.SIGSTOP)
    Path("waiting").touch()
    count = 0
    while signal.sigwait(awaited) == signal.SIGINT:
        count += 1
        Path("interrupted").touch()
    return count


if ARGS[-2:] == ["login", "status"]:
    sys.exit(ENV.get("LOGIN", "Not logged in"))
if "COUNT_INTERRUPTS" in ENV:
    sys.exit(count_interrupts())
if "WAIT" in ENV:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Path("waiting").touch()
    time.sleep(60)
converse()
print(json.dumps({**given, "input": sys.stdin.read()}))
sys.exit(int(ENV.get("EXIT", "0")))
