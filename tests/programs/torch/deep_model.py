"""A deep model with one change for each name on the command line."""

import torch
import torch.nn.functional as F
from torch import nn
from variants import run_each

LAYERS, BROKEN, WIDTH, HEADS, LENGTH, WORDS = 8, 5, 32, 2, 16, 50


class Projection(nn.Module):
    def __init__(self, changes):
        super().__init__()
        self.changes = changes
        self.weight = nn.Parameter(torch.randn(WIDTH, WIDTH) / WIDTH**0.5)
        self.bias = nn.Parameter(torch.randn(WIDTH) / 10)

    def forward(self, x):
        weight = self.weight.t() if "transposed" in self.changes else self.weight
        if "unfused" in self.changes or "unfused-without-bias" in self.changes:
            y = x @ weight.t()
            if "unfused" in self.changes:
                # @the bias is added
                y = y + self.bias
            return y
        # @the projection
        return F.linear(x, weight, None if "no-bias" in self.changes else self.bias)


class Attention(nn.Module):
    def __init__(self, changes):
        super().__init__()
        self.changes = changes
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = Projection(changes)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        scale = (WIDTH if "scale" in self.changes else WIDTH // HEADS) ** -0.5
        # @the scale
        scores = (q * scale) @ k.mT if "early-scale" in self.changes else q @ k.mT * scale
        # @the softmax
        weights = scores.softmax(-2 if "axis" in self.changes else 3 if "extra" in self.changes else -1)
        if "view" in self.changes:
            weights = weights.mT
        # @the mixing
        mixed = weights @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, changes):
        super().__init__()
        self.changes = changes
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = Attention(changes)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        if "extra" in self.changes:
            x.detach().abs().max()
            x = (x.clone() * 1.0 + 1) - 1
        x = x + self.attn(self.norm1(x))
        activation = F.relu if "relu" in self.changes else F.gelu
        # @the activation
        hidden = activation(self.up(self.norm2(x)))
        if "doubled" in self.changes:
            # @the doubling
            hidden = hidden * 2
        return x + self.down(hidden)


class Model(nn.Module):
    def __init__(self, changes):
        super().__init__()
        everywhere = changes & {"extra", "unfused", "early-scale"}
        self.words = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(*(Block(changes if n == BROKEN else everywhere) for n in range(LAYERS)))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, words):
        return self.head(self.blocks(self.words(words)))


def train(changes):
    torch.set_num_threads(3 if "threads" in changes else 1)
    # A GPU cannot be opened before a fork.
    from accelerator import NAME

    device = "cpu" if "on-cpu" in changes else NAME
    torch.set_default_device(None)
    torch.manual_seed(1 if "seed" in changes else 0)
    model = Model(changes).to(device)
    if "reloaded" in changes:
        torch.manual_seed(0)
        model.load_state_dict(Model(changes).state_dict())
    if "stored-transposed" in changes:
        with torch.no_grad():
            weight = model.blocks[BROKEN].attn.out.weight
            # @the weight is replaced
            weight.copy_(weight.t().clone())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    # Long enough for threads to share it, which changes its rounding.
    filler = torch.linspace(0, 3, 100_001).sin()
    for step in range(2):
        stride = 11 if "data" in changes and step == 1 else 7
        words = torch.tensor([(n * n + stride * n + step) % WORDS for n in range(4 * LENGTH)]).view(4, -1)
        words = words.to(device)
        with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in changes):
            logits = model(words) * (filler.sum() / 66_000)
            loss = F.cross_entropy(logits.flatten(0, 1), words.roll(1).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    # The optimizer imports this, which takes seconds.
    import torch._dynamo

    run_each(lambda variant: train(set(variant.split("+"))))
