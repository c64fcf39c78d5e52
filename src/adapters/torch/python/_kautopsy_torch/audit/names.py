"""An optimizer has only tensors. Their names are in the models, which may never have been called."""

from __future__ import annotations

import gc
from typing import Any

import torch

# Each looks at all of the program's objects.
MOST_SEARCHES = 16


def merit_of(model: list[tuple[str, Any]]) -> tuple[int, int]:
    """A bare list of a model's parameters has as many, but only numbers them."""
    return len(model), sum(not name.rpartition(".")[2].isdigit() for name, _ in model)


class Names:
    def __init__(self) -> None:
        self.searches = 0
        self.taken: dict[str, int] = {}
        self.given: dict[tuple[int, int, str], str] = {}

    def of(self, parameters: list[Any]) -> list[str]:
        """As in named_parameters() of the largest model that has each. No two are the same."""
        found: dict[int, str] = {}
        self.searches += 1
        if self.searches <= MOST_SEARCHES:
            # isinstance() would wake lazy proxies.
            modules = [one for one in gc.get_objects() if issubclass(type(one), torch.nn.Module)]
            modules = [one for one in modules if "_modules" in vars(one)]
            inner = {id(child) for one in modules for child in vars(one)["_modules"].values()}
            models = [list(one.named_parameters()) for one in modules if id(one) not in inner]
            for model in sorted(models, key=merit_of):
                found |= {id(parameter): name for name, parameter in model}
        else:
            found = {address: name for address, _, name in self.given}
        return [self.unique(one, found.get(id(one))) for one in parameters]

    def unique(self, parameter: Any, name: str | None) -> str:
        """A parameter that comes again, with another optimizer, gets the name that it had."""
        key = (id(parameter), parameter._cdata, name or "")
        if key not in self.given:
            # The record holds C strings in UTF-8.
            name = (name or "unnamed").encode(errors="backslashreplace").decode().replace("\0", "\\x00")
            count = self.taken[name] = self.taken.get(name, 0) + 1
            self.given[key] = name if count == 1 else f"{name} ({count})"
        return self.given[key]
