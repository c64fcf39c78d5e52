"""A model in bfloat16 whose norm never learns. See docs/reference/audit.md."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.Linear(32, 1)).bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)

for _ in range(12):
    x = torch.randn(64, 16, dtype=torch.bfloat16)
    loss = nn.functional.mse_loss(model(x), x.sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.2f}")
