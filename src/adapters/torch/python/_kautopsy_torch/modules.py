"""For --level module: each call of a module becomes a launch, once it has returned."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

MOST_TENSORS = 32
DEEPEST_NESTING = 3
# Other numbers of a module may be counters or timings, which differ between any two runs.
CONSTANT = re.compile(r"(^|_)(eps|epsilon|scale|scaling|slope|alpha|beta|theta|temperature|p)$")


def tensors_in(value: object, name: str, kind: type, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if isinstance(value, kind):
        yield name, value
    elif depth < DEEPEST_NESTING and isinstance(value, (tuple, list, dict)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(item, f"{name}.{key}" if name else str(key), kind, depth + 1)


def watch(
    torch: ModuleType, bridge: ctypes.CDLL, adapter: ctypes.CDLL, unchecked: Callable[[str], None]
) -> None:
    if not adapter.kautopsy_torch_inspects_modules():
        return
    adapter.kautopsy_torch_define_module.restype = ctypes.c_void_p

    @functools.cache
    def facts_of(kind: str, names: tuple[str, ...], inputs: int, outputs: int) -> ctypes.c_void_p:
        listed = (ctypes.c_char_p * len(names))(*(name.encode(errors="replace") for name in names))
        return ctypes.c_void_p(
            adapter.kautopsy_torch_define_module(kind.encode(), listed, len(names), inputs, outputs)
        )

    def note(module: Any, arguments: tuple[Any, ...], named: dict[str, Any], result: object) -> None:
        inputs = [*tensors_in(arguments, "input", torch.Tensor), *tensors_in(named, "", torch.Tensor)]
        outputs = list(tensors_in(result, "output", torch.Tensor))
        del inputs[MOST_TENSORS:], outputs[MOST_TENSORS:]
        tensors = inputs + outputs
        constants = [
            (name, value)
            for name, value in vars(module).items()
            if type(value) is float and CONSTANT.search(name)
        ]
        names = tuple(name for name, _ in tensors + constants)
        facts = facts_of(module._get_name(), names, len(inputs), len(outputs))
        if outputs and facts:
            addresses = (ctypes.c_void_p * len(tensors))(*(tensor._cdata for _, tensor in tensors))
            numbers = (ctypes.c_double * len(constants))(*(value for _, value in constants))
            bridge.kautopsy_bridge_note_call(facts, addresses, len(tensors), numbers, len(constants))

    call = torch.nn.Module._call_impl

    @functools.wraps(call)
    def watched(module: Any, /, *arguments: Any, **named: Any) -> Any:
        result = call(module, *arguments, **named)
        if not torch.compiler.is_compiling():
            try:
                note(module, arguments, named, result)
            except Exception as error:
                unchecked(f"a call of {type(module).__name__} was not recorded: {error}")
        return result

    torch.nn.Module._call_impl = watched
