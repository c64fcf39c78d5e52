"""Errors inside torch.compile. It prints what the program can see, which a rerun must not change."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def logarithm(x):
    # @in_compiled_block
    return (x - 2).log()


class Block(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.shift = fault, nn.Parameter(torch.zeros(8))

    def forward(self, x):
        x = x + self.shift
        x = torch.where(x > 9, (x.detach() - 9).log(), x)
        if self.fault:
            x = checkpoint(logarithm, x, use_reentrant=False) * torch.rand(8)
        # @in_compiled_backward
        return x.sqrt()


@torch.library.custom_op("test::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    calls.append(None)
    return x * 2 if len(calls) > 1 else x * torch.nan


doubled.register_fake(torch.empty_like)
calls = []
torch.manual_seed(0)
with torch.no_grad():
    torch.compile(nn.Sequential(Block(False), Block(True)))(torch.ones(8))
block = Block(False)
torch.compile(block)(torch.zeros(8)).sum().backward()
torch.compile(lambda x: doubled(x))(torch.ones(8))
print(torch.rand(1).item(), block.shift.grad[0].item())
