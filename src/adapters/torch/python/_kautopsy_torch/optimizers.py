"""A process that makes an optimizer has training steps, long before it takes the first."""

from __future__ import annotations

import ctypes
import functools
from types import ModuleType
from typing import Any


def watch(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    plain_init = torch.optim.Optimizer.__init__

    @functools.wraps(plain_init)
    def init(*arguments: Any, **options: Any) -> None:
        adapter.kautopsy_torch_expect_training()
        plain_init(*arguments, **options)

    torch.optim.Optimizer.__init__ = init
