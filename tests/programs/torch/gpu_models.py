"""Trains a real architecture with random weights for four steps, then makes a NaN: gpu_models.py MODEL"""

import os
import sys

import torch
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.utils.deterministic.fill_uninitialized_memory = False
torch.manual_seed(0)
# Memory that has been used holds NaNs, as in a long job.
for size in (2**17, 2**26):
    garbage = [torch.full((size,), -1, dtype=torch.int32, device="cuda") for _ in range(16)]
del garbage
tokens = torch.randint(1, 500, (4, 50), device="cuda")
is_real = (torch.arange(50, device="cuda") < torch.tensor([[50], [31], [7], [44]], device="cuda")).long()


def language_model(kind, **settings):
    import transformers

    config = transformers.AutoConfig.for_model(
        kind, vocab_size=500, hidden_size=128, num_hidden_layers=2, num_attention_heads=4, **settings
    )
    maker = transformers.AutoModelForMaskedLM if kind == "bert" else transformers.AutoModelForCausalLM
    return maker.from_config(config), lambda model: model(tokens, attention_mask=is_real, labels=tokens).loss


def resnet():
    import torchvision

    model = torchvision.models.resnet18().to(memory_format=torch.channels_last)
    images = torch.randn(8, 3, 32, 32, device="cuda")
    return model, lambda model: nn.functional.cross_entropy(model(images), tokens[0, :8])


def lstm():
    x = torch.randn(20, 4, 16, device="cuda")
    return nn.LSTM(16, 32, 2, dropout=0.1), lambda model: model(x)[0].float().square().mean()


def encoder():
    x = torch.randn(4, 50, 64, device="cuda")
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).cuda()
    return layer, lambda model: model(x, src_key_padding_mask=is_real == 0).float().square().mean()


def compiled():
    x = torch.randn(4, 64, device="cuda")
    model = torch.compile(nn.Sequential(nn.Linear(64, 64), nn.GELU()), mode="reduce-overhead")
    return model, lambda model: model(x).float().square().mean()


def nccl():
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    layer, loss_of = encoder()
    return nn.parallel.DistributedDataParallel(layer), loss_of


NAME = sys.argv[1]
LANGUAGE_MODELS = {"llama": {"intermediate_size": 256}, "gpt2": {}, "bert": {"intermediate_size": 256}}
model, loss_of = (
    language_model(NAME, **LANGUAGE_MODELS[NAME]) if NAME in LANGUAGE_MODELS else globals()[NAME]()
)
model.cuda().train()
is_scaled = NAME in ("gpt2", "resnet")
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=NAME == "llama" or None)
scaler = torch.amp.GradScaler(init_scale=2.0**20, enabled=is_scaled)
for _ in range(4):
    optimizer.zero_grad()
    with torch.autocast("cuda", torch.half if is_scaled else torch.bfloat16):
        loss = loss_of(model)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
    scaler.update()
    print(loss.item())
if NAME == "llama":
    print(model.generate(tokens[:1], max_new_tokens=4, do_sample=True, top_k=5, top_p=0.9)[0, -4:].tolist())
# @planted_in_model
(-loss.detach()).sqrt()
if NAME == "nccl":
    torch.distributed.destroy_process_group()
