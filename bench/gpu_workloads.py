"""Training steps for bench/pytorch.py on a GPU: a causal transformer in bfloat16, with AdamW."""

from collections.abc import Callable
from typing import Any

import torch

Workload = tuple[Any, Callable[[], float]]


def transformer(layers: int, width: int, batch: int, length: int, words: int) -> Workload:
    torch.manual_seed(0)
    nn = torch.nn
    with torch.device("cuda"):
        layer = nn.TransformerEncoderLayer(
            width, width // 64, 4 * width, 0, "gelu", batch_first=True, norm_first=True
        )
        body = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)
        embedding, head = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        tokens, labels = torch.randint(words, (2, batch, length))
    model = nn.ModuleList([embedding, body, head])
    # The rate is too small to change a weight, since the backward pass of attention is not repeatable.
    optimizer = torch.optim.AdamW(model.parameters(), 1e-30, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            logits = head(body(embedding(tokens), mask=mask, is_causal=True))
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return model, step


def large() -> Workload:
    """The GPU is what limits it."""
    return transformer(layers=8, width=2048, batch=8, length=1024, words=32768)


def medium() -> Workload:
    """It has the size of GPT-2."""
    return transformer(layers=12, width=768, batch=16, length=1024, words=32768)


def small() -> Workload:
    """The host is what limits it."""
    return transformer(layers=4, width=128, batch=8, length=64, words=1024)
