"""Tells the adapter what becomes of an operator's exception. No frame of ours enters a traceback for that."""

from __future__ import annotations

import contextlib
import ctypes
import dis
import functools
import inspect
import sys
import threading
import traceback
from collections.abc import Iterator
from types import ModuleType, TracebackType
from typing import Any

from .hooks import Finder

# What torch turns the exceptions of C++ into.
OPERATORS_RAISE = (RuntimeError, IndexError, ValueError, TypeError, MemoryError)
MAX_FRAMES = 64
MAX_QUOTE = 4096
MAX_FATAL_TEXT = 1 << 18


class Frame(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("function", ctypes.c_char_p), ("line", ctypes.c_uint32))


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\0")


def entries_of(error: BaseException) -> list[TracebackType]:
    """The innermost first."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries[::-1]


def is_raise_statement(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]


def wraps(error: BaseException, handled: BaseException) -> bool:
    """A handler that merely fails in its turn has caught what it was handling."""
    own = entries_of(error)
    if own and handled.__traceback__ and own[0].tb_frame is handled.__traceback__.tb_frame:
        return is_raise_statement(own[0])
    return bool(str(handled)) and str(handled) in str(error)


def with_causes(error: BaseException) -> list[BaseException]:
    found = [error]
    for one in found:
        behind = [one.__cause__, *getattr(one, "exceptions", ())]
        if one.__context__ is not None and wraps(one, one.__context__):
            behind.append(one.__context__)
        for cause in behind:
            if isinstance(cause, BaseException) and not any(cause is known for known in found):
                found.append(cause)
    return found


def may_be_operators(error: BaseException, origin: TracebackType) -> bool:
    """One line can fail in an operator once, and in Python's own way later."""
    text = str(error)
    is_pythons = text.endswith("index out of range") or (
        isinstance(error, TypeError) and any(mark in text for mark in ("()", "type(s)", " object "))
    )
    return isinstance(error, OPERATORS_RAISE) and not is_pythons and not is_raise_statement(origin)


def callers(entries: list[TracebackType]) -> Iterator[Frame]:
    """A traceback goes on with the places where its exception was raised again. Those are left out."""
    for entry, outer in zip(entries, [*entries[1:], None], strict=True):
        code = entry.tb_frame.f_code
        yield Frame(encoded(code.co_filename), encoded(code.co_name), entry.tb_lineno or 0)
        if outer is None or entry.tb_frame.f_back is not outer.tb_frame:
            return


def has_left_main(error: BaseException) -> bool:
    """Test runners and shells also put what they have caught into `sys.last_value`."""
    if error.__traceback__ is None or hasattr(sys, "ps1") or sys.flags.inspect:
        return False
    outermost = error.__traceback__.tb_frame
    is_resumable = outermost.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE)
    return outermost.f_back is None and not is_resumable


class Exceptions:
    def __init__(self, torch: ModuleType, adapter: ctypes.CDLL) -> None:
        self.torch, self.adapter = torch, adapter
        adapter.kautopsy_torch_find_throw.restype = ctypes.c_uint64

    def launch_behind(self, error: BaseException) -> int:
        entries = entries_of(error)
        has_mode = False
        # The body of a custom operator, a compiled region or a dispatch mode lies inside its launch.
        for depth, entry in enumerate(entries[:MAX_FRAMES]):
            if depth > 0 or may_be_operators(error, entry):
                frames = list(callers(entries[depth : depth + MAX_FRAMES]))
                array = (Frame * len(frames))(*frames)
                if launch := self.adapter.kautopsy_torch_find_throw(
                    array, len(frames), depth and not has_mode
                ):
                    return int(launch)
            has_mode = has_mode or entry.tb_frame.f_code.co_name == "__torch_dispatch__"
        return 0

    def report(self, error: BaseException, *quotes: str) -> bool:
        """Returns whether an operator of this process is behind it."""
        for cause in reversed(with_causes(error)):
            if isinstance(cause, Exception) and (launch := self.launch_behind(cause)):
                text = encoded(f"{type(cause).__name__}: {cause}".strip())
                array = (ctypes.c_char_p * len(quotes))(*map(encoded, quotes))
                self.adapter.kautopsy_torch_report_throw(ctypes.c_uint64(launch), text, array, len(quotes))
                return True
        return False

    def end_with(self, error: BaseException) -> None:
        with contextlib.suppress(Exception):
            if not self.report(error):
                text = "\n".join(map(str, with_causes(error)))
                self.adapter.kautopsy_torch_end_with(encoded(text[-MAX_FATAL_TEXT:]))

    def pass_on(self, error: BaseException, text: str) -> None:
        with contextlib.suppress(Exception):
            # All workers of a DataLoader may fail alike, and its exception names one.
            worker = self.torch.utils.data.get_worker_info()
            self.report(error, text[-MAX_QUOTE:], *([f"worker process {worker.id}."] if worker else []))

    def end_with_uncaught(self) -> None:
        error = getattr(sys, "last_value", None)
        if isinstance(error, Exception) and has_left_main(error):
            self.end_with(error)


def watch_formatting(exceptions: Exceptions) -> None:
    """Data loaders, pools and `spawn` all catch a worker's exception, and send it on as text."""
    plain_format, plain_print = traceback.format_exception, traceback.print_exc

    @functools.wraps(plain_format)
    def format_exception(*arguments: Any, **options: Any) -> list[str]:
        lines = plain_format(*arguments, **options)
        for error in (*arguments, *options.values()):
            if isinstance(error, Exception):
                exceptions.pass_on(error, "".join(lines))
        return lines

    @functools.wraps(plain_print)
    def print_exc(*arguments: Any, **options: Any) -> None:
        plain_print(*arguments, **options)
        # That is all that multiprocessing does with an exception that ends its process.
        error = sys.exc_info()[1]
        if error is not None and sys._getframe(1).f_globals.get("__name__") == "multiprocessing.process":
            exceptions.end_with(error)

    traceback.format_exception, traceback.print_exc = format_exception, print_exc


def watch_early_stop(checkpoint: ModuleType, adapter: ctypes.CDLL) -> None:
    """Once checkpointing has recomputed what it needs, it raises this inside an operator."""
    if stop := getattr(checkpoint, "_StopRecomputationError", None):
        stop.__init__ = lambda *_: adapter.kautopsy_torch_stop_early()
        adapter.kautopsy_torch_stop_early.restype = None


def watch(torch: ModuleType, finder: Finder, adapter: ctypes.CDLL) -> None:
    exceptions = Exceptions(torch, adapter)
    watch_formatting(exceptions)
    finder.after_import("torch.utils.checkpoint", lambda module: watch_early_stop(module, adapter))
    # Programs replace `sys.excepthook`. This runs right after that, before threads are waited for.
    threading._register_atexit(exceptions.end_with_uncaught)  # type: ignore[attr-defined]
