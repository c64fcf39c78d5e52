"""Uses of `torch.empty`. Each argument, such as "cache:1", has a use and the byte that memory starts as."""

import ctypes

import torch
import torch.distributed as dist
from variants import run_each


def fresh(byte, *shape):
    tensor = torch.empty(shape)
    # Past the operators, as an earlier owner of the memory would have.
    ctypes.memset(tensor.data_ptr(), byte, tensor.nbytes)
    return tensor


def halves(byte, x):
    y = fresh(byte, 4, 8)
    y[torch.tensor([0, 2])] = x[:2]
    y[torch.tensor([1, 3])] = x[2:]
    return y


def cache(byte, x):
    return fresh(byte, 16, 8).index_copy_(0, torch.arange(4), x).clone()[:4]


def ignored(byte, x):
    return torch.addmm(fresh(byte, 4, 4), x, x.t(), beta=0)


def barrier(byte, x):
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    torch.ops.c10d.barrier(fresh(byte, 1), dist.group.WORLD.boxed(), [])
    return x


def half_filled(byte, x):
    y = fresh(byte, 4, 8)
    # @rows stay unwritten
    y[torch.tensor([0, 2])] = x[:2]
    return y


def run(variant):
    use, byte = variant.split(":")
    torch.manual_seed(0)
    # @the first use
    (globals()[use](int(byte), torch.randn(4, 8)) * 2).tanh().sum()


run_each(run)
