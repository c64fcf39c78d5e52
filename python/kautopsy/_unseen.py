"""What a block cannot see, because it was there before the block."""

import sys
from pathlib import Path
from typing import Any


def late_runtimes() -> list[str]:
    """They take a layer or another driver only when they start."""
    libraries = Path("/proc/self/maps").read_bytes()
    reasons = []
    if b"/libOpenCL" in libraries and b"/libkautopsy-opencl.so" not in libraries:
        reasons.append(
            "OpenCL is loaded, and its launches are seen only if its first call is inside a watched block; "
            "start the program with `kautopsy run`"
        )
    has_other_client = "torch" not in sys.modules or {"cupy", "numba.cuda", "pycuda"} & sys.modules.keys()
    if b"/libcuda.so" in libraries and b"/kautopsy/cuda/" not in libraries and has_other_client:
        reasons.append(
            "CUDA is loaded, and of its launches only PyTorch's operators are seen; "
            "start the program with `kautopsy run --cuda`"
        )
    return reasons


def child_processes() -> dict[int, bool]:
    """Those of multiprocessing, and whether each is a fork of this one."""
    children: dict[int, bool] = {}
    if module := sys.modules.get("multiprocessing"):
        for child in module.active_children():
            starter: Any = getattr(child, "_popen", None)
            children[child.pid] = getattr(starter, "method", None) == "fork"
    # Its own children have its environment, and not the block's.
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if pid := getattr(server, "_forkserver_pid", None):
        children[pid] = False
    return children


def earlier_processes(pids: set[int]) -> list[str]:
    if not pids:
        return []
    listed = ", ".join(map(str, sorted(pids)))
    return [f"child processes that were started before the block are not watched by it: {listed}"]
