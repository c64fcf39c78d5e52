"""Frameworks whose operators are not recorded. A run must not look clean for that."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import sys

from . import hooks

NAMES = {"jax": "JAX", "onnxruntime": "ONNX Runtime"}


def reasons() -> list[str]:
    loaded = (name for module, name in NAMES.items() if sys.modules.get(module))
    return [f"{name} is in the process, and its operators are not seen" for name in loaded]


def list_as_unchecked() -> None:
    from .attach import ADAPTER

    with contextlib.suppress(OSError):
        for reason in reasons():
            ctypes.CDLL(str(ADAPTER)).kautopsy_torch_unseen(reason.encode())


def on_import(_module: object) -> None:
    if hooks.attachment().is_made:
        list_as_unchecked()
    else:
        # The adapter would load the system's C++ library, which may be too old for what is imported next.
        atexit.register(list_as_unchecked)


def watch(finder: hooks.Finder) -> None:
    for module in NAMES:
        finder.after_import(module, on_import)
