"""Runs scenes in forked processes, so that each has steps of its own and torch is imported once."""

import multiprocessing
import os
import sys
import tempfile

import torch
import torch._dynamo  # Every optimizer imports it, which takes seconds.
import torch.distributed as dist


def play(scene, arguments, rank, ranks, store):
    torch.manual_seed(0)
    if ranks > 1:
        dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    result = scene(*arguments)
    # One write, since ranks share the stream.
    os.write(1, f"{scene.__name__} {os.getpid()} {rank} {result!r} {torch.rand(()).item()!r}\n".encode())
    # The group is never destroyed: torch 2.5 would join a thread that may be waiting for the GIL.
    if ranks > 1:
        dist.barrier()


def on_ranks(count):
    def mark(scene):
        scene.ranks = count
        return scene

    return mark


def play_all(scenes, *arguments):
    """Each process prints its scene, pid, rank, result and next random number."""
    for scene in scenes:
        ranks = getattr(scene, "ranks", 1)
        with tempfile.TemporaryDirectory() as folder:
            start = multiprocessing.get_context("fork").Process
            children = [
                start(target=play, args=(scene, arguments, rank, ranks, f"{folder}/store"))
                for rank in range(ranks)
            ]
            for child in children:
                child.start()
            for child in children:
                child.join()
        if any(child.exitcode for child in children):
            sys.exit(f"{scene.__name__} failed")
