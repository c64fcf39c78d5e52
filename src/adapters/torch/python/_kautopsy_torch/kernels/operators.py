"""Custom operators. One that is written in Python may launch kernels, which are recorded in its place."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .simulated_cuda import Device

# Never freed, which would undo what they have registered.
libraries: list[Any] = []


def watch(torch: ModuleType, adapter: ctypes.CDLL, device: Device | None) -> None:
    names: set[bytes] = set()
    for_cuda: dict[tuple[str, str], Callable[..., Any]] = {}
    pass_over = ctypes.PyDLL(adapter._name).kautopsy_torch_pass_over
    register = torch.library.Library.impl

    def by_device(key: tuple[str, str], for_cpu: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            is_on_device = device and any(
                map(device.has, torch.utils._pytree.tree_leaves((arguments, named)))
            )
            return (for_cuda.get(key, for_cpu) if is_on_device else for_cpu)(*arguments, **named)

        return call

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **named: Any) -> Any:
        whole = op_name if isinstance(op_name, str) else op_name.name()
        name, _, overload = (whole if "::" in whole else f"{library.ns}::{whole}").partition(".")
        kind = dispatch_key or library.dispatch_key
        is_own = name.startswith(("aten::", "prims::")) or fn is torch.library.fallthrough_kernel
        may_launch = not is_own and (device is not None or "triton" in sys.modules)
        if may_launch and (kind in ("", "CUDA") or kind.startswith("Composite")):
            names.add(name.encode())
            pass_over((ctypes.c_char_p * len(names))(*names), len(names))
        if device and not is_own and kind == "CUDA":
            for_cuda[name, overload] = fn
        if device and not is_own and kind == "CPU":
            fn = by_device((name, overload), fn)
        return register(library, op_name, fn, dispatch_key, **named)

    def without_cpu_kernel(operator: Any, *arguments: Any, **named: Any) -> Any:
        function = for_cuda.get((operator._schema.name, operator._schema.overload_name))
        if function is None:
            raise NotImplementedError(
                f"kautopsy: {operator.name()} cannot be simulated, since it has only compiled code for a GPU"
            )
        return function(*arguments, **named)

    torch.library.Library.impl = impl
    if device:
        libraries.append(torch.library.Library("_", "IMPL"))
        libraries[-1].fallback(without_cpu_kernel, "CPU")
