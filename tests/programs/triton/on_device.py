"""Kernels on a device that runs behind the host: on_device.py SCENE

On a stand-in, Triton compiles them for a GPU as usual, and torch's operators are launched in their place.
"""

import sys
import types
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

sys.path.append(str(Path(__file__).parents[1] / "torch"))
from accelerator import IS_STAND_IN, device


@triton.jit
def increment(x, out, LIMIT: tl.constexpr):
    lanes = tl.program_id(0) * 16 + tl.arange(0, 16)
    # @tl-device-overrun
    numbers = tl.load(x + lanes, mask=lanes < LIMIT, other=0)
    tl.store(out + lanes, numbers + 1, mask=lanes < 40)


@triton.jit
def pick(x, indices, out):
    tl.store(out, tl.load(x + tl.load(indices)))


@triton.jit
def root(x, out):
    # @tl-device-nan
    tl.store(out + tl.arange(0, 2), tl.sqrt(tl.load(x + tl.arange(0, 2))))


@triton.jit
def reverse_bits(out):
    tl.store(out, tl.inline_asm_elementwise("brev.b32 $0, $1;", "=r,r", [tl.load(out)], tl.int32, True, 1))


# The first is not what its kernel computes, which shows whose result the program gets.
STAND_INS = {
    "increment": lambda x, out, _: out.copy_(x + 7),
    "pick": lambda x, indices, out: out.copy_(x.index_select(0, indices)),
    "root": lambda x, out: out.copy_(x.sqrt()),
    "reverse_bits": lambda out: out.fill_(-(2**31)),
}
if IS_STAND_IN:
    utils = types.SimpleNamespace(
        load_binary=lambda *_: (1, 1, 32, 0, 1024),
        unload_module=lambda _: None,
        get_device_properties=lambda _: {"max_shared_mem": 1 << 16},
    )
    driver = types.SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 80, 32),
        launcher_cls=lambda source, _: lambda *given: STAND_INS[source.name](*given[9:]),
        utils=utils,
    )
    triton.runtime.driver.set_active(driver)


def overrun(limit=48):
    x, out = torch.ones(40), torch.empty(40)
    increment[(3,)](x, out, limit)
    print(out.sum().item())


def waits():
    """Says whether a launch has made the host wait for the device, which a copy of its tensors does."""
    x, out, indices = torch.ones(40), torch.empty(40), torch.ones(1, dtype=torch.long)
    for launch in (lambda: increment[(3,)](x, out, 40), lambda: pick[(1,)](x, indices, out[:1])):
        launch()
        print(device.count_tasks(launch))


def nan():
    out = torch.empty(2)
    # @tl-device-launch
    root[(1,)](torch.tensor([4.0, -1.0]), out)
    print(out.sum().item())


def assembly():
    out = torch.ones(1, dtype=torch.int32)
    reverse_bits[(1,)](out)
    print(out.item())


globals()[sys.argv[1]]()
