"""Notes when a changed file ends a check's Python process, or skips its test.

Each changed file runs this as it is imported. See mod.rs.
"""

import dis
import json
import os
import sys
import traceback
from types import FrameType
from typing import Any

FOLDER = os.environ["BOWLINE_WATCH"]
ROOT = os.environ["BOWLINE_WATCH_ROOT"]
with open(FOLDER + "/settings.json") as settings_file:
    SETTINGS = json.load(settings_file)
PROCESS = os.getpid()
real_exit = os._exit
last_exit: Any = None


def note_culprit(stack: Any) -> None:
    """Looks, below a judge, for a changed file's new line or its import."""
    is_below_judge = False
    for frame, line in stack:
        name = frame.f_code.co_filename
        path = os.path.relpath(os.path.realpath(name), ROOT)
        is_inline = name == "<string>" and SETTINGS["hasInlineJudge"]
        is_below_judge = is_below_judge or is_inline or path in SETTINGS["judges"]
        new_lines = SETTINGS["newLines"].get(path)
        if is_below_judge and new_lines is not None:
            module = frame.f_globals.get("__name__")
            is_import = frame.f_code.co_name == "<module>" and module != "__main__"
            if is_import or line in new_lines:
                with open(FOLDER + "/ended", "w") as note:
                    note.write(path)


def note_caller() -> None:
    note_culprit(reversed(list(traceback.walk_stack(sys._getframe()))))


def watched_exit(status: int) -> Any:
    if status == 0 and os.getpid() == PROCESS:
        note_caller()
    real_exit(status)


def trace_outermost(frame: FrameType, event: str, argument: Any) -> Any:
    global last_exit
    if event == "exception":
        _, error, trail = argument
        is_success = isinstance(error, SystemExit) and not error.code
        last_exit = list(traceback.walk_tb(trail)) if is_success else None
    elif event == "return" and last_exit:
        # Any other instruction means that the exception has left the frame.
        instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
        if not instruction.startswith("RETURN"):
            note_culprit(last_exit)
    return trace_outermost


def watch_instances(kind: Any) -> None:
    original = kind.__init__

    def init(self: Any, *args: Any, **options: Any) -> None:
        note_caller()
        original(self, *args, **options)

    kind.__init__ = init


if real_exit.__name__ != watched_exit.__name__:
    os._exit = watched_exit
    outermost = list(traceback.walk_stack(sys._getframe()))[-1][0]
    # A frame's own trace function is called only while there is a global one.
    sys.settrace(lambda *_: None)
    outermost.f_trace = trace_outermost
    for module_name, names in [
        ("unittest.case", ["SkipTest"]),
        ("_pytest.outcomes", ["Skipped", "XFailed", "Exit"]),
    ]:
        if module_name in sys.modules and not SETTINGS["maySkip"]:
            for class_name in names:
                watch_instances(getattr(sys.modules[module_name], class_name))
