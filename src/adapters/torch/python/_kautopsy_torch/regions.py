"""Work that does not go through operators: Inductor's compiled regions, and a shortcut for custom ones."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from .hooks import Finder


def watch_regions(graph_class: Any, torch: ModuleType, bridge: ctypes.CDLL) -> None:
    """The wrapper is below Dynamo and its guards, so it causes no recompilation."""
    call = graph_class.__call__
    bridge.kautopsy_bridge_begin_region.restype = ctypes.c_bool

    def addresses(values: Sequence[Any]) -> ctypes.Array[ctypes.c_void_p]:
        found = (value._cdata if isinstance(value, torch.Tensor) else 0 for value in values)
        return (ctypes.c_void_p * len(values))(*found)

    @functools.wraps(call)
    def watched(graph: Any, inputs: Sequence[Any]) -> Any:
        updated = (ctypes.c_bool * len(inputs))()
        for index in graph.mutated_input_idxs:
            updated[index] = True
        if not bridge.kautopsy_bridge_begin_region(addresses(inputs), updated, len(inputs)):
            return call(graph, inputs)
        try:
            results = call(graph, inputs)
        except BaseException:
            bridge.kautopsy_bridge_end_region(None, 0, True)
            raise
        listed = results if isinstance(results, (list, tuple)) else [results]
        bridge.kautopsy_bridge_end_region(addresses(listed), len(listed), False)
        return results

    graph_class.__call__ = watched


def dispatch_custom_operators(torch: ModuleType) -> None:
    """Newer releases call an operator that is written in Python directly, and announce nothing."""
    overload = torch._ops.OpOverload
    if hasattr(overload, "_can_enable_pyobj_dispatch"):
        overload._can_enable_pyobj_dispatch = lambda _: False
        for definition in list(torch._library.custom_ops.OPDEFS.values()):
            definition._opoverload._enable_pyobj_dispatch(False)


def watch(torch: ModuleType, finder: Finder, bridge: ctypes.CDLL, unchecked: Callable[[str], None]) -> None:
    def on_inductor(module: ModuleType) -> None:
        graph_class = getattr(module, "CompiledFxGraph", None)
        if graph_class is not None and graph_class.__module__ == module.__name__:
            watch_regions(graph_class, torch, bridge)
        elif module.__name__.endswith("output_code"):
            unchecked("this torch's compiled regions cannot be seen")

    dispatch_custom_operators(torch)
    # The class moved in torch 2.6.
    for name in ("codecache", "output_code"):
        finder.after_import(f"torch._inductor.{name}", on_inductor)
