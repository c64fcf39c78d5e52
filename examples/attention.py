"""A training loop with a common bug: one sequence is all padding, so its row of scores is all -Inf."""

import torch
from torch import nn


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.query = nn.Linear(8, 8)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        is_padding = (x == 0).all(-1).unsqueeze(1)
        scores = (self.query(x) @ x.mT).masked_fill(is_padding, -torch.inf)
        return scores.softmax(-1) @ x


model = nn.Sequential()
model.add_module("attn", Attention())
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, length in enumerate((4, 3, 2, 0, 4)):
    batch = torch.ones(2, 4, 8)
    batch[1, length:] = 0
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    print(f"step {step}: the loss is {loss.item():.2f}")
