"""Prints the median seconds of a transformer's training step on the GPU. See cuda.py."""

import statistics
import sys
import time

import torch

width, batch_size, steps = map(int, sys.argv[1:])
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
print(statistics.median(times[steps // 2 :]))
