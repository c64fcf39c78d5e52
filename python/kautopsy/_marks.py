"""Calls of the C API. Each does nothing unless the process is recorded."""

import contextlib
import ctypes
import functools
import operator
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ._installation import prefix

# As in kautopsy.h.
RECORDING, NONFINITE, STATS, TENSORS = 1, 2, 4, 8
MODES = NONFINITE | STATS | TENSORS

SHARED_WITH_PROBE = ("libgcc_s.so.1", "libstdc++.so.6", "libzstd.so.1", "liblzma.so.5", "libpcre2-8.so.0")

is_recorded_throughout = bool(os.environ.get("KAUTOPSY_OUTPUT"))
has_warned = False


def prefer_own_libraries() -> None:
    """The probe would load the system's, which are too old for what a conda environment imports later."""
    for name in SHARED_WITH_PROBE:
        try:
            ctypes.CDLL(name, os.RTLD_NOLOAD)
        except OSError:
            with contextlib.suppress(OSError):
                ctypes.CDLL(os.path.join(sys.base_prefix, "lib", name))


@functools.cache
def load() -> ctypes.CDLL | None:
    prefer_own_libraries()
    loaded = ctypes.CDLL(str(prefix() / "lib/libkautopsy.so.1"))
    loaded.kautopsy_last_error.restype = ctypes.c_char_p
    return loaded if loaded.kautopsy_get_switches() & RECORDING else None


def library() -> ctypes.CDLL | None:
    """A watched block sets the variable too."""
    if not is_recorded_throughout and not os.environ.get("KAUTOPSY_OUTPUT"):
        return None
    return load()


def call(name: str, *arguments: object) -> None:
    if (loaded := library()) and getattr(loaded, f"kautopsy_{name}")(*arguments) != 0:
        raise ValueError(f"kautopsy: {loaded.kautopsy_last_error().decode(errors='replace')}")


def is_recording() -> bool:
    return library() is not None


def modes(nonfinite: bool, stats: bool, tensors: bool) -> int:
    return NONFINITE * bool(nonfinite) | STATS * bool(stats) | TENSORS * bool(tensors)


def switches() -> int:
    loaded = library()
    return loaded.kautopsy_get_switches() if loaded else 0


def warn_if_idle(mark: str, depth: int) -> None:
    """Once in a process."""
    global has_warned
    if has_warned or is_recording():
        return
    has_warned = True
    message = (
        f"kautopsy.{mark}() does nothing, since this process is not recorded; "
        "use `with kautopsy.watch():`, or start it with `kautopsy run`"
    )
    try:
        warnings.warn(message, RuntimeWarning, stacklevel=depth + 2)
    except RuntimeWarning:
        # A mark must not fail a program that turns warnings into errors.
        print(message, file=sys.stderr)


def step(number: int) -> None:
    """Says which step begins. From then on the optimizer's steps are not counted."""
    if not 0 <= operator.index(number) < 2**64:
        raise ValueError(f"a step is a number from 0, not {number}")
    warn_if_idle("step", 1)
    call("set_step", ctypes.c_uint64(number))


@contextmanager
def range(name: str) -> Iterator[None]:
    """Names what this thread launches inside the block. Ranges nest."""
    warn_if_idle("range", 2)
    call("push_range", name.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        call("pop_range")


@contextmanager
def switched(bits: int, on: bool) -> Iterator[None]:
    changed = bits & (~switches() if on else switches())
    call("set_switches", changed, on)
    try:
        yield
    finally:
        call("set_switches", changed, not on)


@contextmanager
def inspect(*, nonfinite: bool = False, stats: bool = False, tensors: bool = False) -> Iterator[None]:
    """Turns modes on for all threads inside the block; `nonfinite` if none is named."""
    warn_if_idle("inspect", 2)
    with switched(modes(nonfinite, stats, tensors) or NONFINITE, True):
        yield


@contextmanager
def pause() -> Iterator[None]:
    """Turns inspection off for all threads inside the block. Launches are still recorded."""
    warn_if_idle("pause", 2)
    with switched(MODES, False):
        yield
