"""Waiting for a send, a receive or a collective is no operator, so `--timeout` is told of it here."""

from __future__ import annotations

import ctypes
import functools
import threading
from types import ModuleType
from typing import Any

from .hooks import Finder


def watch_joining(module: Any, adapter: ctypes.CDLL) -> None:
    """Others can wait for a process that has exchanged nothing yet."""
    update = module._update_default_pg
    thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))

    @functools.wraps(update)
    def update_default_group(group: Any) -> None:
        update(group)
        if hasattr(group, "rank") and threading.current_thread() is threading.main_thread():
            adapter.kautopsy_torch_join(group.rank(), ctypes.c_void_p(thread_state()))

    module._update_default_pg = update_default_group


def watch(torch: ModuleType, finder: Finder, adapter: ctypes.CDLL) -> None:
    work_class = getattr(getattr(torch._C, "_distributed_c10d", None), "Work", None)
    if work_class is None or not adapter.kautopsy_torch_has_timeout():
        return
    finder.after_import("torch.distributed.distributed_c10d", lambda module: watch_joining(module, adapter))
    plain_wait = work_class.wait

    # pybind11 knows by these two names that a subclass has not overridden the method.
    @functools.wraps(plain_wait)
    def wait(self: Any, *arguments: Any, **options: Any) -> Any:
        # Its objects begin with the address of their C++ object, which the adapter only compares.
        work = ctypes.c_void_p.from_address(id(self) + object.__basicsize__)
        # Another thread may listen for a message all through a healthy job.
        holds_program = threading.current_thread() is threading.main_thread()
        handle = ctypes.c_void_p(adapter.kautopsy_torch_begin_wait(work, holds_program))
        try:
            return plain_wait(self, *arguments, **options)
        finally:
            adapter.kautopsy_torch_end_wait(handle)

    adapter.kautopsy_torch_begin_wait.restype = ctypes.c_void_p
    work_class.wait = wait
