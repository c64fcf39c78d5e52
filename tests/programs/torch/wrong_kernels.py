"""A model on the late device, which has one wrong kernel at a time: wrong_kernels.py OPERATOR=WAY...

Each turn has a line of its own, which is named after its operator.
"""

import sys

import torch
import torch.nn.functional as F
from accelerator import device
from torch import nn

TURN = """
x = embedding(text)
x = F.gelu(linear(F.layer_norm(x, (20,))))
x = torch.bmm(torch.bmm(x, x.mT).mul(0.1).softmax(-1), x).tanh().cumsum(1)
x.argmax(-1), x.sort(-1), (x * 0).argmax(-1), (x > 0).sum(1)
x.var(-1).sum().backward()
optimizer.step()
"""

torch.manual_seed(0)
embedding = nn.Embedding.from_pretrained(torch.randn(50, 20, device="cpu").to("late"), freeze=False)
linear = nn.Linear(20, 20)
text = torch.randint(50, (3, 7), device="cpu").to("late")
optimizer = torch.optim.SGD([embedding.weight, *linear.parameters()], 1e-3)
for planted in sys.argv[1:]:
    op, _, way = planted.partition("=")
    device.library.late_spoil(f"aten::{op}".encode(), way.encode())
    exec(compile(TURN, op, "exec"), globals() | {"F": F})
    device.library.late_mend()
    optimizer.zero_grad()
