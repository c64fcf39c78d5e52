"""Tells the adapter where a checkpoint's forward pass and its recomputations begin and end.

`checkpoint` itself stays as it is, since Dynamo knows that function.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import torch


class Checkpoint:
    def __init__(self, adapter: ctypes.CDLL) -> None:
        self.adapter = adapter
        self.handle = ctypes.c_void_p(adapter.kautopsy_torch_new_checkpoint())

    def __del__(self) -> None:
        self.adapter.kautopsy_torch_release_checkpoint(self.handle)


def watch_reentrant(function_class: Any, adapter: ctypes.CDLL) -> None:
    plain_forward = function_class.forward

    @functools.wraps(plain_forward)
    def forward(context: Any, function: Any, *rest: Any) -> Any:
        if torch.compiler.is_compiling():
            return plain_forward(context, function, *rest)
        checkpoint, has_run = Checkpoint(adapter), False

        def run(*arguments: Any) -> Any:
            nonlocal has_run
            adapter.kautopsy_torch_enter_checkpoint(checkpoint.handle, has_run)
            has_run = True
            try:
                return function(*arguments)
            finally:
                adapter.kautopsy_torch_leave_checkpoint()

        return plain_forward(context, run, *rest)

    function_class.forward = staticmethod(forward)


def watch_context(context_class: Any, adapter: ctypes.CDLL, is_recomputation: bool) -> None:
    """The first argument of each is the frame that both passes share, or a weak reference to it."""
    plain_init, plain_enter, plain_exit = (
        getattr(context_class, name) for name in ("__init__", "__enter__", "__exit__")
    )

    def init(self: Any, frame: Any, *rest: Any, **options: Any) -> None:
        plain_init(self, frame, *rest, **options)
        if torch.compiler.is_compiling():
            return
        if not is_recomputation:
            frame.kautopsy_checkpoint = Checkpoint(adapter)
        self.kautopsy_checkpoint = getattr(
            frame() if is_recomputation else frame, "kautopsy_checkpoint", None
        )

    def enter(self: Any) -> Any:
        result = plain_enter(self)
        if checkpoint := getattr(self, "kautopsy_checkpoint", None):
            adapter.kautopsy_torch_enter_checkpoint(checkpoint.handle, is_recomputation)
        return result

    def leave(self: Any, *error: Any) -> Any:
        if getattr(self, "kautopsy_checkpoint", None):
            adapter.kautopsy_torch_leave_checkpoint()
        return plain_exit(self, *error)

    context_class.__init__, context_class.__enter__, context_class.__exit__ = init, enter, leave


def watch(module: Any, adapter: ctypes.CDLL, unchecked: Callable[[str], None]) -> None:
    adapter.kautopsy_torch_new_checkpoint.restype = ctypes.c_void_p
    try:
        watch_reentrant(module.CheckpointFunction, adapter)
        watch_context(module._checkpoint_hook, adapter, False)
        watch_context(module._recomputation_hook, adapter, True)
    except AttributeError:
        unchecked("this torch's checkpoints cannot be seen, so their recomputations are not compared")
