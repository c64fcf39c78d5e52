"""Makes the tensors that bridge/simulated_device.cpp has marked say that they are on "cuda"."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import build
from ..hooks import Finder
from . import cuda_calls

HOST, PINNED, DEVICE = range(3)


class Device:
    def __init__(self, torch: ModuleType, adapter: ctypes.CDLL) -> None:
        self.torch, self.adapter = torch, adapter
        self.library = ctypes.PyDLL(str(build.built_bridge(torch, build.SIMULATED_DEVICE)))
        self.library.kautopsy_device_home_of.argtypes = [ctypes.c_void_p]
        self.library.kautopsy_device_start(adapter.kautopsy_torch_note_storage)

    def home_of(self, tensor: Any) -> int:
        return int(self.library.kautopsy_device_home_of(tensor._cdata))

    def has(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor) and self.home_of(value) == DEVICE

    def while_copying_to_host(self, action: Callable[[], Any]) -> Any:
        self.library.kautopsy_device_copy_to_host(True)
        self.adapter.kautopsy_torch_copy_to_host(True)
        try:
            return action()
        finally:
            self.library.kautopsy_device_copy_to_host(False)
            self.adapter.kautopsy_torch_copy_to_host(False)


def answer_for_tensors(torch: ModuleType, device: Device) -> None:
    def answer(name: str, on_device: object) -> None:
        real = getattr(torch.Tensor, name)
        setattr(
            torch.Tensor,
            name,
            property(lambda tensor: on_device if device.has(tensor) else real.__get__(tensor)),
        )

    answer("device", torch.device("cuda", 0))
    answer("is_cuda", True)
    answer("is_cpu", False)
    get_device = torch.Tensor.get_device
    torch.Tensor.get_device = lambda tensor: 0 if device.has(tensor) else get_device(tensor)
    torch.Tensor.is_pinned = lambda tensor, *_, **__: device.home_of(tensor) == PINNED
    torch.Tensor.pin_memory = lambda tensor, *_, **__: torch.empty_like(tensor, pin_memory=True).copy_(tensor)


def move_tensors(torch: ModuleType, device: Device) -> None:
    real_to = torch.Tensor.to

    def copied(tensor: Any, to_device: bool, **options: Any) -> Any:
        if to_device:
            return real_to(tensor, "cuda", **options)
        return device.while_copying_to_host(lambda: real_to(tensor, "cpu", copy=True, **options))

    class Transfer(torch.autograd.Function):  # type: ignore[misc, name-defined]
        """Its gradient goes back to where the tensor came from."""

        @staticmethod
        def forward(context: Any, tensor: Any, to_device: bool, options: dict[str, Any]) -> Any:
            context.to_device, context.dtype = to_device, tensor.dtype
            return copied(tensor, to_device, **options)

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return gradient.to("cpu" if context.to_device else "cuda", context.dtype), None, None

    @functools.wraps(real_to)
    def to(tensor: Any, /, *arguments: Any, **named: Any) -> Any:
        given = [*arguments, *named.values()]
        like = next((value for value in given if isinstance(value, torch.Tensor)), None)
        place = named.get("device", arguments[0] if arguments else None) if like is None else like.device
        if isinstance(place, int) and not isinstance(place, bool):
            place = f"cuda:{place}"
        target = torch.device(place) if isinstance(place, (str, torch.device)) else None
        if target is None or target.type not in ("cpu", "cuda") or target.index or tensor.is_meta:
            return real_to(tensor, *arguments, **named)
        dtype = next((value for value in given if isinstance(value, torch.dtype)), None)
        options = {
            "dtype": dtype if like is None else like.dtype,
            "memory_format": named.get("memory_format"),
        }
        to_device = target.type == "cuda"
        if to_device == device.has(tensor):
            flags = [value for value in arguments if isinstance(value, bool)]
            return real_to(tensor, "cpu", copy=named.get("copy", flags[1:] == [True]), **options)
        if tensor.requires_grad and torch.is_grad_enabled():
            return Transfer.apply(tensor, to_device, options)
        return copied(tensor, to_device, **options)

    def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, memory_format: Any = None) -> Any:
        return to(tensor, "cuda" if device is None else device, memory_format=memory_format)

    torch.Tensor.to, torch.Tensor.cuda = to, cuda
    torch.Tensor.cpu = lambda tensor, memory_format=None: to(tensor, "cpu", memory_format=memory_format)

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        return cuda(torch.empty(0, dtype=torch.uint8).set_(storage)).untyped_storage()

    torch.serialization.register_package(5, lambda _: None, restore)


def mirror_autocast(torch: ModuleType) -> None:
    def mirror(name: str) -> None:
        real = getattr(torch, name)

        def setter(*arguments: Any) -> None:
            real(*arguments)
            if len(arguments) == 1 or arguments[0] == "cuda":
                real("cpu", arguments[-1])

        setattr(torch, name, setter)

    mirror("set_autocast_enabled")
    mirror("set_autocast_dtype")


def install(torch: ModuleType, finder: Finder, adapter: ctypes.CDLL) -> Device:
    device = Device(torch, adapter)
    answer_for_tensors(torch, device)
    move_tensors(torch, device)
    mirror_autocast(torch)
    cuda_calls.install(torch, finder)
    # Inductor would build for a GPU. Without it, a compiled function's own kernels are launched one by one.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    return device
