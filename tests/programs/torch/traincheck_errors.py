"""Ten of the silent errors in TrainCheck's evaluation: traincheck_errors.py bug|fixed NAME...

The paper is arXiv 2506.14813. Each error has its name from there, and is written anew for the CPU from the
description of its cause.
"""

import os
import sys

import torch
import torch.distributed as dist
from forked import on_ranks, play_all
from silent_errors import batch, network, train
from torch import nn
from torch.nn.parallel import DistributedDataParallel


@on_ranks(2)
def deepspeed_1801(is_bug):
    """Only the first rank of a tensor-parallel group clips the gradients of the replicated norms."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    mesh, model = init_device_mesh("cpu", (2,)), nn.Module()
    model.gain = nn.Parameter(distribute_tensor(torch.ones(8), mesh, [Replicate()]))
    model.weight = nn.Parameter(distribute_tensor(torch.randn(8, 4), mesh, [Shard(1)]))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(4):
        x = distribute_tensor(batch(), mesh, [Replicate()])
        optimizer.zero_grad()
        ((x * model.gain) @ model.weight).square().sum().full_tensor().backward()
        model.gain.grad = model.gain.grad.redistribute(mesh, [Replicate()])
        for parameter in model.parameters():
            if parameter is model.weight or dist.get_rank() == 0 or not is_bug:
                parameter.grad.to_local().mul_(0.01)
        optimizer.step()


@on_ranks(2)
def pytorch_104336(is_bug):
    """The wrapped model is moved and moved back, which loses the hooks. Here it changes its type."""
    model = DistributedDataParallel(network())
    if is_bug:
        model.double().float()
    return train(model.parameters(), lambda _: model(batch()).square().mean())


@on_ranks(2)
def x_jxmnop_ddp_out_of_sync(is_bug):
    """The trainer unwraps the model to reach one of its methods, and runs the forward pass on that."""
    model = DistributedDataParallel(network())
    return train(model.parameters(), lambda _: (model.module if is_bug else model)(batch()).square().mean())


def mmpretrain_702(is_bug):
    """The first stage is frozen only by train(), which nobody has called."""

    class Backbone(nn.Sequential):
        def train(self, mode=True):
            self[0].requires_grad_(False)
            return super().train(mode)

    model = Backbone(*network())
    if not is_bug:
        model.train()
    return train(model.parameters(), lambda _: model(batch()).square().mean(), 12)


@on_ranks(2)
def pytorch_96600(is_bug):
    """A link between two devices loses data. Here one rank once receives zeros for its gradients."""
    model, exchanges = DistributedDataParallel(network()), []

    def exchange(_, bucket):
        exchanges.append(None)
        is_lost = is_bug and dist.get_rank() == 1 and len(exchanges) == 3
        future = dist.all_reduce(bucket.buffer().div_(2), async_op=True).get_future()
        return future.then(lambda done: done.value()[0].zero_() if is_lost else done.value()[0])

    model.register_comm_hook(None, exchange)
    return train(model.parameters(), lambda _: model(batch()).square().mean(), 6)


def with_lossy_link(is_bug, is_lost):
    os.environ["DEVICE"] = "late"
    from accelerator import device

    torch.set_default_device(None)

    def send(x, step):
        if is_bug and is_lost(step):
            device.library.late_spoil(b"upload", b"lost")
        x = x.to("late")
        device.library.late_mend()
        return x

    return send


def pytorch_84803(is_bug):
    """The same in a training on two devices. As in TrainCheck's script, one copy in a hundred gives zeros."""
    send = with_lossy_link(is_bug, lambda step: step % 100 == 50)
    model = nn.Linear(8, 1).to("late")
    train(model.parameters(), lambda step: model(send(batch(), step)).square().mean(), 200)


def baichuan2_86(is_bug):
    """The same in inference, with a model that is split over two devices and a link that never works."""
    send = with_lossy_link(is_bug, lambda _: True)
    first, second = nn.Linear(8, 8), nn.Linear(8, 8).to("late")
    with torch.no_grad():
        return [second(send(first(batch()), step)).sum().item() for step in range(4)]


def pytorch_115607(is_bug):
    """A compiled optimizer goes on skipping its update after a step without gradients. Here a flag does."""
    model, is_stale = network(), False
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(12):
        optimizer.zero_grad()
        if step != 2:
            model(batch()).square().mean().backward()
        is_stale = is_stale or (is_bug and step == 2)
        if not is_stale:
            optimizer.step()


def pytorch_51800(is_bug):
    """A spectral norm is evaluated before its power iteration has ever run."""
    model = nn.utils.spectral_norm(nn.Linear(8, 8))
    for _ in range(0 if is_bug else 15):
        model(batch())
    return model.eval()(batch()).norm().item()


def stackoverflow_60335387(is_bug):
    """The gradients are never set to zero."""
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(50):
        if not is_bug:
            optimizer.zero_grad()
        model(batch()).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    play_all([globals()[name] for name in sys.argv[2:]], sys.argv[1] == "bug")
