"""Situations that each need a process of their own: scenes.py SCENE [ARGUMENT]"""

import gc
import os
import signal
import sys
import threading
import time
import weakref

import torch
import torch.distributed as dist
from accelerator import NAME
from torch import nn


def train(model, steps, scaler=None, loss_of=torch.mean):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        with torch.autocast(NAME, torch.half, enabled=scaler is not None):
            loss = loss_of(model(torch.ones(4, 4)))
        if scaler is None:
            loss.backward()
            optimizer.step()
            continue
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
    return loss.item()


def training():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Tanh())
    print(train(model, 3), torch.rand(1).item())
    torch.save(model[0].weight.detach(), "weight.pt")
    model[0].weight.detach().numpy().tofile("weight.bin")
    masked = torch.zeros(4).log()
    alive = [
        weakref.ref(masked),
        weakref.ref(model),
        torch.multiprocessing.reductions.StorageWeakRef(masked.untyped_storage()),
    ]
    del masked, model
    gc.collect()
    assert alive[0]() is alive[1]() is None and alive[2].expired()


def scaled():
    scaler = torch.amp.GradScaler(NAME, init_scale=2.0**22)
    train(nn.Linear(4, 4), 8, scaler)
    assert scaler.get_scale() < 2**22
    # @incurable
    train(nn.Linear(4, 4), 1, torch.amp.GradScaler(NAME, init_scale=8), lambda y: -(y - y).sqrt().sum())
    # No scale is small enough for this one.
    # @hopeless
    train(nn.Linear(4, 4), 8, torch.amp.GradScaler(NAME, init_scale=8), lambda y: y.float().sum() * 1e9)


class Table(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        # @in_worker
        return torch.tensor(2.0 - index).sqrt()


def loader():
    print(len([batch * 2 for batch in torch.utils.data.DataLoader(Table(), num_workers=2)]))


def opaque():
    torch.ones(2, device="meta") + 1
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]) * 2
    # @under_vmap
    torch.vmap(torch.log)(torch.tensor([[-1.0]]))

    @torch.library.custom_op("scenes::root", mutates_args=())
    def root(x: torch.Tensor) -> torch.Tensor:
        return x.sqrt()

    # @python_operator
    root(torch.tensor([-1.0]))


def compiled():
    torch._dynamo.config.error_on_recompile = True
    function = torch.compile(lambda x: x.log() * 2)
    for value in (2.0, 1.0, -1.0):
        # @compiled
        function(torch.full((4,), value))


def poisoned():
    # @allocates_rows
    rows = torch.empty(4, 2)
    rows[:3] = 1
    rows[:3].sum()
    # @uses_rows
    rows.sum()
    # @skips_last
    result = torch.ops.planted.skip_last(torch.ones(4))
    # @uses_skipped
    result + 1


def planted():
    torch.ones(2).add(1)
    # @planted
    getattr(torch.ops.planted, sys.argv[2])(torch.arange(4.0))
    torch.ones(2).sum()
    torch.ops.planted.meet_failure(torch.ones(1))


def ranks():
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    dist.init_process_group("gloo", *sys.argv[3:], **place)
    rank, trouble = dist.get_rank(), sys.argv[2]
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(4):
        is_odd = (rank, step) == (2, 2)
        optimizer.zero_grad()
        # @rank_makes_nan
        x = torch.full((2, 4), -1.0 if is_odd and trouble == "nan" else 1.0).sqrt()
        model(x).sum().backward()
        optimizer.step()
        if is_odd and trouble == "absent":
            # @rank_sleeps
            time.sleep(100)
        if is_odd and trouble == "other":
            # @rank_broadcasts
            dist.broadcast(x, 0)
        else:
            dist.all_reduce(x)
    dist.barrier()
    dist.destroy_process_group()


def pairs():
    """It forks its ranks, so no launcher's variable tells kautopsy which they are."""
    # The ranks' clocks must not start with their parent's.
    time.sleep(4.5 if sys.argv[2] == "ring" else 0)
    if sys.argv[2] == "polite":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    torch.multiprocessing.start_processes(one_of_pairs, nprocs=3, start_method="fork")


def one_of_pairs(rank):
    dist.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=3)
    trouble, x, last_two = sys.argv[2], torch.ones(4), dist.new_group([1, 2])
    if trouble == "ring":
        # @ring_receives
        dist.recv(x, (rank + 1) % 3)
    elif trouble == "absent" and rank < 2:
        dist.recv(x, rank + 1)
    elif trouble == "absent":
        # @sender_sleeps
        time.sleep(100)
    elif trouble == "subgroup":
        if rank > 0:
            dist.recv(x, 3 - rank, last_two)
        dist.barrier()
    elif trouble in ("busy", "polite"):
        while rank > 0:
            dist.all_reduce(x, group=last_two)
            time.sleep(0.1)
        dist.recv(x, 1)
    elif trouble == "mixed":
        if rank == 0:
            # @receives_instead
            dist.recv(x, 1)
        dist.all_reduce(x)
    elif trouble == "listener":
        listener = threading.Thread(target=dist.recv, args=(x, (rank + 1) % 3))
        listener.start()
        time.sleep(3)
        dist.send(torch.ones(4), (rank - 1) % 3)
        listener.join()
    else:
        # These end at once, though gloo says so only to a wait.
        requests = [dist.irecv(torch.ones(4), (rank + 1) % 3), dist.isend(x, (rank - 1) % 3)]
        time.sleep(3)
        for request in requests:
            request.wait()


torch.manual_seed(0)
if "PLANTED" in os.environ:
    torch.ops.load_library(os.environ["PLANTED"])
globals()[sys.argv[1]]()
