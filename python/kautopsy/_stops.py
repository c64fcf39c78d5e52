"""Stops a thread in its Python code. An operator's hook cannot, since torch swallows what that raises."""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
from collections.abc import Callable
from types import FrameType
from typing import Any

OWN_FOLDER = os.path.dirname(__file__) + os.sep


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(OWN_FOLDER)


def is_in_library(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    parts = ("/site-packages/", "/dist-packages/", "/_kautopsy_torch/", "<frozen ", "<eval_with_key>")
    return (
        is_ours(frame) or any(part in file for part in parts) or file.startswith(sysconfig.get_path("stdlib"))
    )


def first_frame(frame: FrameType, skips: Callable[[FrameType], bool]) -> FrameType:
    """From `frame` outwards. It is `frame` itself if all are skipped."""
    found: FrameType | None = frame
    while found and skips(found):
        found = found.f_back
    return found or frame


def handler_in(frame: FrameType) -> int | None:
    """Where an exception would go now. Before Python 3.11, leaving a `with` or a `try` is an instruction."""
    entries = getattr(dis.Bytecode(frame.f_code), "exception_entries", ())
    return next((entry.target for entry in entries if entry.start <= frame.f_lasti < entry.end), None)


class Stop:
    """Calls `action` before the next instruction of the code that has called this package."""

    def __init__(self, action: Callable[[FrameType], None], *, may_raise: bool = False) -> None:
        frame = first_frame(sys._getframe(), is_ours)
        self.action, self.may_raise = action, may_raise
        self.handler = handler_in(frame)
        self.frame: FrameType | None = frame
        self.tracer = sys.gettrace()
        self.frame_tracing = frame.f_trace, frame.f_trace_opcodes
        frame.f_trace, frame.f_trace_opcodes = self.trace, True
        sys.settrace(lambda *_: None)

    def trace(self, frame: FrameType, event: str, argument: Any) -> None:
        __tracebackhide__ = True
        # In `with no_grad(): return x.item()`, raising here would skip the exit of the `with`.
        if self.may_raise and event in ("line", "opcode") and handler_in(frame) != self.handler:
            return
        self.cancel()
        if event != "exception":
            self.action(frame)

    def cancel(self) -> None:
        if self.frame:
            self.frame.f_trace, self.frame.f_trace_opcodes = self.frame_tracing
            self.frame = None
            sys.settrace(self.tracer)

    def restore_tracer(self) -> None:
        """Python removes a debugger's or a coverage tool's tracer too when ours raises."""
        if sys.gettrace() is None:
            sys.settrace(self.tracer)


def open_debugger(frame: FrameType) -> None:
    """For the action of a Stop. It opens on the line that is running, and not on the next."""
    import pdb

    own = first_frame(frame, is_in_library)
    debugger = pdb.Pdb()
    debugger.set_trace(own)
    debugger.trace_dispatch(own, "line", None)
