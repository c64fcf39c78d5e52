"""Prints the median seconds of a transformer's training step on the GPU, in two sizes. See cuda.py."""

import json
import statistics
import sys
import time

import torch

# The GPU limits the first, and the host the second.
MODELS = {"768 wide, batch 16": (768, 16), "256 wide, batch 1": (256, 1)}


def time_step(width: int, batch_size: int, steps: int) -> float:
    layer = torch.nn.TransformerEncoderLayer(width, width // 64, 4 * width, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(batch_size, 1024, width, device="cuda")
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    return statistics.median(times[steps // 2 :])


print(json.dumps({name: time_step(*sizes, int(sys.argv[1])) for name, sizes in MODELS.items()}))
