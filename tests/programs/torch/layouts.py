"""Copies numbers of every type into tensors of every layout."""

import torch
from accelerator import IS_STAND_IN, NAME

LAYOUTS = [
    lambda x: x,
    lambda x: x.permute(2, 0, 1),
    lambda x: x[:, 1::2, 3:],
    lambda x: x.flatten()[1:],
    lambda x: x[2, 3, 4],
]
FLOATS = [torch.float, torch.half, torch.bfloat16, torch.complex64]
INTEGERS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
if not IS_STAND_IN:
    FLOATS += [torch.double, torch.complex128, torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz]

torch.manual_seed(0)
for index, dtype in enumerate(FLOATS + FLOATS[:4] + INTEGERS):
    numbers = torch.randn(7, 30, 101, device="cpu") * 40
    if index < len(FLOATS):
        for value in (torch.nan, torch.inf, -torch.inf):
            numbers[torch.rand_like(numbers) < 0.001] = value
    source = numbers.to(dtype).to(NAME)
    for lay_out in LAYOUTS:
        # @laid_out
        lay_out(source.clone()).copy_(lay_out(source))
