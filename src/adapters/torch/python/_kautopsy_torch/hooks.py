"""Runs code of ours right after certain modules have been imported."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]


class HookedLoader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hooks: list[Hook]) -> None:
        self.spec, self.loader, self.hooks = spec, spec.loader, hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self.loader is not None
        self.spec.loader = module.__loader__ = self.loader
        self.loader.exec_module(module)
        for hook in self.hooks:
            hook(module)


class Finder:
    def __init__(self) -> None:
        self.hooks: dict[str, list[Hook]] = {}

    def after_import(self, name: str, hook: Hook) -> None:
        if name in sys.modules:
            hook(sys.modules[name])
        elif hook not in self.hooks.setdefault(name, []):
            self.hooks[name].append(hook)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Taken out meanwhile, so that the search below passes us by. Libraries also ask without importing.
        hooks = self.hooks.pop(name, None)
        if hooks is None:
            return None
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.hooks[name] = hooks
        if spec is not None and spec.loader is not None:
            spec.loader = HookedLoader(spec, hooks)  # type: ignore[assignment]
        return spec


class Attachment:
    """It is made at the first `import torch`, or in the first watched block after that."""

    def __init__(self) -> None:
        self.finder = Finder()
        self.is_made = False
        self.is_resting = False  # between the blocks of a program that is recorded only inside them
        self.afterwards: Callable[[], None] = lambda: None
        sys.meta_path.insert(0, self.finder)

    def await_torch(self) -> Finder:
        if not self.is_made:
            self.finder.after_import("torch", self.make)
        return self.finder

    def make(self, torch: ModuleType) -> None:
        self.finder.hooks.pop("torch", None)
        if self.is_resting:
            return
        from . import attach

        attach.attach(torch, self.finder)
        self.is_made = True
        self.afterwards()


@functools.cache
def attachment() -> Attachment:
    return Attachment()
