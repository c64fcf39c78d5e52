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

HOST, PINNED, DEVICE, ARRIVING = range(4)


class Device:
    def __init__(self, torch: ModuleType, adapter: ctypes.CDLL) -> None:
        self.torch, self.adapter = torch, adapter
        self.library = ctypes.PyDLL(str(build.built_bridge(torch, build.SIMULATED_DEVICE)))
        self.library.kautopsy_device_home_of.argtypes = [ctypes.c_void_p]
        self.library.kautopsy_device_start(adapter.kautopsy_torch_note_storage)

    def home_of(self, tensor: Any) -> int:
        return int(self.library.kautopsy_device_home_of(tensor._cdata))

    def has(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor) and self.home_of(value) >= DEVICE

    def has_any(self, values: object) -> bool:
        """Those that an operator is still making do not count."""
        leaves = self.torch.utils._pytree.tree_leaves(values)
        return any(isinstance(leaf, self.torch.Tensor) and self.home_of(leaf) == DEVICE for leaf in leaves)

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

    torch.Tensor.type_as = lambda tensor, other: to(tensor, other)
    real_as_tensor = torch.as_tensor

    @functools.wraps(real_as_tensor)
    def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Any:
        if isinstance(data, torch.Tensor) and device is not None:
            return to(data, device, dtype)
        return real_as_tensor(data, dtype=dtype, device=device)

    vars(torch)["as_tensor"] = as_tensor
    torch.jit._builtins._register_builtin(as_tensor, "aten::as_tensor")

    def on_own_device(make: Callable[..., Any]) -> Callable[..., Any]:
        def made(tensor: Any, /, *arguments: Any, **named: Any) -> Any:
            place = named.get("device")
            result = make(tensor, *arguments, **named)
            return (
                to(result, tensor.device if place is None else place)
                if type(result) is torch.Tensor
                else result
            )

        return made

    for name in ("new", "new_tensor", "new_empty", "new_zeros", "new_ones", "new_full"):
        setattr(torch.Tensor, name, on_own_device(getattr(torch.Tensor, name)))


def save_and_load(torch: ModuleType, device: Device) -> None:
    def bytes_of(storage: Any) -> Any:
        return torch.empty(0, dtype=torch.uint8, device="cpu").set_(
            getattr(storage, "_untyped_storage", storage)
        )

    def tag(storage: Any) -> str | None:
        return "cuda:0" if storage.device.type == "cpu" and device.has(bytes_of(storage)) else None

    def restore(storage: Any, location: str) -> Any:
        return bytes_of(storage).cuda().untyped_storage() if location.startswith("cuda") else None

    torch.serialization.register_package(5, tag, restore)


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
    save_and_load(torch, device)
    mirror_autocast(torch)
    cuda_calls.install(torch, finder)
    # Inductor would build for a GPU. Without it, a compiled function's own kernels are launched one by one.
    os.environ["TORCHDYNAMO_DISABLE"] = "1"
    return device
