"""The NaNs that PyTorch's users keep meeting, each with its usual fix: stories.py [fixed] [STORY...]

A comment `# @name` marks the next line as one that a test expects in a report.
"""

import io
import sys
import threading

import numpy as np
import torch
from accelerator import NAME
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

FIXED = "fixed" in sys.argv
STORIES = []


def story(function):
    STORIES.append(function)
    return function


class Attention(nn.Module):
    def forward(self, x, is_padding):
        scores = (x @ x.T).masked_fill(is_padding, torch.finfo(x.dtype).min if FIXED else -torch.inf)
        # @masked_row
        return scores.softmax(-1) @ x


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attn = Attention()

    def forward(self, x, is_padding):
        return x + self.attn(x, is_padding)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(3))

    def forward(self, x, masks):
        for block, mask in zip(self.blocks, masks, strict=True):
            x = block(x, mask)
        return x


@story
def masked_row():
    masks = torch.zeros(3, 4, 4, dtype=torch.bool)
    masks[1, 2] = True
    scores = Encoder()(torch.randn(4, 8, requires_grad=True), masks)
    F.cross_entropy(scores, torch.arange(4)).backward()


@story
def where_and_sqrt():
    x = torch.tensor([0.0, 4.0], requires_grad=True)
    # @where_and_sqrt
    root = torch.sqrt(torch.where(x > 0, x, 1.0) if FIXED else x)
    torch.where(x > 0, root, 0.0).sum().backward()


@story
def entropy():
    p = torch.tensor([0.0, 1.0])
    # @log_of_zero
    logarithm = (p.clamp_min(1e-12) if FIXED else p).log()
    # @entropy
    -(p * logarithm).sum()


@story
def deviation_of_one():
    # @deviation_of_one
    torch.randn(1, 3).std(0, correction=0 if FIXED else 1)


@story
def angle():
    cosine = torch.tensor([1.0]) + 1e-6
    # @angle
    torch.acos(cosine.clamp(-1, 1) if FIXED else cosine)


@story
def half_variance():
    x = torch.full((8,), 300.0, dtype=torch.half)
    # @half_variance
    variance = (x.float() if FIXED else x).pow(2).mean()
    x * variance.rsqrt()


@story
def half_adam():
    weight = nn.Parameter(torch.ones(4, dtype=torch.half))
    optimizer = torch.optim.Adam([weight], eps=1e-4 if FIXED else 1e-8, foreach=True)
    (weight * 0).sum().backward()
    # @half_adam
    optimizer.step()


@story
def all_labels_ignored():
    labels = torch.full((4,), -100)
    # @all_labels_ignored
    F.cross_entropy(torch.randn(4, 3), labels, reduction="sum" if FIXED else "mean")


@story
def zero_vector():
    x = torch.zeros(3)
    # @zero_vector
    x.div_(x.norm().clamp_min(1e-12 if FIXED else 0))


@story
def log_variance():
    log_variances, out = torch.tensor([1.0, 120.0]), torch.empty(2)
    # @log_variance
    torch.exp(log_variances.clamp(max=20) if FIXED else log_variances, out=out)


@story
def learning_rate():
    model, x = nn.Linear(4, 1), torch.full((8, 4), 3.0)
    optimizer = torch.optim.SGD(model.parameters(), 0.01 if FIXED else 1)
    for _ in range(20):
        optimizer.zero_grad()
        # @learning_rate
        model(x).square().mean().backward()
        optimizer.step()


@story
def missing_value():
    table = np.array([[1, np.nan], [2, 3]], np.float32)
    # @missing_value_enters
    batch = torch.from_numpy(np.nan_to_num(table) if FIXED else table)
    # @missing_value
    nn.Linear(2, 2)(batch.flip(0).to(NAME))


@story
def spoiled_checkpoint():
    file, model = io.BytesIO(), nn.Linear(2, 2, device="cpu")
    model.bias.detach().numpy()[0] = 0 if FIXED else np.nan
    torch.save(model.state_dict(), file)
    file.seek(0)
    # @checkpoint_enters
    weights = torch.load(file, weights_only=True)
    fresh = nn.Linear(2, 2)
    fresh.load_state_dict(weights)
    # @spoiled_checkpoint
    fresh(torch.ones(2))


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, gradient):
        (x,) = context.saved_tensors
        # @custom_backward
        return gradient * 3 * (x**2 if FIXED else x**3 / x)


@story
def custom_function():
    # @custom_function
    cubed = Cube.apply(torch.zeros(2, requires_grad=True))
    cubed.sum().backward()


class Distance(nn.Module):
    def forward(self, x):
        # @checkpointed
        return (x.square().sum() + (1e-12 if FIXED else 0)).sqrt()


class Checkpointed(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.Identity(), Distance())

    def forward(self, x):
        return checkpoint(self.head, x, use_reentrant=True)


@story
def checkpointed():
    model = Checkpointed()
    model(torch.zeros(2, requires_grad=True)).backward()


@story
def autocast():
    x = torch.full((2, 8), 200.0)
    with torch.autocast(NAME, torch.bfloat16 if FIXED else torch.half):
        # @autocast
        F.linear(x, x)


@story
def running_statistics():
    norm = nn.BatchNorm1d(1, dtype=torch.float if FIXED else torch.half)
    # @running_statistics
    norm(torch.tensor([[-3e3], [3e3]], dtype=norm.weight.dtype))


@story
def fused_optimizer():
    weight = nn.Parameter(torch.ones(4))
    weight.grad = torch.full((4,), 1.0 if FIXED else 1e30)
    # @fused_optimizer
    torch.optim.Adam([weight], fused=True).step()


@story
def other_thread():
    # @other_thread
    thread = threading.Thread(target=lambda: torch.tensor(1.0 if FIXED else -1.0, device=NAME).log())
    thread.start()
    thread.join()


@story
def sparse_gradient():
    table = nn.Embedding(4, 2, sparse=True)
    (table(torch.tensor([1])).sum() * 1e30).backward()
    # @sparse_gradient
    table.weight.grad * (1 if FIXED else 1e30)


@story
def multiplied_mask():
    mask = torch.empty(2, 2).fill_(-1e9 if FIXED else -torch.inf)
    # @multiplied_mask
    mask * torch.ones(2, 2).triu(1)


@story
def listed_data():
    # @listed_data_enters
    prices = torch.tensor([1.5, 0 if FIXED else float("nan")])
    # @listed_data
    prices * 2


@story
def listed_mask():
    mask = torch.tensor([0, -1e9 if FIXED else -torch.inf])
    # @listed_mask
    mask * torch.zeros(2)


@story
def cross_entropy_by_hand():
    likelihood = torch.zeros(2).add(1e-9 if FIXED else 0).log()
    # @cross_entropy_by_hand
    (-likelihood).mean()


@story
def healthy():
    """None of these is an error."""
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    layer(torch.randn(2, 4, 8), nn.Transformer.generate_square_subsequent_mask(4)).sum().backward()
    distances = torch.full((4,), torch.inf)
    distances = torch.minimum(distances + 1, torch.tensor([1, 2, torch.inf, 4]))
    (-(-distances).topk(4).values).exp()
    (-torch.tensor([0, -torch.inf])).min()
    scratch = torch.empty(8, device="cpu")
    scratch.numpy()[:] = np.nan
    scratch = scratch.to(NAME)
    scratch[:4] = 1
    (scratch * 2)[:4].sum()
    zeros = torch.zeros(3, requires_grad=True)
    (
        zeros.norm() + zeros.norm(3) + torch.xlogy(0, zeros + 1).sum() + (zeros ** torch.zeros(3)).sum()
    ).backward()
    torch.full((2,), torch.nan).nan_to_num().sum()
    torch.stack([torch.tensor(torch.nan), torch.tensor(1.0)]).nanmean()


torch.manual_seed(0)
CHOSEN = [name for name in sys.argv[1:] if name != "fixed"]
for tell in STORIES:
    if tell.__name__ in CHOSEN or not CHOSEN:
        tell()
print("done")
