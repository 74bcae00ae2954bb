"""The tests run against the installed wheel, under the scripted model, whose replies are in replies.json."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from bowline import Bowline, Gateway

TOKEN = "a-token-for-tests-0123456789abcdef"


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_busy(folder: Path) -> bool:
    """Whether the command of "Keep busy" still runs. It holds a pipe open."""
    try:
        os.close(os.open(folder / "alive", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class Server:
    def __init__(self, root: Path, store: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"
        self.flags = [f"--root={root}", f"--store={store}", f"--listen={self.address}"]
        self.log = store / "log"
        self.start()

    def start(self) -> None:
        binary = Path(sys.executable).with_name("bowline")
        with self.log.open("w") as log:
            env = {**os.environ, "BOWLINE_TOKEN": TOKEN}
            self.process = subprocess.Popen([binary, "serve", *self.flags], env=env, stdout=log, stderr=log)
        eventually(lambda: re.search(self.address, self.log.read_text()))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    server = Server(tmp_path, tmp_path_factory.mktemp("store"))
    yield server
    server.kill()


@pytest.fixture
def gateway(server: Server) -> Gateway:
    return Gateway(f"http://{server.address}", TOKEN)


@pytest.fixture
def local(tmp_path: Path) -> Bowline:
    return Bowline(tmp_path)


@pytest.fixture(params=["local", "gateway"])
def client(request: pytest.FixtureRequest) -> Bowline | Gateway:
    client: Bowline | Gateway = request.getfixturevalue(request.param)
    return client
