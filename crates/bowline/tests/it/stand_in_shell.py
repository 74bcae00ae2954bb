"""Runs a command on a terminal: resumes it when it stops, types Ctrl-C, and ends it."""

import json
import os
import pty
import signal
import sys
import time
from pathlib import Path


def wait_for(name: str) -> None:
    while not Path(name).exists():
        time.sleep(0.01)


signal.alarm(60)
job, terminal = pty.fork()
if job == 0:
    os.execv(sys.argv[1], sys.argv[1:])
stopped = os.WIFSTOPPED(os.waitpid(job, os.WUNTRACED)[1])
os.kill(job, signal.SIGCONT)
wait_for("waiting")
# Held back, a second interrupt could not merge with the first.
os.kill(job, signal.SIGSTOP)
os.waitpid(job, os.WUNTRACED)
os.write(terminal, b"\x03")
wait_for("interrupted")
os.kill(job, signal.SIGCONT)
time.sleep(0.2)
os.kill(job, signal.SIGTERM)
status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
print(json.dumps({"stopped": stopped, "status": status}))
