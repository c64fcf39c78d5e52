"""Trainings with nothing wrong in them: healthy_trainings.py STEPS NAME..."""

import copy
import sys

import torch
import torch.distributed as dist
import torch.nn.functional as F
from forked import on_ranks, play_all
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

WORDS, WIDTH = 96, 32


class LanguageModel(nn.Module):
    def __init__(self, dropout=0.0, reentrant=None):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(64, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, 4, 2 * WIDTH, dropout, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(2)
        )
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)
        self.reentrant = reentrant

    def forward(self, text):
        x = self.words(text) + self.places(torch.arange(text.shape[1]))
        mask = nn.Transformer.generate_square_subsequent_mask(text.shape[1])
        for block in self.blocks:
            x = (
                block(x, mask)
                if self.reentrant is None
                else checkpoint(block, x, mask, use_reentrant=self.reentrant)
            )
        return self.head(self.norm(x))


def next_word_loss(model, words=WORDS):
    rank = dist.get_rank() if dist.is_initialized() else 0
    text = (torch.randint(words, (4, 1)) + rank + 3 * torch.arange(int(torch.randint(9, 20, ())))) % words
    return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())


def image_model():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(8, 8, 3, stride=2), nn.GroupNorm(8, 8), nn.SiLU(), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8, 3))


def image_loss(model):
    images = torch.randn(8, 3, 12, 12)
    return F.cross_entropy(model(images), images.mean((2, 3)).argmax(1), label_smoothing=0.1)


def train(steps, model, loss_of=next_word_loss, optimizer=None, half=None, rate=None, after=None):
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), 3e-3)
    scaler = torch.amp.GradScaler("cpu", 2.0**20, enabled=half == torch.float16)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate) if rate else None
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast("cpu", half, enabled=half is not None):
            loss = loss_of(model)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        if not any(one.grad is not None and one.grad.is_sparse for one in model.parameters()):
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        if schedule:
            schedule.step()
        if after:
            after()
    return loss.item()


def autocast_bfloat16(steps):
    return train(steps, LanguageModel(0.1), half=torch.bfloat16)


def autocast_float16(steps):
    return train(steps, LanguageModel(), half=torch.float16)


def convolutions_with_biases_before_norms(steps):
    model = image_model()
    return train(steps, model, image_loss, torch.optim.SGD(model.parameters(), 0.01, 0.9, nesterov=True))


def convolutions_in_autocast(steps):
    model = image_model().to(memory_format=torch.channels_last)
    return train(steps, model, image_loss, torch.optim.SGD(model.parameters(), 1e-3), torch.bfloat16)


def warm_up_from_zero(steps):
    model = LanguageModel()
    nn.init.zeros_(model.head.weight)
    return train(
        steps, model, optimizer=torch.optim.SGD(model.parameters(), 0.01), rate=lambda step: step / 2000
    )


def frozen_with_adapter(steps):
    model = LanguageModel().requires_grad_(False)
    model.head = nn.Sequential(nn.Linear(WIDTH, 4, bias=False), nn.Linear(4, WORDS, bias=False))
    nn.init.zeros_(model.head[1].weight)
    return train(steps, model, rate=lambda step: min(step / 50, 1))


def tied_weights_and_average(steps):
    model = LanguageModel()
    model.head.weight = model.words.weight
    average = torch.optim.swa_utils.AveragedModel(
        model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.9999)
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, foreach=True)
    return train(steps, model, optimizer=optimizer, after=lambda: average.update_parameters(model))


def unused_rows(steps):
    model = LanguageModel()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-6, fused=True)
    return train(steps, model, lambda model: next_word_loss(model, 5), optimizer)


def sparse_embeddings(steps):
    model = nn.EmbeddingBag(5000, 8, sparse=True)
    optimizer = torch.optim.SparseAdam(model.parameters())
    return train(steps, model, lambda model: model(torch.randint(50, (4, 6))).square().mean(), optimizer)


def dropout_under_checkpoints(steps):
    return train(steps, LanguageModel(0.2, reentrant=False), half=torch.bfloat16)


def dropout_under_reentrant_checkpoints(steps):
    return train(steps, LanguageModel(0.2, reentrant=True))


def batch_statistics_under_checkpoints(steps):
    model = image_model()
    return train(steps, model, lambda model: image_loss(lambda x: checkpoint(model, x, use_reentrant=False)))


def recurrent(steps):
    model = nn.ModuleList([nn.LSTM(4, 16, 2), nn.GRU(16, 4)])

    def loss_of(model):
        series = torch.randn(20, 3, 4).cumsum(0)
        return F.smooth_l1_loss(model[1](model[0](series)[0])[0][:-1], series[1:].tanh())

    return train(steps, model, loss_of, torch.optim.RMSprop(model.parameters(), 1e-3))


def recurrent_in_float16(steps):
    """The gradient of the early times fades to zero, and that of the late ones trains all parameters."""
    model = nn.ModuleList([nn.GRUCell(4, 16), nn.Linear(16, 1)])

    def loss_of(model):
        series, state = torch.randn(60, 4, 4), None
        for now in series:
            state = model[0](now, state)
        return F.mse_loss(model[1](state).float(), series[-1, :, :1])

    return train(steps, model, loss_of, half=torch.float16)


def evaluation_on_a_large_batch(steps):
    model, sizes = nn.Linear(4, 2), iter([2] * (steps - 1) + [50_000])
    return train(
        steps,
        model,
        lambda model: model(torch.randn(8, 4)).square().mean(),
        after=lambda: model(torch.randn(next(sizes), 4)).square().sum(),
    )


def mean_over_lengths_in_bfloat16(_):
    return (torch.ones(64, dtype=torch.bfloat16) / torch.arange(300, 364)).sum().item()


class CompensatedDescent(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        weights = self.param_groups[0]["params"]
        rests = [self.state[one].setdefault("rest", torch.zeros_like(one)) for one in weights]
        torch._foreach_add_(rests, [one.grad for one in weights], alpha=-1e-5)
        before = [one.clone() for one in weights]
        torch._foreach_add_(weights, rests)
        torch._foreach_add_(rests, torch._foreach_sub(before, weights))


def kahan_summation_in_bfloat16(steps):
    model = nn.ParameterList([torch.ones(8, dtype=torch.bfloat16)])
    sizes = iter([1] + [0.01] * steps)
    return train(
        steps, model, lambda model: next(sizes) * model[0].mean(), CompensatedDescent(model.parameters())
    )


def to_convergence(steps):
    model, x = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2)), torch.randn(16, 4)
    optimizer = torch.optim.Adam(model.parameters(), 0.3)
    return train(5 * steps, model, lambda model: F.cross_entropy(model(x), (x[:, 0] > 0).long()), optimizer)


def adversaries_with_gradient_penalty(steps):
    maker = nn.Sequential(nn.Linear(4, 16), nn.LeakyReLU(), nn.Linear(16, 4))
    critic = nn.Sequential(
        nn.utils.parametrizations.spectral_norm(nn.Linear(4, 16)), nn.ELU(), nn.Linear(16, 1)
    )
    optimizers = [torch.optim.Adam(model.parameters(), 1e-3, (0.0, 0.9)) for model in (critic, maker)]
    for _ in range(steps):
        real = torch.randn(8, 4).add(2).requires_grad_()
        (slope,) = torch.autograd.grad(critic(real).sum(), real, create_graph=True)
        penalty = (slope.norm(dim=1) - 1).square().mean()
        for optimizer, sign in zip(optimizers, (1, -1), strict=True):
            loss = sign * critic(maker(torch.randn(8, 4))).mean()
            optimizer.zero_grad()
            (loss - critic(real).mean() + penalty if sign == 1 else loss).backward()
            optimizer.step()
    return loss.item()


def policy_that_starts_as_its_reference(steps):
    model = LanguageModel()
    reference = copy.deepcopy(model).requires_grad_(False)

    def loss_of(model):
        text = torch.randint(WORDS, (4, 12))
        ratio = model(text).log_softmax(-1) - reference(text).log_softmax(-1)
        return (
            -F.logsigmoid(ratio[:2].sum((1, 2)) - ratio[2:].sum((1, 2))).mean()
            + (ratio.exp() - 1 - ratio).mean()
        )

    return train(steps, model, loss_of, rate=lambda step: min(step / 10, 1) ** 3 / 30)


def line_search(steps):
    model, x = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1)), torch.randn(32, 3)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), x.sum(1, keepdim=True).sin())
        loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(steps)][-1]


def scripted(steps):
    return train(steps, torch.jit.script(image_model()), image_loss)


def bfloat16_with_a_bias_before_a_norm(steps):
    layers = [nn.Linear(16, 32), nn.BatchNorm1d(32, affine=False), nn.ReLU(), nn.Linear(32, 4, bias=False)]
    model = nn.Sequential(*layers).bfloat16()

    def loss_of(model):
        x = torch.randn(64, 16, dtype=torch.bfloat16)
        return F.mse_loss(model(x).float(), x[:, :4].float())

    return train(steps, model, loss_of, torch.optim.SGD(model.parameters(), 0.3))


@on_ranks(2)
def data_parallel_with_accumulation(steps):
    model = DistributedDataParallel(image_model(), broadcast_buffers=False, gradient_as_bucket_view=True)
    torch.manual_seed(dist.get_rank())

    def loss_of(model):
        with model.no_sync():
            image_loss(model).backward()
        return image_loss(model)

    return train(steps, model, loss_of)


@on_ranks(2)
def data_parallel_with_experts_and_sharded_optimizer(steps):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    inner = LanguageModel()
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(inner, ["blocks.1.linear1.weight"])
    model = DistributedDataParallel(inner)
    expert = torch.optim.SGD([inner.blocks[1].linear1.weight], 0.1)
    shared = [one for one in inner.parameters() if one is not inner.blocks[1].linear1.weight]
    optimizer = ZeroRedundancyOptimizer(shared, torch.optim.Adam, lr=1e-3)
    for _ in range(steps):
        model.zero_grad()
        (loss := next_word_loss(model)).backward()
        optimizer.step()
        expert.step()
    return loss.item()


@on_ranks(2)
def local_sgd(steps):
    from torch.distributed.algorithms.ddp_comm_hooks import post_localSGD_hook as local
    from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager
    from torch.distributed.optim import PostLocalSGDOptimizer

    model = DistributedDataParallel(LanguageModel())
    alone, _ = dist.new_subgroups(1)
    model.register_comm_hook(local.PostLocalSGDState(None, alone, 2), local.post_localSGD_hook)
    optimizer = PostLocalSGDOptimizer(torch.optim.SGD(model.parameters(), 0.1), PeriodicModelAverager(100, 2))
    return train(steps, model, optimizer=optimizer)


@on_ranks(2)
def local_sgd_by_hand(steps):
    model = DistributedDataParallel(LanguageModel())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(steps // 4):
        with model.no_sync():
            loss = train(4, model, optimizer=optimizer)
        for parameter in model.parameters():
            dist.all_reduce(parameter.data.div_(2))
    return loss


def sharded_on(shape, names, steps):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model, mesh = LanguageModel(reentrant=False), init_device_mesh("cpu", shape, mesh_dim_names=names)
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    return train(steps, model)


@on_ranks(2)
def fully_sharded(steps):
    return sharded_on((2,), None, steps)


@on_ranks(4)
def sharded_and_replicated(steps):
    return sharded_on((2, 2), ("replicate", "shard"), steps)


def library_model(steps, name, half=None, **sizes):
    import transformers

    sizes |= {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": WORDS}
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **sizes))
    model.gradient_checkpointing_enable()
    return train(
        steps,
        model,
        lambda model: next_word_loss(lambda text: model(text, use_cache=False).logits),
        half=half,
    )


def llama(steps):
    return library_model(steps, "llama", torch.bfloat16, intermediate_size=64)


def gpt2(steps):
    return library_model(steps, "gpt2", torch.float16)


def mixture_of_experts(steps):
    return library_model(steps, "mixtral", intermediate_size=32, num_key_value_heads=2)


if __name__ == "__main__":
    play_all([globals()[name] for name in sys.argv[2:]], int(sys.argv[1]))
