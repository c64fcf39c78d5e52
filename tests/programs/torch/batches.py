"""A small model on all or a part of one batch, with one change for each name on the command line.
With "ranks", which must be the only variant, two ranks share the batch."""

import os
import sys
import tempfile

import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from variants import run_each


class Mixer(nn.Module):
    def __init__(self, changes):
        super().__init__()
        self.changes = changes
        self.up, self.down = nn.Linear(6, 12), nn.Linear(12, 6)

    def forward(self, x):
        if "routed" in self.changes:
            return x + self.route(x.flatten(0, 1)).view_as(x)
        hidden = self.up(x.flatten(0, 1)).tanh()
        if "stateful" in self.changes:
            self.state = torch.zeros(12).copy_(hidden[-1])
        if "centred" in self.changes:
            # @the rows are mixed
            hidden = hidden - hidden.mean(0)
        return x + self.down(hidden).view_as(x)

    def route(self, tokens):
        """Sorts the tokens as a mixture of experts does."""
        order = tokens.argmax(-1).sort(stable=True).indices
        results = self.down(self.up(tokens[order]).tanh())
        return results[order.argsort(descending="unsorted" in self.changes)]


def run(changes, rank=None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 6), Mixer(changes), nn.Linear(6, 3))
    data = torch.randn(4, 5, 6)
    if "row" in changes:
        data = data[2:3]
    if "other-row" in changes:
        data = data[2:3] + 1
    if "eps" in changes or "normed" in changes:
        model.append(nn.LayerNorm(3, eps=2e-6 if "eps" in changes else 1e-12))
    if rank is not None:
        model, data = nn.parallel.DistributedDataParallel(model), data[rank::2]
    if "compiled" in changes:
        model = torch.compile(model)
    if "train" not in changes:
        with torch.no_grad():
            result = model(data)
            if "softmax" in changes:
                result.softmax(-1).tolist()
            elif "bare" not in changes:
                result.square().mean().sqrt().item()
        return
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        loss = model(data).square().mean()
        if "louder" in changes:
            # @the loss is scaled
            loss = loss * 8
        optimizer.zero_grad()
        loss.backward()
        if "clipped" in changes:
            nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        optimizer.step()


def run_on_ranks(changes):
    with tempfile.TemporaryDirectory() as folder:
        for rank in range(2):
            if os.fork() == 0:
                dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
                run(changes, rank)
                dist.barrier()
                os._exit(0)
        assert [os.wait()[1] for _ in range(2)] == [0, 0]


if "ranks" in sys.argv[1]:
    run_on_ranks(set(sys.argv[1].split("+")))
else:
    run_each(lambda variant: run(set(variant.split("+"))))
