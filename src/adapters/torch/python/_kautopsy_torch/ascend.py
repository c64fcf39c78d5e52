"""What only torch-npu knows of its chip."""

from __future__ import annotations

import contextlib
import ctypes
from types import ModuleType

from . import backends

SATURATES = (
    b"this Ascend chip saturates: what overflows there becomes the largest finite number, "
    b"and not the infinity or NaN that kautopsy looks for"
)


def watch(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    def watch_backend(name: str, npu: ModuleType) -> None:
        def ask_chip() -> None:
            # An exception here would fail the program's first use of the device.
            with contextlib.suppress(Exception):
                if adapter.kautopsy_torch_seeks_nonfinite() and not npu.utils.is_support_inf_nan():
                    adapter.kautopsy_torch_unchecked(SATURATES)

        # Asking now would start the device, which the program may mean to do after a fork.
        if name == "npu" and hasattr(npu, "_lazy_call"):
            npu._lazy_call(ask_chip)

    backends.for_each(torch, watch_backend)
