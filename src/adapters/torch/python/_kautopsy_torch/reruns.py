"""Keeps what Dynamo gives to Inductor, so that a region which makes an error can be run again uncompiled."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, ClassVar

from .exceptions import Frame


class Rerun(ctypes.Structure):
    _fields_: ClassVar = [
        *((name, ctypes.c_char_p) for name in ("problem", "op", "node", "module", "dtype")),
        ("frames", ctypes.POINTER(Frame)),
        ("frame_count", ctypes.c_size_t),
        ("ingredients", ctypes.POINTER(ctypes.c_double)),
        ("ingredient_count", ctypes.c_size_t),
        ("value", ctypes.c_uint8),
        ("given", ctypes.c_uint8),
    ]


def described(maker: Any, problem: str) -> Rerun:
    if maker is None:
        return Rerun(os.fsencode(problem), b"", b"", None, b"")
    frames = [Frame(os.fsencode(file), os.fsencode(name), line) for file, line, name in maker.place.frames]
    module = maker.place.module
    return Rerun(
        *map(os.fsencode, ("", maker.op, maker.node)),
        module and os.fsencode(module),
        maker.dtype.encode(),
        (Frame * len(frames))(*frames),
        len(frames),
        (ctypes.c_double * len(maker.ingredients))(*maker.ingredients),
        len(maker.ingredients),
        maker.value,
        sum(1 << value for value in maker.given),
    )


class Call:
    """One call of a compiled graph, with the settings that it began under."""

    def __init__(self, torch: ModuleType, graph: Any, inputs: Sequence[Any]) -> None:
        self.torch, self.graph, self.inputs = torch, graph, inputs
        self.tensors = [one for one in inputs if isinstance(one, torch.Tensor)]
        self.versions = self.versions_now()
        self.has_grad = torch.is_grad_enabled()
        self.device = next((one.device for one in self.tensors if not one.is_cpu), torch.device("cpu"))
        self.has_autocast = torch.is_autocast_enabled(self.device.type)
        self.autocast_dtype = torch.get_autocast_dtype(self.device.type)

    def versions_now(self) -> list[int]:
        return [0 if one.is_inference() else one._version for one in self.tensors]

    def changed_inputs(self) -> list[Any]:
        pairs = zip(self.tensors, self.versions, self.versions_now(), strict=True)
        return [tensor for tensor, before, now in pairs if before != now]

    @contextlib.contextmanager
    def unnoticed(self) -> Iterator[None]:
        """The program's random numbers, modes and hooks stay as they are."""
        torch, kind = self.torch, self.device.type
        with (
            warnings.catch_warnings(),
            torch.random.fork_rng([] if kind == "cpu" else [self.device], device_type=kind),
            torch.utils._python_dispatch._disable_current_modes(),
            torch.set_grad_enabled(self.has_grad),
            torch.autocast(kind, self.autocast_dtype, self.has_autocast, cache_enabled=False),
            torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved),
        ):
            warnings.simplefilter("ignore")
            yield

    def run_again(self, gradients: dict[int, Any] | None) -> Rerun:
        try:
            from . import uncompiled

            with self.unnoticed():
                maker = uncompiled.find_maker(self.graph, self.inputs, gradients)
        except Exception as error:
            cause = str(error).partition("\n")[0]
            is_ours = type(error).__name__ == "NotRepeatable"
            return described(None, cause if is_ours else f"running it uncompiled failed: {cause}")
        if self.changed_inputs() and (maker is None or maker.value in maker.given):
            return described(None, "its inputs have been overwritten")
        return described(maker, "")


def watch(torch: ModuleType, bridge: ctypes.CDLL, adapter: ctypes.CDLL) -> None:
    backend = torch._TorchCompileInductorWrapper
    compile_graph = backend.__call__
    take_error = adapter.kautopsy_torch_take_error_of_region
    take_error.restype = ctypes.c_uint64

    def explain(call: Call, gradients: Callable[[], dict[int, Any] | None]) -> None:
        if incident := take_error():
            bridge.kautopsy_bridge_suspend(1)
            try:
                found = call.run_again(gradients())
            finally:
                bridge.kautopsy_bridge_suspend(-1)
            adapter.kautopsy_torch_record_rerun(ctypes.c_uint64(incident), ctypes.byref(found))

    def await_backward(call: Call, results: Sequence[Any]) -> None:
        nodes = {
            index: one.grad_fn
            for index, one in enumerate(results)
            if isinstance(one, torch.Tensor) and type(one.grad_fn).__name__ == "CompiledFunctionBackward"
        }
        # The hook would keep its own node alive through an input that the graph has updated.
        if not nodes or any(one.requires_grad for one in call.changed_inputs()):
            return
        numbers, calls = {index: results[index].output_nr for index in nodes}, [call]

        def after_backward(_: Any, given: Sequence[Any]) -> None:
            if calls:
                explain(
                    calls.pop(),
                    lambda: {index: given[at] for index, at in numbers.items() if given[at] is not None},
                )

        next(iter(nodes.values())).register_hook(torch._dynamo.disable(after_backward))

    @functools.wraps(compile_graph)
    def compile_and_keep(self: Any, graph: Any, *arguments: Any, **options: Any) -> Any:
        compiled = compile_graph(self, graph, *arguments, **options)
        if not isinstance(compiled, FunctionType) or not adapter.kautopsy_torch_may_seek_nonfinite():
            return compiled
        # A device tells its results when the inputs have gone.
        is_late = not adapter.kautopsy_torch_is_synchronous() and any(
            isinstance(one, torch.Tensor) and not one.is_cpu for one in arguments[0]
        )
        if is_late or getattr(torch._dynamo.config, "compiled_autograd", False):
            return compiled

        @functools.wraps(compiled)
        def run(*inputs: Any) -> Any:
            call = Call(torch, graph, inputs)
            take_error()
            results = compiled(*inputs)
            explain(call, lambda: None)
            await_backward(call, results)
            return results

        return run

    backend.__call__ = compile_and_keep
