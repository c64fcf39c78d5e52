"""Operators that raise. Each name on the command line runs in a process of its own, unless there is one."""

import concurrent.futures
import multiprocessing
import os
import sys
import time
import traceback

import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

TABLE = torch.zeros(100, 8)


def look_up(tokens):
    # @look_up
    return F.embedding(tokens, TABLE)


def shifted_tokens():
    # @shift_tokens
    tokens = torch.tensor([1, 2, 99, 4]) + 1
    look_up(torch.stack([tokens, tokens]).int())


def bad_label():
    F.cross_entropy(torch.zeros(3, 5), torch.tensor([-100, 4, 5]))


def bad_column():
    TABLE[torch.tensor([-100, 0]), torch.tensor([-8, -9])]


def unequal_shapes():
    torch.full((2, 3), -torch.inf) @ torch.ones(4, 5)


def nan_probabilities():
    # @logits_of_nothing
    logits = torch.zeros(4) / 0
    logits.softmax(0).multinomial(1)


def wrapped():
    try:
        look_up(torch.tensor([101]))
    except IndexError:
        raise ValueError("no such token") from None
    finally:
        TABLE.sum()


def from_thread():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        list(pool.map(look_up, torch.tensor([[102], [1]])))


def in_backward():
    class Scatter(torch.autograd.Function):
        @staticmethod
        def forward(_, values):
            return values.clone()

        @staticmethod
        def backward(_, gradient):
            return gradient.gather(0, torch.tensor([7]))

    # @forward_of_failure
    Scatter.apply(torch.ones(2, requires_grad=True)).sum().backward()


def in_formula():
    weights, tokens = torch.ones(3, 2, requires_grad=True), torch.tensor([1])
    picked = weights.index_select(0, tokens)
    tokens.numpy()[0] = 3
    picked.sum().backward()


def in_custom_operator():
    @torch.library.custom_op("demo::refuse", mutates_args=())
    def refuse(values: torch.Tensor) -> torch.Tensor:
        raise KeyError("not \0 today\nnor tomorrow")

    torch.ops.demo.refuse(TABLE)


def caught():
    for tokens in ([100], [1]):
        try:
            look_up(torch.tensor(tokens))
        except IndexError:
            traceback.format_exc()


def handler_fails():
    try:
        look_up(torch.tensor([100]))
    except IndexError:
        os.stat("/no such file")


def same_line_fails_otherwise():
    for tokens in (torch.tensor([100]), None):
        try:  # noqa: SIM105
            look_up(tokens)
        except IndexError:
            pass


def checkpointed():
    layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
    checkpoint(layers, torch.ones(4), use_reentrant=False).sum().backward()


class Samples(torch.utils.data.Dataset):
    """Each worker meets a bad one, and the second worker does so first."""

    def __len__(self):
        return 4

    def __getitem__(self, index):
        time.sleep(0.2 if index == 2 else 0)
        return look_up(torch.tensor(98 + index))


def in_loader():
    list(torch.utils.data.DataLoader(Samples(), num_workers=2))


def loader_caught():
    try:
        in_loader()
    except IndexError:
        print("caught")


def rank_main(rank):
    TABLE.sum()
    time.sleep(0 if rank else 100)
    look_up(torch.tensor([103]))


def in_spawned_rank():
    torch.multiprocessing.start_processes(rank_main, nprocs=2, start_method="fork")


def in_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(rank_main, [1])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        sys.excepthook = lambda *parts: sys.__excepthook__(*parts)
        globals()[sys.argv[1]]()
    else:
        for name in sys.argv[1:]:
            process = multiprocessing.get_context("fork").Process(target=globals()[name])
            process.start()
            process.join()
