"""The workloads of simulator.py. For each name on standard input, it prints the seconds of one launch."""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl


@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> None:
    lanes = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = lanes < count
    tl.store(out + lanes, tl.load(x + lanes, mask=inside) + tl.load(y + lanes, mask=inside), mask=inside)


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, mask=columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + places, weights / tl.sum(weights, 0), mask=columns < width)


@triton.jit
def matmul(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, size: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    steps = tl.arange(0, DEPTH)
    left, right = a + rows * size + steps[None, :], b + steps[:, None] * size + columns
    sums = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, size, DEPTH):
        tile = tl.load(left, mask=steps[None, :] < size - done, other=0.0)
        sums = tl.dot(tile, tl.load(right, mask=steps[:, None] < size - done, other=0.0), sums)
        left += DEPTH
        right += DEPTH * size
    tl.store(out + rows * size + columns, sums, mask=(rows < size) & (columns < size))


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    length: tl.constexpr,
    TILE: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    head, lanes, features = tl.program_id(1) * length * WIDTH, tl.arange(0, TILE), tl.arange(0, WIDTH)
    own = head + (tl.program_id(0) * TILE + lanes[:, None]) * WIDTH + features[None, :]
    queries = tl.load(q + own) / WIDTH**0.5
    top = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.load(k + head + (start + lanes[None, :]) * WIDTH + features[:, None]))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, fading = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + head + (start + lanes[:, None]) * WIDTH + features[None, :])
        sums = tl.dot(weights, values, sums * fading[:, None])
        top, total = new_top, total * fading + tl.sum(weights, 1)
    tl.store(out + own, sums / total[:, None])


def measure(shape: tuple[int, ...], launch: Callable[..., Any], reference: Callable[..., Any]) -> float:
    inputs = torch.randn(3, *shape, device="cuda" if torch.cuda.is_available() else "cpu").unbind()
    out = torch.empty_like(inputs[0])
    start = time.perf_counter()
    launch(*inputs, out)
    seconds = time.perf_counter() - start
    torch.testing.assert_close(out, reference(*inputs), rtol=1e-3, atol=1e-3)
    return seconds


WORKLOADS: dict[str, tuple[tuple[int, ...], Callable[..., Any], Callable[..., Any]]] = {
    "add": ((1 << 20,), lambda x, y, _, out: add[(1024,)](x, y, out, 1 << 20, 1024), lambda x, y, _: x + y),
    "softmax": (
        (1024, 1024),
        lambda x, y, _, out: softmax[(1024,)](x, out, 1024, 1024),
        lambda x, *_: x.softmax(1),
    ),
    "matmul": (
        (512, 512),
        lambda a, b, _, out: matmul[(8, 8)](a, b, out, 512, 64, 32),
        lambda a, b, _: a @ b,
    ),
    "attention": (
        (4, 512, 64),
        lambda *tensors: attention[(8, 4)](*tensors, 512, 64, 64),
        torch.nn.functional.scaled_dot_product_attention,
    ),
}

if __name__ == "__main__":
    for line in sys.stdin:
        print(measure(*WORKLOADS[line.strip()]), flush=True)
