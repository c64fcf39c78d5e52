"""Connects the bridge to the adapter, once torch is there."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from . import (
    ascend,
    audit,
    build,
    exceptions,
    graphs,
    modules,
    optimizers,
    other_frameworks,
    regions,
    reruns,
    settings,
    waits,
    workers,
)
from .hooks import Finder
from .kernels import launches, operators, real_triton, simulated_cuda, simulated_triton

ADAPTER = Path(__file__).parents[2] / "libkautopsy-torch.so"

# None until it has passed its test.
bridge: ctypes.CDLL | None = None


def self_test(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    """A bridge for another build of torch can load, and see nothing."""
    numbers = torch.full((3,), -1.0, dtype=torch.float32, device="cpu")
    line = sys._getframe().f_lineno + 1
    numbers.sqrt()
    if not adapter.kautopsy_torch_end_test(b"aten::sqrt", line, 3):
        raise build.Unusable("it missed a planted NaN in its self-test, so this torch is not supported yet")


def connect(torch: ModuleType, adapter: ctypes.CDLL) -> ctypes.CDLL:
    if sys.version_info < (3, 10):  # noqa: UP036
        raise build.Unusable("it needs Python 3.10 or later")
    module_call = getattr(torch.nn.Module, "_wrapped_call_impl", None)
    if module_call is None:
        raise build.Unusable("it needs a newer torch")
    loaded = ctypes.CDLL(str(build.built_bridge(torch)))
    loaded.kautopsy_bridge_services.restype = adapter.kautopsy_torch_begin_test.restype = ctypes.c_void_p
    table = adapter.kautopsy_torch_begin_test(ctypes.c_void_p(loaded.kautopsy_bridge_services()))
    loaded.kautopsy_bridge_start(ctypes.c_void_p(table), ctypes.py_object(module_call.__code__))
    self_test(torch, adapter)
    return loaded


def finish_first_at_exit(finish: Callable[[], None]) -> None:
    """Other exit handlers shut devices down. The last one that is registered runs first."""

    def move_to_front() -> None:
        atexit.unregister(finish)
        atexit.register(finish)

    atexit.register(finish)
    # Its handlers run before all of atexit's.
    threading._register_atexit(move_to_front)  # type: ignore[attr-defined]


def attach(torch: ModuleType, finder: Finder) -> None:
    global bridge
    try:
        adapter = ctypes.CDLL(str(ADAPTER))
    except OSError as error:
        print(f"kautopsy: PyTorch is not recorded: {error}", file=sys.stderr)
        return
    version = str(getattr(torch, "__version__", "unknown"))
    folder = os.path.dirname(torch.__file__ or "")
    if not adapter.kautopsy_torch_attach(*map(os.fsencode, (sys.executable, version, folder))):
        return

    def unchecked(reason: str) -> None:
        adapter.kautopsy_torch_unchecked(os.fsencode(reason))

    other_frameworks.list_as_unchecked()
    try:
        device = (
            simulated_cuda.install(torch, finder, adapter) if adapter.kautopsy_torch_simulates() else None
        )
        bridge = connect(torch, adapter)
        launches.connect(bridge, adapter)
        if device:
            simulated_triton.install(torch, finder, unchecked)
        else:
            real_triton.watch(finder, unchecked)
        if device or adapter.kautopsy_torch_checks():
            operators.watch(torch, adapter, device, unchecked)
        regions.watch(torch, finder, bridge, unchecked)
        reruns.watch(torch, bridge, adapter)
        graphs.watch(torch, bridge, unchecked)
        modules.watch(torch, bridge, adapter, unchecked)
        settings.watch(torch, adapter)
        ascend.watch(torch, adapter)
        waits.watch(torch, finder, adapter)
        optimizers.watch(torch, adapter)
        workers.watch(finder, adapter)
        exceptions.watch(torch, finder, adapter)
        audit.watch(torch, finder, bridge, adapter, unchecked)
        finish_first_at_exit(adapter.kautopsy_torch_finish)
    except Exception as error:
        reason = f"NO PYTORCH OPERATOR IS RECORDED: the adapter for torch {version} cannot be used: {error}"
        print(f"kautopsy: {reason}", file=sys.stderr)
        unchecked(reason)
