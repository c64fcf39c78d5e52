"""Wrong but finite numbers, each with its fix: silent_errors.py bug|fixed NAME..."""

import copy
import gc
import itertools
import random
import sys

import numpy as np
import torch
import torch.distributed as dist
from forked import on_ranks, play_all
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint


def network():
    return nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 1))


def batch(dtype=None):
    return torch.randn(16, 8, dtype=dtype) + (dist.get_rank() if dist.is_initialized() else 0)


def train(parameters, loss_of, steps=4, rate=0.01, kind=torch.optim.SGD, after=None):
    optimizer = kind(parameters, rate)
    for step in range(steps):
        optimizer.zero_grad()
        (loss := loss_of(step)).backward()
        # @silent_step
        optimizer.step()
        if after:
            after(step)
    return loss.item()


def positions_cast(is_bug):
    # @silent_cast
    return torch.arange(600).to(torch.bfloat16 if is_bug else torch.float32).sin().sum().item()


def positions_counted(is_bug):
    # @silent_range
    return torch.arange(3000, dtype=torch.float16 if is_bug else torch.float32).sin().sum().item()


def positions_under_autocast(is_bug):
    rates, positions = torch.rand(4, 1), torch.arange(300).float()[None]
    with torch.autocast("cpu", torch.bfloat16, enabled=is_bug):
        # @silent_autocast
        return (rates @ positions).cos().sum().item()


def updates_round_away(is_bug):
    dtype = torch.bfloat16 if is_bug else torch.float32
    model = network().to(dtype)
    return train(
        model.parameters(), lambda _: model(batch(dtype)).square().mean(), 12, 5e-4, torch.optim.AdamW
    )


def fused_updates_round_away(is_bug):
    dtype = torch.bfloat16 if is_bug else torch.float32
    model = network().to(dtype)

    def kind(parameters, rate):
        return torch.optim.AdamW(parameters, rate, fused=True)

    return train(model.parameters(), lambda _: model(batch(dtype)).square().mean(), 12, 5e-4, kind)


def learning_rate_too_small(is_bug):
    model = nn.Sequential(nn.Linear(8, 1, bias=False))
    x = batch()
    return train(model.parameters(), lambda _: model(x).square().mean(), 12, 1e-10 if is_bug else 1e-3)


def average_stands_still(is_bug):
    model = network()
    average = copy.deepcopy(model).to(torch.bfloat16 if is_bug else torch.float32)

    @torch.no_grad()
    def update(_):
        for mean, now in zip(average.parameters(), model.parameters(), strict=True):
            # @silent_average
            mean.mul_(0.9999).add_(now, alpha=0.0001)

    model.load_state_dict({name: one * 1.5 for name, one in model.state_dict().items()})
    return train(model.parameters(), lambda _: model(batch()).square().mean(), 12, after=update)


def gradients_underflow(is_bug):
    model = network()

    def loss_of(_):
        with torch.autocast("cpu", torch.float16):
            out = model(batch())
        # @silent_underflow
        return out.float().square().mean() * (1e-8 if is_bug else 1e-8 * 2**24)

    return train(model.parameters(), loss_of, 2)


def recomputed(function, is_reentrant):
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh())

    def loss_of(_):
        x = batch().requires_grad_()
        return checkpoint(lambda x: model(function(model(x))), x, use_reentrant=is_reentrant).sum()

    return train(model.parameters(), loss_of, 2)


def noise_of_its_own(is_bug):
    generator = torch.Generator() if is_bug else None
    # @silent_noise
    return recomputed(lambda x: x * torch.rand(x.shape, generator=generator), False)


def counter_under_reentrant_checkpoint(is_bug):
    calls = itertools.count(1)
    # @silent_counter
    return recomputed(lambda x: x / (next(calls) if is_bug else 2), True)


def dropout_in_place_of_its_own(is_bug):
    generator = torch.Generator() if is_bug else None
    # @silent_in_place
    return recomputed(lambda x: x * x.detach().clone().bernoulli_(0.5, generator=generator), False)


def division_by_a_small_norm(is_bug):
    model = network()

    def loss_of(step):
        x = batch()
        weights = torch.ones(16, 1)
        weights[3] = 1e-7 if step == 5 else 1
        # @silent_spike
        return (model(x) / weights.clamp_min(0 if is_bug else 0.1)).tanh().mean()

    return train(model.parameters(), loss_of, 8)


def custom_softplus(slope_of, has_float64):
    @torch.library.custom_op("silent::softplus", mutates_args=())
    def softplus(x: Tensor) -> Tensor:
        assert has_float64 or x.dtype == torch.float32, "only float32"
        return torch.from_numpy(np.logaddexp(x.detach().numpy(), 0))

    softplus.register_autograd(
        lambda context, gradient: gradient * slope_of(*context.saved_tensors),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    model = nn.Linear(8, 8)
    # @silent_backward
    return train(model.parameters(), lambda _: softplus(model(batch())).square().mean(), 2)


def wrong_backward(is_bug):
    return custom_softplus(lambda x: torch.sigmoid(1.7 * x if is_bug else x), False)


def wrong_backward_in_all_types(is_bug):
    return custom_softplus(lambda x: torch.sigmoid(x) * (1.1 if is_bug else 1), True)


def variance_that_cancels(is_bug):
    @torch.library.custom_op("silent::variance", mutates_args=())
    def variance(x: Tensor) -> Tensor:
        return x.square().mean(1) - x.mean(1).square() if is_bug else x.var(1, correction=0)

    # @silent_variance
    return variance(batch() + 1e5).sum().item()


def custom_operators_with_effects(_):
    """None of them may be run again."""
    calls = []

    def define(name, draw):
        @torch.library.custom_op(f"silent::{name}", mutates_args=())
        def noisy(x: Tensor) -> Tensor:
            calls.append(name)
            return x + draw()

        return noisy

    draws = {"numpy": np.random.rand, "python": random.random, "torch": lambda: torch.rand(())}
    np.random.seed(0)
    random.seed(0)
    return [define(name, draw)(batch()).sum().item() for name, draw in draws.items()], calls, np.random.rand()


@on_ranks(2)
def wrapper_passed_by(is_bug):
    model = DistributedDataParallel(network())
    return train(
        model.parameters(), lambda step: (model.module if is_bug and step >= 2 else model)(batch()).mean(), 5
    )


@on_ranks(2)
def replicated_with_other_rates(is_bug):
    from torch.distributed._composable import replicate

    model = replicate(network())
    return train(
        model.parameters(), lambda _: model(batch()).mean(), rate=0.01 * (1 + is_bug * dist.get_rank())
    )


@on_ranks(2)
def wrapper_thrown_away(_):
    model = DistributedDataParallel(network()).module
    gc.collect()
    return train(model.parameters(), lambda _: model(batch()).mean())


@on_ranks(3)
def one_rank_has_another_rate(is_bug):
    model = DistributedDataParallel(network())
    rate = 0.02 if is_bug and dist.get_rank() == 1 else 0.01
    return train(model.parameters(), lambda _: model(batch()).square().mean(), rate=rate)


@on_ranks(2)
def replicated_tensor_made_on_each_rank(is_bug):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor, Replicate, Shard

    mesh, model = init_device_mesh("cpu", (2,)), nn.Module()
    own = torch.full((4,), 1.0 + dist.get_rank())
    model.shard = nn.Parameter(DTensor.from_local(own.clone(), mesh, [Shard(0)]))
    model.gain = nn.Parameter(DTensor.from_local(own if is_bug else torch.ones(4), mesh, [Replicate()]))
    return train(model.parameters(), lambda _: (model.shard.sum() * model.gain.sum()).full_tensor())


if __name__ == "__main__":
    play_all([globals()[name] for name in sys.argv[2:]], sys.argv[1] == "bug")
