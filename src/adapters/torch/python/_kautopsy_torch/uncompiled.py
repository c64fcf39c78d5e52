"""Finds the operator behind a compiled region's NaN, by running Dynamo's graph again without the compiler."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# In the order of kautopsy::Special.
TESTS = (torch.isnan, torch.isposinf, torch.isneginf)
FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')


class NotRepeatable(Exception):
    """Its text follows the word "since"."""


@dataclass
class Place:
    frames: list[tuple[str, int, str]] = field(default_factory=list)  # innermost first
    module: str | None = None


@dataclass
class Maker:
    op: str
    node: str
    place: Place
    value: int
    dtype: str
    given: set[int]
    ingredients: list[float]


def place_of(node: torch.fx.Node) -> Place:
    frames = [
        (file, int(line), name) for file, line, name in FRAME.findall(node.meta.get("stack_trace") or "")
    ]
    modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    # Dynamo spells it as the expression that reached it, such as L['self']._modules['blocks'][0].
    parts = [part for part in re.findall(r"\w+", modules[-1])[2:] if part != "_modules"] if modules else []
    return Place(frames[::-1], ".".join(parts) or None)


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    return (one for one in tree_leaves(values) if isinstance(one, torch.Tensor) and one.is_floating_point())


def specials_in(tensor: torch.Tensor) -> set[int]:
    if tensor.layout != torch.strided or tensor.element_size() == 1 or tensor.isfinite().all():
        return set()
    return {value for value, test in enumerate(TESTS) if test(tensor).any()}


def ingredients_of(operands: Sequence[Any], result: torch.Tensor, value: int) -> list[float]:
    index = tuple(TESTS[value](result).nonzero()[0])
    return [
        float("nan") if one is result else float(torch.as_tensor(one).expand(result.shape)[index])
        for one in operands
        if isinstance(one, (torch.Tensor, int, float))
    ]


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    """Knows which operator has made the values in each storage."""

    def __init__(self) -> None:
        super().__init__()
        self.place = Place()
        self.places_of_nodes: list[tuple[int, Place]] = []
        self.draws_numbers = False
        self.makers: dict[tuple[int, int], Maker] = {}

    def maker_of(self, tensor: torch.Tensor, value: int) -> Maker | None:
        return self.makers.get((tensor.untyped_storage()._cdata, value))

    def move_to(self, place: Place) -> None:
        self.place = place
        self.places_of_nodes.append((torch.autograd._get_sequence_nr(), place))

    def new_maker(
        self, op: Any, args: Sequence[Any], result: torch.Tensor, value: int, given: set[int]
    ) -> Maker:
        node, place = torch._C._current_autograd_node(), self.place
        for first, earlier in self.places_of_nodes if node is not None else []:
            place = earlier if first <= node._sequence_nr() else place
        ingredients = ingredients_of(args, result, value) if torch.Tag.pointwise in op.tags else []
        dtype = str(result.dtype).removeprefix("torch.")
        return Maker(op._schema.name, node.name() if node else "", place, value, dtype, given, ingredients)

    def __torch_dispatch__(self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if "c10d" in op.namespace or not (op._schema.returns or op.namespace == "aten"):
            raise NotRepeatable(f"{op._schema.name} has effects beyond its results")
        self.draws_numbers |= (
            torch.Tag.nondeterministic_seeded in op.tags and "attention" not in op._schema.name
        )
        if op.is_view or "empty" in op._schema.name:
            return op(*args, **(kwargs or {}))
        given = [
            (value, self.maker_of(one, value))
            for one in tensors_in((args, kwargs))
            for value in specials_in(one)
        ]
        results = op(*args, **(kwargs or {}))
        for result in tensors_in(results):
            for value in specials_in(result):
                # A -Inf is a mask until something else is made of it.
                parents = [maker for kind, maker in given if maker and (kind == value or maker.value != 2)]
                maker = min(parents, key=lambda one: one.value != value, default=None)
                maker = maker or self.new_maker(op, args, result, value, {kind for kind, _ in given})
                self.makers[result.untyped_storage()._cdata, value] = maker
        return results


class Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, graph: torch.fx.GraphModule, tracer: Tracer) -> None:
        super().__init__(graph)
        self.tracer = tracer

    def run_node(self, node: torch.fx.Node) -> Any:
        self.tracer.move_to(place_of(node))
        if getattr(node.target, "__name__", "") == "tag_activation_checkpoint":
            (part, *arguments), _ = self.fetch_args_kwargs_from_env(node)
            return Interpreter(part, self.tracer).run(*arguments)
        return super().run_node(node)


def find_maker(
    graph: torch.fx.GraphModule, inputs: Sequence[Any], gradients: dict[int, torch.Tensor] | None
) -> Maker | None:
    """`gradients` are those of the graph's outputs, for a backward pass. The inputs are only read."""
    if any(node.op == "call_module" for node in graph.graph.nodes):
        raise NotRepeatable("it calls modules, which have a state")
    if any(torch._C._dispatch_keys(one).has(torch._C.DispatchKey.Python) for one in tensors_in(inputs)):
        raise NotRepeatable("an input is of a tensor subclass")
    copies = [
        one.detach().clone().requires_grad_(one.requires_grad) if isinstance(one, torch.Tensor) else one
        for one in inputs
    ]
    leaves = [one for one in tensors_in(copies) if one.requires_grad]
    # A leaf cannot be updated in place.
    arguments = [
        copy.clone() if isinstance(one, torch.Tensor) and not one.is_leaf else copy
        for one, copy in zip(inputs, copies, strict=True)
    ]
    with Tracer() as tracer:
        results = Interpreter(graph, tracer).run(*arguments)
        if gradients is not None:
            chosen = [index for index in gradients if results[index].requires_grad]
            results = torch.autograd.grad(
                [results[index] for index in chosen],
                leaves,
                [gradients[index] for index in chosen],
                allow_unused=True,
            )
        else:
            results = (results, arguments)
    makers = [tracer.maker_of(one, value) for one in tensors_in(results) for value in specials_in(one)]
    found = min(filter(None, makers), key=lambda maker: maker.value, default=None)
    if found is None and tracer.draws_numbers:
        raise NotRepeatable("it draws other random numbers there, with which its results are finite")
    return found
