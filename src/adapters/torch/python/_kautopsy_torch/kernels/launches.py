"""Records Triton's launches, and hands them to the simulator where that is to run or check them."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

TENSOR, INTEGER, REAL, TEXT = range(4)
# A launcher gets the grid, six more of Triton's own, and then the kernel's arguments.
FIRST_ARGUMENT = 9

bridge: ctypes.CDLL
adapter: ctypes.CDLL


class Value(ctypes.Union):
    _fields_ = (("integer", ctypes.c_int64), ("real", ctypes.c_double), ("text", ctypes.c_char_p))


class Argument(ctypes.Structure):
    """As in bridge/abi.h."""

    _anonymous_ = ("value",)
    _fields_ = (("kind", ctypes.c_uint8), ("value", Value))


def connect(loaded_bridge: ctypes.CDLL, loaded_adapter: ctypes.CDLL) -> None:
    global bridge, adapter
    bridge, adapter = loaded_bridge, loaded_adapter
    bridge.kautopsy_bridge_begin_launch.restype = ctypes.c_bool
    bridge.kautopsy_bridge_is_inside_operator.restype = ctypes.c_bool
    bridge.kautopsy_bridge_run_launch.restype = ctypes.c_char_p


@functools.cache
def definer() -> Any:
    """It keeps Python's lock."""
    define = ctypes.PyDLL(adapter._name).kautopsy_torch_define_kernel
    define.restype = ctypes.c_void_p
    return define


def packed(values: Sequence[Any]) -> ctypes.Array[Argument]:
    arguments = (Argument * len(values))()
    for argument, value in zip(arguments, values, strict=True):
        if isinstance(value, int):
            argument.kind, argument.integer = INTEGER, value
        elif isinstance(value, float):
            argument.kind, argument.real = REAL, value
        elif hasattr(value, "_cdata"):
            argument.kind, argument.integer = TENSOR, value._cdata
        else:
            argument.kind, argument.text = TEXT, str(value).encode(errors="replace")
    return arguments


class Kernel:
    """`names` has each argument's name and type, in the order that triton/kernels.h gives."""

    def __init__(self, name: str, code: str, names: Sequence[tuple[str, str]]) -> None:
        self.name = name
        texts = (ctypes.c_char_p * (2 * len(names)))(*(text.encode() for pair in names for text in pair))
        self.facts = ctypes.c_void_p(definer()(name.encode(), code.encode(), texts, len(names)))

    def launch(self, values: Sequence[Any], run_on_device: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        arguments, count = packed(values), len(values)
        is_recorded = bridge.kautopsy_bridge_begin_launch(self.facts, arguments, count)
        has_thrown = True
        try:
            run = adapter.kautopsy_torch_run_kernel
            if problem := bridge.kautopsy_bridge_run_launch(self.facts, arguments, count, run):
                raise RuntimeError(f"kautopsy: {self.name}: {problem.decode(errors='replace')}")
            result = run_on_device()
            has_thrown = False
            return result
        finally:
            if is_recorded:
                bridge.kautopsy_bridge_end_launch(has_thrown)


def tensor_in(value: Any) -> Any:
    """triton.reinterpret() wraps one. Of other things, only the address is known."""
    if hasattr(value, "_cdata"):
        return value
    if not hasattr(value, "data_ptr"):
        return value or 0
    base = getattr(value, "base", None)
    is_wrapper = hasattr(base, "_cdata") and base.data_ptr() == value.data_ptr()  # type: ignore[union-attr]
    return base if is_wrapper else value.data_ptr()


def parts_of(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    """Names and types, with the values that the IR takes for one argument."""
    if isinstance(kind, tuple):
        for index, (item_kind, item) in enumerate(zip(kind, value, strict=True)):
            yield from parts_of(f"{name}[{index}]", item_kind, item)
    elif kind.startswith("tensordesc"):
        sizes = [(f"shape[{axis}]", size) for axis, size in enumerate(value.shape)]
        sizes += [(f"strides[{axis}]", stride) for axis, stride in enumerate(value.strides)]
        yield name, kind, tensor_in(value.base)
        yield from ((f"{name}.{part}", "i64", size) for part, size in sizes)
        yield f"{name}.pads_with_nan", "u1", getattr(value, "padding", "") == "nan"
        # The kernel can also read them.
        yield from ((f"{name}.{part}", "repeated", size) for part, size in sizes)
    elif kind == "constexpr":
        constant = getattr(value, "value", value)
        is_plain = constant is None or isinstance(constant, (int, float, str))
        yield name, kind, constant if is_plain else getattr(constant, "__name__", None) or str(constant)
    else:
        yield name, kind, tensor_in(value) if kind.startswith("*") else value


class Launcher:
    """Stands for one compiled kernel."""

    def __init__(self, name: str, source: Any, code: str) -> None:
        self.name, self.signature, self.code = name, source.signature, code
        self.kernel: Kernel | None = None

    def values_of(self, given: Sequence[Any]) -> list[Any]:
        arguments = given[FIRST_ARGUMENT:]
        kinds = list(self.signature.items())
        # A kernel that was compiled by hand may be given no constants.
        if len(arguments) < len(kinds):
            kinds = [(name, kind) for name, kind in kinds if kind != "constexpr"]
        parts = [
            part
            for (name, kind), value in zip(kinds, arguments, strict=False)
            for part in parts_of(str(name), kind, value)
        ]
        parts.sort(key=lambda part: part[1] == "constexpr")
        parts += [(f"grid[{axis}]", "i32", operator.index(size)) for axis, size in enumerate(given[:3])]
        if self.kernel is None:
            self.kernel = Kernel(self.name, self.code, [(name, kind) for name, kind, _ in parts])
        return [value for _, _, value in parts]

    def launch(self, values: Sequence[Any], run_on_device: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        assert self.kernel is not None
        return self.kernel.launch(values, run_on_device)
