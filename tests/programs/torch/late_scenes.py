"""What a device that runs behind the host makes hard: late_scenes.py SCENE"""

import atexit
import contextlib
import os
import sys
import time

import torch
from accelerator import IS_STAND_IN, device


def busy(x, count):
    for _ in range(count):
        x = x + 1
    return x


def warm_up(x):
    """A GPU waits for all before it loads a kernel."""
    busy(x * 2, 1).cos().sum()
    x.index_select(0, torch.zeros(1, dtype=torch.long))
    device.synchronize()


def fault_in_queue(x):
    wild = device.unmapped()
    device.hold()
    x = busy(x, 503)
    with contextlib.suppress(RuntimeError):
        # @wild_read
        wild * 2
        busy(x, 496)
    device.synchronize()


def bad_index(x, others=21):
    index = torch.tensor([100])
    device.hold()
    x = busy(x, others)
    # @bad_index
    x.index_select(0, index)
    busy(x, others).sum().item()


def device_runs_on(x):
    device.library.late_run_on_after_faults()
    x.sum().item()
    bad_index(x[:4] + 1, others=10)


def no_waits_for_streams(x):
    device.library.late_refuse_waits_for_streams()
    (x * 2).sum().item()


def runtime_ends_at_exit(x):
    """A backend that is imported after torch shuts down at exit, and then refuses all calls."""
    atexit.register(lambda: (device.launch_faulting(), time.sleep(0.1)))
    x * 2


def fault_at_exit(x):
    device.unmapped() * 2


def fault_then_sleep(x):
    x.index_select(0, torch.tensor([100]))
    with contextlib.suppress(RuntimeError):
        device.synchronize()
    time.sleep(1)
    os._exit(0)


class Faulty(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.wild = device.unmapped()
        return x + 1

    @staticmethod
    def backward(context, gradient):
        return context.wild.cos()


def fault_in_backward(x):
    loss = Faulty.apply(x.requires_grad_()).sum()
    loss.backward()
    loss.item()


def fault_beside_busy_stream(x):
    index = torch.tensor([100])
    device.synchronize()
    with device.on_side_stream():
        device.hold()
        x.cos()
    x.index_select(0, index).sum().item()


def foreign_fault(x):
    busy(x, 3)
    device.launch_faulting()
    # @after_foreign_fault
    x.index_select(0, torch.zeros(1, dtype=torch.long)).sum().item()


def nan_then_assert(x):
    torch._assert_async((x.abs().sqrt() > 0).all())
    device.hold()
    # @nan_before_assert
    y = x.sqrt()
    # @the_assert
    torch._assert_async((y * 2 > 0).all())
    y.sum().item()


def endless(x):
    device.launch_endless()
    return x.clone()


def hang(x, wait):
    library = torch.library.Library("scenes", "DEF")
    library.define("endless(Tensor x) -> Tensor")
    library.impl("endless", endless, "CompositeExplicitAutograd")
    busy(x, 3)
    wait(torch.ops.scenes.endless(x))


def hang_at_synchronize(x):
    hang(x, lambda _: device.synchronize())


def hang_in_loop(x):
    hang(x, lambda y: busy(y, 5000).sum().item())


def foreign_hang(x):
    device.launch_endless()
    (x * 2).sum().item()


def hang_at_exit(x):
    device.launch_endless()
    x * 2


def stuck_exchange(x):
    distributed = torch.distributed
    with torch.device("cpu"):
        distributed.init_process_group("gloo")
    device.library.late_join_world()
    rank, how = distributed.get_rank(), sys.argv[2]
    if how == "send":
        # @device_sends
        distributed.send(x, 1 - rank)
    elif rank == 1:
        # @device_rank_sleeps
        time.sleep(100)
    elif how == "blocking":
        distributed.all_reduce(x)
    else:
        distributed.all_reduce(x, async_op=True).wait()
    busy(x, 20).sum().item()


def copies_in_flight(x):
    # A block that is used again has its old bits.
    host = torch.full((8,), -100, dtype=torch.int32, device="cpu", pin_memory=not IS_STAND_IN).view(
        torch.float
    )
    device.hold()
    host.copy_(x, non_blocking=True)
    device.synchronize()
    print(host.sum().item())
    device.hold()
    # @nan_on_its_way
    host.copy_(x.sqrt(), non_blocking=True)
    device.synchronize()
    host * 2


def cost(x):
    print(device.count_tasks(lambda: busy(x, 200)) / 200)
    large = torch.ones(int(sys.argv[2]), dtype=torch.bfloat16)
    device.take_peak()
    large.mul_(2).t().neg()
    device.synchronize()
    print(device.take_peak())


def large(x):
    numbers = torch.ones(3, 5, 2**19 + 1, dtype=torch.bfloat16).mT
    numbers[2, 7, 1] = -1
    device.take_peak()
    # @large
    numbers.sqrt_()
    device.synchronize()
    print(device.take_peak() / numbers.nbytes)


def nan_on_device(x):
    (x * 2).sqrt()


def written_unseen(x):
    y = x * 2
    y.fill_(torch.nan)
    y + 1


def hidden_infinity(x):
    y = x.masked_fill(torch.arange(8) == 0, torch.nan).masked_fill(torch.arange(8) == 1, torch.inf)
    torch.fmax(y, x)


def graph(x):
    x.abs().sqrt().mul(2)
    mask = torch.full((8,), -torch.inf)
    captured, (y, _) = device.capture(lambda: (x.sqrt() * 2, x + mask))
    print(getattr(captured, "kernels", 3))
    for value in (4.0, -4.0):
        x.fill_(value)
        # @replay
        captured.replay()
        print(y[0].item())


def fault_in_graph(x):
    index = torch.zeros(1, dtype=torch.long)
    captured, _ = device.capture(lambda: x.index_select(0, index))
    captured.replay()
    index.fill_(100)
    device.hold()
    # @faulty_replay
    captured.replay()
    busy(x, 20).sum().item()


numbers = torch.full((8,), -1.0)
warm_up(numbers)
globals()[sys.argv[1]](numbers)
