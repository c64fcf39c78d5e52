"""For python/kautopsy, which attaches late and records only inside its blocks."""

from __future__ import annotations

import ctypes
import functools
import sys

from . import attach, exceptions, hooks, other_frameworks, settings


@functools.cache
def adapter() -> ctypes.CDLL:
    return ctypes.CDLL(str(attach.ADAPTER))


class Blocks:
    def __init__(self, listener: object) -> None:
        """The C function `listener` hears of errors."""
        self.listener = listener
        self.attachment = hooks.attachment()
        self.attachment.afterwards = self.listen
        self.failed_earlier = False

    def listen(self) -> None:
        if attach.bridge:
            adapter().kautopsy_torch_listen(self.listener)
            attach.bridge.kautopsy_bridge_observe(True)

    def enter(self) -> None:
        self.attachment.is_resting = False
        self.failed_earlier = self.attachment.is_made and not attach.bridge
        self.listen()
        if "torch" not in sys.modules:
            self.attachment.await_torch()
        elif (torch := sys.modules["torch"]) and not self.attachment.is_made:
            # The program's modes, such as a default device, would stand in the way of the self-test.
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                self.attachment.make(torch)

    def catch_up(self, may_be_compared: bool) -> list[str]:
        """Waits for the devices' results, and returns the reasons why there are none."""
        if attach.bridge:
            adapter().kautopsy_torch_catch_up()
            if may_be_compared:
                settings.record(sys.modules["torch"], adapter())
        reasons = other_frameworks.reasons()
        if self.failed_earlier:
            reasons.append(
                f"NO PYTORCH OPERATOR IS RECORDED: `kautopsy doctor --python {sys.executable}` says why"
            )
        return reasons

    def end_with(self, error: Exception) -> None:
        if attach.bridge:
            exceptions.Exceptions(sys.modules["torch"], adapter()).end_with(error)

    def leave(self, rests: bool) -> None:
        """The last block has ended."""
        self.attachment.is_resting = rests
        if attach.bridge:
            adapter().kautopsy_torch_listen(None)
            attach.bridge.kautopsy_bridge_observe(not rests)
            if rests:
                adapter().kautopsy_torch_rest()
