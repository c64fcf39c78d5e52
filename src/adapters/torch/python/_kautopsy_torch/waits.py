"""Waiting for a send, a receive or a collective is no operator, so `--timeout` is told of it here."""

from __future__ import annotations

import ctypes
import functools
from types import ModuleType
from typing import Any


def watch(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    work_class = getattr(getattr(torch._C, "_distributed_c10d", None), "Work", None)
    if work_class is None or not adapter.kautopsy_torch_has_timeout():
        return
    plain_wait = work_class.wait

    # pybind11 knows by these two names that a subclass has not overridden the method.
    @functools.wraps(plain_wait)
    def wait(self: Any, *arguments: Any, **options: Any) -> Any:
        # Its objects begin with the address of their C++ object, which the adapter only compares.
        work = ctypes.c_void_p.from_address(id(self) + object.__basicsize__)
        handle = ctypes.c_void_p(adapter.kautopsy_torch_begin_wait(work))
        try:
            return plain_wait(self, *arguments, **options)
        finally:
            adapter.kautopsy_torch_end_wait(handle)

    adapter.kautopsy_torch_begin_wait.restype = ctypes.c_void_p
    work_class.wait = wait
