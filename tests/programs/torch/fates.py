"""Values that are not finite, and what becomes of them: fates.py GROUP

Each scene makes one such value, on its marked line.
"""

import io
import sys

import torch
from accelerator import NAME
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

GROUPS = {"discarded": [], "harmful": [], "causes": []}


def scene_of(group):
    return lambda scene: GROUPS[group].append(scene)


discarded, harmful, cause = map(scene_of, GROUPS)


def signed():
    return torch.tensor([-1.0, 2.0, 3.0])


def overflowing_mask():
    return torch.tensor([0, torch.finfo(torch.float32).min, 0])


@discarded
def by_where():
    x = signed()
    for _ in range(3):
        # @by_where
        torch.where(x > 0, x.log() * 2, 0).sum().item()


@discarded
def by_fill():
    # @by_fill
    scale = torch.tensor([2.0, 0]).pow(-0.5)
    scale.masked_fill_(scale == torch.inf, 0).tolist()


@discarded
def by_assignment():
    # @by_assignment
    root = signed().sqrt()
    root[0] = 0
    root.sum().item()


@discarded
def by_nan_to_num():
    # @by_nan_to_num
    signed().sqrt().nan_to_num().tolist()


@discarded
def by_nanmean():
    # @by_nanmean
    torch.stack([score.sqrt() for score in -signed()]).nanmean().item()


@discarded
def by_clamp():
    # @by_clamp
    (1 / torch.zeros(2)).clamp(max=1).tolist()


@discarded
def by_min():
    # @by_min
    (1 / torch.tensor([0.0, 2])).min().item()


@discarded
def by_softmax():
    # @by_softmax
    mask = overflowing_mask() + overflowing_mask()
    for _ in range(2):
        (signed() + mask).softmax(0).tolist()


@discarded
def missing_on_purpose():
    # @missing_on_purpose
    (torch.ones(2).masked_fill(torch.tensor([True, False]), torch.nan) * 2).nansum().item()


@discarded
def by_a_later_derivative():
    x = signed().requires_grad_()
    # @by_a_later_derivative
    x.relu().sqrt().sum().backward()


@discarded
def in_a_checkpoint():
    def part(x):
        # @in_a_checkpoint
        share = 1 / torch.tensor([0.0, 1, 2])
        return torch.where(share.isfinite(), x, share.clamp(max=1))

    checkpoint(part, signed().requires_grad_(), use_reentrant=False).sum().backward()


@discarded
def in_a_limit():
    # @in_a_limit
    (2 / -torch.zeros(1).log()).item()


@discarded
def after_counting():
    # @after_counting
    root = signed().sqrt()
    # The stand-in for a device does not count.
    assert NAME == "late" or root[root.isnan()].numel() == 1
    root[root.isnan()] = 0


@harmful
def never_used():
    # @never_used
    signed().sqrt().isnan().any().item()


@harmful
def also_printed():
    # @also_printed
    root = signed().sqrt()
    root.nan_to_num()
    print(root.cpu(), file=io.StringIO())


@harmful
def also_listed():
    # @also_listed
    root = signed().sqrt()
    root.nan_to_num()
    root.tolist()


@harmful
def partly_discarded():
    # @partly_discarded
    root = (-signed()).sqrt()
    root[:2].nan_to_num()


@harmful
def ranked():
    # @ranked
    root = signed().sqrt()
    root.nan_to_num()
    root.argmax()


@harmful
def second_time():
    for keeps in (False, True):
        # @second_time
        root = (signed() - 1.5 * keeps).sqrt()
        root.sum().item() if keeps else root.nan_to_num()


@harmful
def beside_a_discarded_one():
    # @beside_a_discarded_one
    root = signed().sqrt()
    (root + torch.zeros(3).masked_fill(signed() > 2, -torch.inf)).softmax(0).tolist()


@harmful
def downwards():
    # @downwards
    torch.full((400,), -200.0, dtype=torch.half).sum().item()


@harmful
def in_the_loss():
    x = signed().requires_grad_()
    # @in_the_loss
    loss = x.sum() + signed().sqrt().sum()
    loss.nan_to_num()
    loss.backward()


@harmful
def in_a_gradient():
    x = torch.zeros(2, requires_grad=True)
    # @in_a_gradient
    x.sqrt().sum().backward()
    x.grad.nan_to_num_()


@harmful
def masked_label():
    scores = signed().requires_grad_().masked_fill(signed() < 0, -torch.inf)
    # @masked_label
    (-scores.log_softmax(0)[0]).backward()


@harmful
def infinite_data():
    # @infinite_data
    (signed().requires_grad_() - torch.tensor([0, torch.inf, 0])).abs().sum().backward()


@cause
def negative_gradient():
    (-torch.zeros(2, requires_grad=True).sqrt()).sum().backward()


@cause
def mapped_checkpoint():
    file = torch.frombuffer(bytearray(b"\xff" * 16), dtype=torch.uint8)
    model = nn.Sequential(nn.Linear(2, 2, bias=False))
    # @mapped_checkpoint
    model.load_state_dict({"0.weight": file.view(torch.float32).view(2, 2)}, assign=True)
    model(torch.ones(2))


@cause
def exploded_attention():
    x = torch.full((1, 1, 2, 4), 1e20)
    # @exploded_attention
    F.scaled_dot_product_attention(x, x, x, torch.tensor([[0, -torch.inf], [0, 0]]))


@cause
def named_parameter():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model(torch.ones(2)).sum().backward()
    model[1].weight.grad.fill_(1e30)
    # @named_parameter
    torch.optim.Adam(model.parameters(), foreach=True).step()


@cause
def lost_epsilon():
    # @lost_epsilon
    F.normalize(torch.zeros(1, 2, dtype=torch.half))


@cause
def small_divisor():
    # @small_divisor
    torch.tensor([-6e4, 1], dtype=torch.half) / torch.tensor([0.5, 2], dtype=torch.half)


@cause
def zero_divisor():
    # @zero_divisor
    torch.ones(2, 3) / torch.tensor([-1.0, 0, 1])


for scene in GROUPS[sys.argv[1]]:
    scene()
