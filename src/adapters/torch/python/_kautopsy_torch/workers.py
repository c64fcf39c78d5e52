"""The workers of multiprocessing end without exit handlers, by themselves or when they are told to."""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import threading
from typing import Any

from .hooks import Finder


def watch_dismissals(child_class: Any, adapter: ctypes.CDLL) -> None:
    plain_terminate = child_class.terminate

    @functools.wraps(plain_terminate)
    def terminate(child: Any) -> None:
        if child.poll() is None:
            adapter.kautopsy_torch_dismiss(child.pid)
        plain_terminate(child)

    child_class.terminate = terminate


def watch(finder: Finder, adapter: ctypes.CDLL) -> None:
    def end_forked_worker() -> None:
        is_worker = multiprocessing.parent_process() is not None
        if is_worker and multiprocessing.get_start_method(allow_none=True) != "spawn":
            adapter.kautopsy_torch_end_worker()

    # The other ways to start a process inherit from this class.
    finder.after_import("multiprocessing.popen_fork", lambda module: watch_dismissals(module.Popen, adapter))
    threading._register_atexit(end_forked_worker)  # type: ignore[attr-defined]
