"""Prints what --audit should record of each step, as JSON: logged_training.py STEPS"""

import json
import sys

import torch
from torch import nn

torch.manual_seed(0)
model = nn.ModuleDict({"wide": nn.Linear(300, 300), "=1+1<b>": nn.Linear(300, 1, bias=False)})
optimizer = torch.optim.SGD(model.parameters(), 0.01)
scaler = torch.amp.GradScaler("cpu", 1024.0)
for step in range(int(sys.argv[1])):
    before = {name: one.detach().clone() for name, one in model.named_parameters()}
    divisor = torch.tensor([[1e-6 if step == 9 else 1.0], [1.0]])
    loss = model["=1+1<b>"]((model["wide"](torch.randn(2, 300)) / divisor).tanh()).square().mean()
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    if step == 4:
        model["wide"].bias.grad[0] = torch.inf
    scale = scaler.get_scale()
    scaler.step(optimizer)
    scaler.update()
    norms = {name: [before[name], one.grad, one - before[name]] for name, one in model.named_parameters()}
    norms = {name: [one.norm().item() for one in three] for name, three in norms.items()}
    print(json.dumps({"loss": loss.item(), "scale": scale, "norms": norms}))
