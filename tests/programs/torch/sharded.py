"""Two forked ranks under FSDP2. In its second step, rank 1 makes a NaN, which reaches the other's shards."""

import os
import tempfile

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard


def train(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    model = nn.Sequential(nn.Linear(5, 7), nn.Linear(7, 3))
    for module in (*model, model):
        fully_shard(module, mesh=dist.device_mesh.init_device_mesh("cpu", (2,)))
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(3):
        # @in_a_shard
        (model(torch.ones(5)).sigmoid() - rank * step).sqrt().sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    for rank in range(2):
        if os.fork() == 0:
            train(rank, folder)
            os._exit(0)
    assert [os.wait()[1] for _ in range(2)] == [0, 0]
