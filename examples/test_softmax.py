"""A Triton kernel with an overrun, and a test of it that passes. See docs/guides/triton.md."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr: tl.tensor, out_ptr: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.where(columns < width, tl.load(x_ptr + offsets), -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out_ptr + offsets, weights / tl.sum(weights, 0), mask=columns < width)


def softmax(x: torch.Tensor) -> torch.Tensor:
    rows, width = x.shape
    out = torch.empty_like(x)
    softmax_kernel[(rows,)](x, out, width, BLOCK=triton.next_power_of_2(width))
    return out


def test_softmax() -> None:
    x = torch.randn(8, 100, device="cuda")
    torch.testing.assert_close(softmax(x), x.softmax(1))
