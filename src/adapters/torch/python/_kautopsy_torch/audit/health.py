"""Measures the parameters around each step of an optimizer."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import math
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..hooks import Finder
from .names import Names
from .replicas import Membership, Replicas

# A copy of all weights could exhaust a device's memory, so a large one's update is measured on a sample.
SAMPLE_SIZE = 1 << 16
MOST_PARAMETERS = 1 << 15


class Norms(ctypes.Structure):
    _fields_: ClassVar = [
        ("parameter", ctypes.c_uint32),
        *((name, ctypes.c_double) for name in ("weight", "gradient", "update")),
        *((name, ctypes.c_void_p) for name in ("weight_address", "gradient_address")),
    ]


class ReplicaSample(ctypes.Structure):
    _fields_: ClassVar = [
        ("replica", ctypes.c_uint32),
        ("has_gradient", ctypes.c_bool),
        *((name, ctypes.c_uint64) for name in ("updates", "weight_hash", "gradient_hash")),
        ("weight_norm", ctypes.c_double),
    ]


@dataclass
class Entry:
    number: int
    name: str
    generation: int = -1
    membership: Membership | None = None
    replica: int = 0
    updates: int = 0


@dataclass
class Step:
    """Its measures are tensors on their devices until the step has ended."""

    parameters: list[Any]
    entries: list[Entry]
    compared: list[int]  # the indices of the parameters that have replicas
    samples: list[Any]
    weights: list[Any]
    weight_hashes: list[Any]
    gradients: dict[int, Any] = field(default_factory=dict)
    addresses: dict[int, int] = field(default_factory=dict)
    gradient_hashes: dict[int, Any] = field(default_factory=dict)


def local(tensor: Any) -> Any:
    """This process's numbers; None for a subclass that keeps them elsewhere."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ or tensor.is_meta:
        return None
    if tensor.is_sparse:
        return tensor.coalesce().values()
    return tensor if tensor.layout == torch.strided else None


@functools.cache
def stride_for(count: int) -> int:
    """It shares no factor with a row's length, so that it meets all columns."""
    stride = max(math.ceil(count / SAMPLE_SIZE), 1)
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


def sample_of(tensor: Any) -> Any:
    count = tensor.numel()
    return tensor if count <= SAMPLE_SIZE else tensor.reshape(-1)[:: stride_for(count)]


def by_kind(tensors: Sequence[Any]) -> list[list[int]]:
    groups = collections.defaultdict(list)
    for index, tensor in enumerate(tensors):
        groups[tensor.device, tensor.dtype].append(index)
    return list(groups.values())


def in_groups(tensors: Sequence[Any], measure: Callable[[list[Any]], Sequence[Any]]) -> list[Any]:
    found: dict[int, Any] = {}
    for indices in by_kind(tensors):
        found.update(zip(indices, measure([tensors[index] for index in indices]), strict=True))
    return [found[index] for index in range(len(tensors))]


def norms_of(tensors: Sequence[Any]) -> list[Any]:
    def measure(group: list[Any]) -> Any:
        return torch._foreach_norm(group, 2, torch.float32 if group[0].element_size() < 4 else None)

    return in_groups(tensors, measure)


def numbers_in(scalars: Sequence[Any]) -> list[Any]:
    """One wait for each device and type."""
    return in_groups(scalars, lambda group: torch.stack(group).tolist())


class Health:
    def __init__(
        self, finder: Finder, bridge: ctypes.CDLL, adapter: ctypes.CDLL, unchecked: Callable[[str], None]
    ) -> None:
        self.bridge, self.adapter, self.unchecked = bridge, adapter, unchecked
        self.replicas = Replicas(finder, unchecked)
        self.thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
        self.start_afresh()

    def start_afresh(self) -> None:
        """A forked child has a record of its own."""
        self.names = Names()
        self.by_name: dict[str, Entry] = {}
        # By optimizer, which keeps its tensors and so their ids. A weak reference to a tensor would make
        # torch.utils.swap_tensors() fail.
        self.entries: weakref.WeakKeyDictionary[Any, dict[int, Entry]] = weakref.WeakKeyDictionary()
        self.steps: weakref.WeakKeyDictionary[Any, Step] = weakref.WeakKeyDictionary()

    @contextlib.contextmanager
    def unnoticed(self) -> Iterator[None]:
        self.bridge.kautopsy_bridge_serve(True)
        self.adapter.kautopsy_torch_do_own_work(True)
        try:
            with torch.no_grad(), torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                yield
        except Exception as error:
            cause = str(error).partition("\n")[0]
            self.unchecked(f"the parameters in an optimizer's step were not measured: {cause}")
        finally:
            self.adapter.kautopsy_torch_do_own_work(False)
            self.bridge.kautopsy_bridge_serve(False)

    def add(self, parameters: list[Any], entries: dict[int, Entry]) -> None:
        for parameter, name in zip(parameters, self.names.of(parameters), strict=True):
            # A new optimizer for the same model carries its record on.
            if name in self.by_name:
                entries[id(parameter)] = self.by_name[name]
                entries[id(parameter)].generation = -1
                continue
            dtype = str(parameter.dtype).removeprefix("torch.").encode()
            count = ctypes.c_uint64(local(parameter).numel())
            number = self.adapter.kautopsy_torch_add_parameter(name.encode(errors="replace"), dtype, count)
            entries[id(parameter)] = self.by_name[name] = Entry(number, name)

    def find_replicas(self, parameters: list[Any], entries: list[Entry]) -> None:
        memberships = self.replicas.memberships(parameters, [entry.name for entry in entries])
        thread: int | None = self.thread_state()
        for entry, new in zip(entries, memberships, strict=True):
            old, entry.membership, entry.generation = entry.membership, new, self.replicas.generation
            if new is None or (old is not None and old.group == new.group):
                continue
            texts = (text.encode(errors="replace") for text in (new.group, new.name, new.keeper))
            rank = torch.distributed.get_rank()
            entry.replica = self.adapter.kautopsy_torch_add_replica(
                *texts, rank, new.size, ctypes.c_void_p(thread)
            )
            entry.updates, thread = 0, None

    def begin(self, optimizer: Any) -> Step:
        given = {id(one): one for group in optimizer.param_groups for one in group["params"]}.values()
        if any(local(one) is None for one in given):
            self.unchecked("parameters of tensor subclasses other than DTensor are not measured")
        parameters = [one for one in given if local(one) is not None and local(one).numel() > 0]
        known = self.entries.setdefault(optimizer, {})
        if new := [one for one in parameters if id(one) not in known]:
            if len(self.by_name) + len(new) > MOST_PARAMETERS:
                raise ValueError(f"there have been more than {MOST_PARAMETERS}")
            self.add(new, known)
        entries = [known[id(one)] for one in parameters]
        if any(entry.generation != self.replicas.generation for entry in entries):
            self.find_replicas(parameters, entries)
        # An optimizer inside another may have only this rank's share of the parameters.
        enclosed = {entry.number for step in self.steps.values() for entry in step.entries}
        compared = [
            index
            for index, entry in enumerate(entries)
            if entry.membership
            and entry.number not in enclosed
            and not self.replicas.may_differ(entry.membership)
        ]
        weights = [local(one) for one in parameters]
        hashes = [self.replicas.hash_of(weights[index]) for index in compared]
        samples = [sample_of(one).clone() for one in weights]
        return Step(parameters, entries, compared, samples, norms_of(weights), hashes)

    def measure_gradients(self, step: Step) -> None:
        gradients = {
            index: local(one.grad)
            for index, one in enumerate(step.parameters)
            if (one.is_leaf or one.retains_grad) and one.grad is not None and local(one.grad) is not None
        }
        step.gradients = dict(zip(gradients, norms_of(list(gradients.values())), strict=True))
        step.addresses = {index: one.data_ptr() or 1 for index, one in gradients.items()}
        for index in step.compared:
            # A partial sum is reduced when it is used.
            placements = getattr(step.parameters[index].grad, "placements", ())
            if index in gradients and not any(one.is_partial() for one in placements):
                step.gradient_hashes[index] = self.replicas.hash_of(gradients[index])

    def end(self, step: Step, scale: float) -> None:
        weights = [local(one) for one in step.parameters]
        changes = [before.sub_(sample_of(now)) for before, now in zip(step.samples, weights, strict=True)]
        count = len(weights)
        numbers = numbers_in([*step.weights, *norms_of(changes), *step.gradients.values()])
        gradients = dict(zip(step.gradients, numbers[2 * count :], strict=True))
        norms = [
            Norms(
                entry.number,
                numbers[index],
                gradients.get(index, 0) / scale,
                numbers[count + index] * math.sqrt(weights[index].numel() / changes[index].numel()),
                weights[index].data_ptr(),
                step.addresses.get(index),
            )
            for index, entry in enumerate(step.entries)
        ]
        hashes = numbers_in([*step.weight_hashes, *step.gradient_hashes.values()])
        of_gradients = dict(zip(step.gradient_hashes, hashes[len(step.compared) :], strict=True))
        samples = []
        for index, weight_hash in zip(step.compared, hashes, strict=False):
            entry, hashed = step.entries[index], (weight_hash, of_gradients.get(index, 0))
            samples.append(
                ReplicaSample(entry.replica, index in of_gradients, entry.updates, *hashed, numbers[index])
            )
            entry.updates += 1
        self.adapter.kautopsy_torch_record_health(
            (Norms * count)(*norms),
            ctypes.c_size_t(count),
            (ReplicaSample * len(samples))(*samples),
            ctypes.c_size_t(len(samples)),
        )

    def may_measure(self) -> bool:
        return bool(self.adapter.kautopsy_torch_is_watching() and self.bridge.kautopsy_bridge_is_idle())

    def before_step(self, optimizer: Any, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        if not self.may_measure():
            return
        with self.unnoticed():
            self.steps.pop(optimizer, None)
            step = self.begin(optimizer)
            # A closure makes the gradients inside the step.
            if not any(callable(one) for one in (*arguments[1:], *options.values())):
                self.measure_gradients(step)
            self.steps[optimizer] = step

    def after_step(self, optimizer: Any) -> None:
        if not self.steps:
            return
        with self.unnoticed():
            if step := self.steps.pop(optimizer, None):
                # A fused optimizer is given gradients that are still scaled.
                scale = getattr(optimizer, "grad_scale", None) if step.gradients else None
                if not step.gradients:
                    self.measure_gradients(step)
                self.end(step, float(scale) if isinstance(scale, torch.Tensor) else 1.0)


def watch(
    finder: Finder, bridge: ctypes.CDLL, adapter: ctypes.CDLL, unchecked: Callable[[str], None]
) -> None:
    bridge.kautopsy_bridge_serve.restype = bridge.kautopsy_bridge_is_idle.restype = ctypes.c_bool
    health = Health(finder, bridge, adapter, unchecked)

    # Dynamo leaves these at once, and so never meets our state.
    def before_step(optimizer: Any, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        if not torch.compiler.is_compiling():
            health.before_step(optimizer, arguments, options)

    def after_step(optimizer: Any, *_: object) -> None:
        if not torch.compiler.is_compiling():
            health.after_step(optimizer)

    register_optimizer_step_pre_hook(before_step)
    register_optimizer_step_post_hook(after_step)
    os.register_at_fork(after_in_child=health.start_afresh)
