"""Which parameters other ranks should have alike, and their hashes. The analysis compares those."""

from __future__ import annotations

import atexit
import collections
import functools
import multiprocessing
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..hooks import Finder

PIECE = 1 << 22
INTEGERS = {1: torch.int8, 2: torch.int16}


@dataclass
class Membership:
    group: str
    name: str
    keeper: str
    size: int
    wrapper: Any = None  # a weak reference to its DistributedDataParallel


@dataclass
class Wrapper:
    group: str
    size: int


def group_of(ranks: list[int]) -> str:
    """Jobs that run side by side have different ports."""
    return f"{os.environ.get('MASTER_PORT', '')}/{min(ranks)}+{hash(tuple(sorted(ranks))):x}"


class Replicas:
    def __init__(self, finder: Finder, unchecked: Callable[[str], None]) -> None:
        self.unchecked = unchecked
        self.wrappers: weakref.WeakKeyDictionary[Any, Wrapper] = weakref.WeakKeyDictionary()
        self.made: collections.Counter[str] = collections.Counter()
        self.generation = 0  # rises when a parameter may have got replicas
        self.unseen: set[str] = set()
        self.averages_now_and_then = False
        self.factors: dict[Any, Any] = {}
        finder.after_import("torch.nn.parallel.distributed", self.watch_wrappers)
        finder.after_import("torch.distributed.algorithms.model_averaging.averagers", self.watch_averagers)
        atexit.register(self.report_unseen)
        threading._register_atexit(self.end_worker)  # type: ignore[attr-defined]
        os.register_at_fork(after_in_child=self.unseen.clear)

    def watch_wrappers(self, module: Any) -> None:
        """Not __init__ itself, whose warnings name its caller."""
        plain_init = getattr(module.DistributedDataParallel, "_ddp_init_helper", None)
        if plain_init is None:
            self.unchecked(
                "this torch's DistributedDataParallel cannot be seen, so replicas are not compared"
            )
            return

        @functools.wraps(plain_init)
        def init(wrapper: Any, *arguments: Any, **options: Any) -> None:
            plain_init(wrapper, *arguments, **options)
            try:
                self.add(wrapper)
            except Exception as error:
                self.unchecked(f"the replicas of a DistributedDataParallel are not compared: {error}")

        module.DistributedDataParallel._ddp_init_helper = init

    def watch_averagers(self, module: Any) -> None:
        plain_init = module.ModelAverager.__init__

        @functools.wraps(plain_init)
        def init(*arguments: Any, **options: Any) -> None:
            self.averages_now_and_then = True
            plain_init(*arguments, **options)

        module.ModelAverager.__init__ = init

    def add(self, wrapper: Any) -> None:
        ranks = torch.distributed.get_process_group_ranks(wrapper.process_group)
        if len(ranks) < 2:
            return
        # Making one is a collective, so all ranks count alike.
        group = group_of(ranks)
        self.made[group] += 1
        self.wrappers[wrapper] = Wrapper(f"{group}/{self.made[group]}", len(ranks))
        self.unseen.add(self.wrappers[wrapper].group)
        self.generation += 1

    def memberships(self, parameters: list[Any], names: list[str]) -> list[Membership | None]:
        wrapped = {}
        in_models = {id(one): name for one, name in zip(parameters, names, strict=True)}
        for wrapper, known in list(self.wrappers.items()):
            ignored = getattr(wrapper, "parameters_to_ignore", ())
            # replicate() wraps a bare list of the model's parameters.
            better = in_models if type(wrapper.module) is torch.nn.ParameterList else {}
            for name, parameter in wrapper.module.named_parameters():
                if name not in ignored:
                    shown, keeper = better.get(id(parameter), name), "DistributedDataParallel"
                    wrapped[id(parameter)] = Membership(
                        known.group, shown, keeper, known.size, weakref.ref(wrapper)
                    )
        found = [
            wrapped.get(id(one)) or self.on_mesh(one, name)
            for one, name in zip(parameters, names, strict=True)
        ]
        self.unseen -= {one.group for one in found if one}
        return found

    @staticmethod
    def on_mesh(parameter: Any, name: str) -> Membership | None:
        mesh = getattr(parameter, "device_mesh", None)
        position = mesh.get_coordinate() if mesh is not None else None
        if mesh is None or position is None:
            return None
        placed = zip(parameter.placements, position, strict=True)
        index = tuple(slice(None) if placement.is_replicate() else at for placement, at in placed)
        ranks = mesh.mesh[index].flatten().tolist()
        return Membership(group_of(ranks), name, "DTensor", len(ranks)) if len(ranks) > 1 else None

    def may_differ(self, membership: Membership) -> bool:
        wrapper = membership.wrapper() if membership.wrapper else None
        hooks = [getattr(hook, "__name__", "") for hook, _ in getattr(wrapper, "_comm_hooks", ())]
        if self.averages_now_and_then or "post_localSGD_hook" in hooks:
            self.unchecked("replicas are not compared under local SGD, where they rightly differ")
        elif getattr(getattr(wrapper, "_join_config", None), "enable", False):
            self.unchecked(
                "replicas are not compared under Join, where ranks take different numbers of steps"
            )
        else:
            # Once its wrapper has gone, each rank may go its own way.
            return membership.wrapper is not None and wrapper is None
        return True

    def hash_of(self, tensor: Any) -> Any:
        """A sum of its words with odd factors. Integers add alike in any order, and so on every device."""
        words = tensor.contiguous().view(-1).view(INTEGERS.get(tensor.element_size(), torch.int32))
        factors = self.factors.get(words.device)
        if factors is None or len(factors) < min(len(words), PIECE):
            places = torch.arange(1, min(len(words), PIECE) + 1, device=words.device)
            factors = self.factors[words.device] = (places * places * 0x5851F42D4C957F2D).bitwise_or_(1)
        total = factors.new_zeros(())
        for piece in words.split(PIECE):
            total = total * 0x14057B7EF767814F + piece.long().mul_(factors[: len(piece)]).sum()
        return total

    def end_worker(self) -> None:
        """A rank that multiprocessing has forked ends without exit handlers."""
        if multiprocessing.parent_process() is not None:
            self.report_unseen()

    def report_unseen(self) -> None:
        if self.unseen:
            self.unseen.clear()
            self.unchecked(
                "the replicas of a DistributedDataParallel were not compared, "
                "since no optimizer was seen to update its parameters"
            )
