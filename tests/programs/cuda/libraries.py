"""Clients that need a real GPU. The argument chooses the scene."""

import sys


def torch_training():
    """Prints the kernels that the profiler saw, and a result."""
    import torch

    torch.manual_seed(0)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        model = torch.nn.Sequential(
            torch.nn.Conv1d(32, 32, 3, padding=1),
            torch.nn.TransformerEncoderLayer(128, 4, dropout=0, batch_first=True),
        ).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        batch = torch.randn(8, 32, 128).cuda()
        for _ in range(3):
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(batch).float().square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
    on_device = [event for event in profile.events() if event.device_type.name == "CUDA"]
    print(sum(not event.name.startswith(("Memcpy", "Memset", "Optimizer")) for event in on_device))
    print(f"{loss.item():.3f}")


def torch_index():
    import torch

    table = torch.nn.Embedding(100, 16).cuda()
    # @torch-cuda-index
    rows = table(torch.tensor([1, 100], device="cuda"))
    print((rows * 2).sum().item())


def torch_graph(index=1):
    import torch

    values = torch.ones(1024, device="cuda")
    places = torch.ones(4, dtype=torch.long, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = values * 2
        # @torch-cuda-node
        taken = doubled.gather(0, places)
        total = taken.sum()
    graph.replay()
    places.fill_(index)
    torch.cuda.empty_cache()
    graph.replay()
    print(total.item())


def torch_graph_index():
    torch_graph(5000)


def torch_collective():
    import torch
    import torch.distributed as distributed

    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    values = torch.ones(1024, device="cuda")
    distributed.all_reduce(values, distributed.ReduceOp.AVG)
    print(values.sum().item())
    distributed.destroy_process_group()


def triton_scatter():
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def scatter(out, stride):
        tl.store(out + tl.arange(0, 64).to(tl.int64) * stride, 1.0)

    return scatter[(1,)]


def triton_fault():
    import torch

    scatter = triton_scatter()
    out = torch.zeros(64, device="cuda")
    scatter(out, 1)
    # @triton-fault
    scatter(out, 1 << 36)
    print(out.sum().item())


def triton_overrun():
    """It stays inside the allocator's segment, so nothing faults."""
    import torch

    scatter = triton_scatter()

    @torch.library.custom_op("scenes::spread", mutates_args=["out"])
    def spread(out: torch.Tensor) -> None:
        scatter(out, 2)

    spread(torch.zeros(64, device="cuda"))
    torch.cuda.synchronize()


def cupy_fault():
    import cupy

    source = 'extern "C" __global__ void poke(float* out, long index) { out[index] = 1; }'
    out = cupy.arange(64, dtype=cupy.float32)
    print(float((out @ out).get()))
    # @cupy-fault
    cupy.RawKernel(source, "poke")((1,), (1,), (out, cupy.int64(1 << 40)))
    print(float(out.sum()))


globals()[sys.argv[1]]()
