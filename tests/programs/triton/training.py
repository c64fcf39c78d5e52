"""A model with one kernel: training.py plain|other-block|wrong|overflow"""

import sys

import torch
import triton
import triton.language as tl

VARIANT = sys.argv[1]


@triton.jit
def gate(x, out, count, slope, BLOCK: tl.constexpr):
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    numbers = tl.load(x + lanes, mask=lanes < count)
    # @tl-gate
    weights = tl.exp(slope * numbers)
    tl.store(out + lanes, numbers * weights / (1 + weights), mask=lanes < count)


@triton.jit
def mark_first(out):
    """It leaves the rest as it is."""
    tl.store(out, float("inf"))


torch.manual_seed(0)
layer = torch.nn.Linear(8, 8, device="cuda")
hidden = layer(torch.randn(5, 8, device="cuda")).detach()
marks = torch.full((4,), torch.nan, device="cuda")
mark_first[(1,)](marks)
gated = torch.empty_like(hidden)
block = 64 if VARIANT == "other-block" else 16
# @tl-gate-launch
gate[(triton.cdiv(40, block),)](
    hidden, gated, 40, {"wrong": 1.0, "overflow": 1702.0}.get(VARIANT, 1.702), block
)
print(layer(gated).sum().item())
