"""Watches the kernels that Triton launches on a real device."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..hooks import Finder
from . import ir, launches


class WatchedRun:
    """Stands in for a compiled kernel's launcher, whose attributes other libraries read."""

    def __init__(self, compiled: Any, run: Callable[..., Any], unchecked: Callable[[str], None]) -> None:
        self.name, self.source, self.metadata = compiled.name, compiled.src, compiled.metadata
        self.run, self.unchecked = run, unchecked

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "run"), name)

    @functools.cached_property
    def launcher(self) -> launches.Launcher:
        # They have been through JSON, which has no tuples.
        options = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in self.metadata._asdict().items()
        }
        try:
            code = ir.generate(self.source, self.metadata.target, options)
        except Exception:
            code = ""
        return launches.Launcher(self.name, self.source, code)

    def __call__(self, *given: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        # That operator or compiled region stands for it, and is listed as unchecked.
        if launches.bridge.kautopsy_bridge_is_inside_operator():
            return self.run(*given, **named)
        try:
            values = self.launcher.values_of(given)
        except Exception as error:
            self.unchecked(f"a launch of {self.name} was not recorded: {error}")
            return self.run(*given, **named)
        return self.launcher.launch(values, lambda: self.run(*given, **named))


def watch(finder: Finder, unchecked: Callable[[str], None]) -> None:
    def on_compiler(module: ModuleType) -> None:
        kind: Any = getattr(module, "CompiledKernel", None)
        if not isinstance(getattr(kind, "run", None), property):
            unchecked("the kernels of this release of Triton are not recorded")
            return
        real_run = kind.run.fget

        def get_run(compiled: Any) -> Any:
            run = real_run(compiled)
            if "kautopsy_run" not in vars(compiled):
                compiled.kautopsy_run = WatchedRun(compiled, run, unchecked)
            return compiled.kautopsy_run

        kind.run = property(get_run)

    finder.after_import("triton.compiler.compiler", on_compiler)
