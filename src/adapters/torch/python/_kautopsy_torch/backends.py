"""The modules of torch's devices, such as torch.cuda. An extension may add one at any time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType


def for_each(torch: ModuleType, visit: Callable[[str, ModuleType], None]) -> None:
    for name in ("cuda", "xpu", "mtia", "accelerator", torch._C._get_privateuse1_backend_name()):
        if name in vars(torch):
            visit(name, vars(torch)[name])
    register = torch._register_device_module

    @functools.wraps(register)
    def register_device_module(device_type: str, module: ModuleType) -> None:
        register(device_type, module)
        visit(torch.device(device_type).type, module)

    torch._register_device_module = register_device_module  # type: ignore[attr-defined]
