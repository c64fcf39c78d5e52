"""What --audit needs from Python: the optimizers' steps, the replicas and the checkpoints."""

from __future__ import annotations

import ctypes
import os
import random
import sys
from collections.abc import Callable
from types import ModuleType

from ..hooks import Finder

# C holds only their addresses.
callbacks: list[object] = []


def state_of_generators(torch: ModuleType) -> int:
    """Changes when the program draws a number, unless that comes from a generator of its own."""
    states: list[object] = [random.getstate()]
    if "numpy.random" in sys.modules:
        _, key, *position = sys.modules["numpy.random"].get_state()
        states += [key.tobytes(), *position]
    generators = [torch.default_generator, *getattr(torch.cuda, "default_generators", ())]
    states += [bytes(generator.get_state().tolist()) for generator in generators]
    return hash(tuple(states))


def watch(
    torch: ModuleType,
    finder: Finder,
    bridge: ctypes.CDLL,
    adapter: ctypes.CDLL,
    unchecked: Callable[[str], None],
) -> None:
    if not adapter.kautopsy_torch_audits():
        return
    from . import checkpoints, health

    def generators() -> int:
        was_serving = bridge.kautopsy_bridge_serve(True)
        try:
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                return state_of_generators(torch)
        except Exception:
            # What cannot be told counts as a draw.
            return int.from_bytes(os.urandom(8), "little")
        finally:
            bridge.kautopsy_bridge_serve(was_serving)

    callbacks.append(ctypes.CFUNCTYPE(ctypes.c_uint64)(generators))
    adapter.kautopsy_torch_watch_generators(callbacks[-1])
    health.watch(finder, bridge, adapter, unchecked)
    finder.after_import(
        "torch.utils.checkpoint", lambda module: checkpoints.watch(module, adapter, unchecked)
    )
