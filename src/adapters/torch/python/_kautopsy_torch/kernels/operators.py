"""Operators that are written in Python, and may launch kernels."""

from __future__ import annotations

import ctypes
import functools
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .simulated_cuda import Device

Function = Callable[..., Any]

# Never freed, which would undo what they have registered.
libraries: list[Any] = []


def with_wider_result(torch: ModuleType, name: str) -> Function:
    """Products with an `out_dtype` have kernels only for GPUs."""

    def product(*given: Any, out: Any = None, **named: Any) -> Any:
        *factors, dtype = given
        with torch.autocast("cpu", enabled=False):
            result = getattr(torch, name)(*(factor.float() for factor in factors), **named).to(dtype)
        return result if out is None else out.resize_(result.shape).copy_(result)

    return product


class CudaFunctions:
    """The simulated tensors reach the CPU's kernels, so those call the functions that were meant for CUDA."""

    def __init__(self, torch: ModuleType, device: Device, unchecked: Callable[[str], None]) -> None:
        self.torch, self.device, self.unchecked = torch, device, unchecked
        self.register = torch.library.Library.impl
        self.known: dict[str, Function] = {
            f"aten::{name}.{overload}": with_wider_result(torch, name)
            for name in ("mm", "bmm", "addmm", "baddbmm")
            for overload in ("dtype", "dtype_out")
        }
        libraries.append(torch.library.Library("_", "IMPL"))
        libraries[-1].fallback(self.without_cpu_kernel, "CPU")

    def without_cpu_kernel(self, operator: Any, *arguments: Any, **named: Any) -> Any:
        if operator.name() not in self.known:
            raise NotImplementedError(
                f"kautopsy: {operator.name()} cannot be simulated, since it has only compiled code for a GPU"
            )
        return self.known[operator.name()](*arguments, **named)

    def beside(self, name: str, for_cpu: Function) -> Function:
        def call(*arguments: Any, **named: Any) -> Any:
            chosen = self.known.get(name, for_cpu) if self.device.has_any((arguments, named)) else for_cpu
            return chosen(*arguments, **named)

        return call

    def override(self, library: Any, name: str, function: Function, with_keyset: bool) -> None:
        """For one of torch's own operators, as long as that library lives."""
        try:
            original = self.torch.library.get_kernel(name, "CPU")
        except (AttributeError, RuntimeError):
            self.unchecked(
                f"the function that replaces {name} on CUDA is not called with this release of torch"
            )
            return

        def call(keys: Any, *arguments: Any, **named: Any) -> Any:
            if not self.device.has_any((arguments, named)):
                return original.call_boxed(keys, *arguments, **named)
            return function(*([keys] if with_keyset else []), *arguments, **named)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.register(library, name, call, "CPU", with_keyset=True, allow_override=True)


def watch(
    torch: ModuleType, adapter: ctypes.CDLL, device: Device | None, unchecked: Callable[[str], None]
) -> None:
    """A custom operator is passed over, so that its kernels are recorded in its place."""
    names: set[bytes] = set()
    pass_over = ctypes.PyDLL(adapter._name).kautopsy_torch_pass_over
    register = torch.library.Library.impl
    for_cuda = device and CudaFunctions(torch, device, unchecked)

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **named: Any) -> Any:
        name = op_name if isinstance(op_name, str) else op_name.name()
        name = (name if "::" in name else f"{library.ns}::{name}").removesuffix(".default")
        kind = (
            "fallthrough" if fn is torch.library.fallthrough_kernel else dispatch_key or library.dispatch_key
        )
        if name.startswith(("aten::", "prims::")):
            if for_cuda and kind == "CUDA":
                for_cuda.override(library, name, fn, named.get("with_keyset", False))
            return register(library, op_name, fn, dispatch_key, **named)
        if (device or "triton" in sys.modules) and (kind in ("", "CUDA") or kind.startswith("Composite")):
            names.add(name.partition(".")[0].encode())
            pass_over((ctypes.c_char_p * len(names))(*names), len(names))
        if for_cuda and kind == "CUDA":
            for_cuda.known[name] = fn
        if for_cuda and kind == "CPU":
            fn = for_cuda.beside(name, fn)
        return register(library, op_name, fn, dispatch_key, **named)

    torch.library.Library.impl = impl
