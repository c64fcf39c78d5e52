"""The device that $DEVICE names, a GPU or the stand-in of late_device.cpp, behind one set of functions."""

import contextlib
import ctypes
import os
import sys
import types

import torch

NAME = os.environ.get("DEVICE", "cpu")
IS_STAND_IN = "LATE_DEVICE" in os.environ


def with_storage_at(address):
    """Eight floats."""
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device(NAME, 0), 32)
    metadata = {"nbytes": 32, "size": (8,), "stride": (1,), "dtype": torch.float, "storage_offset": 0}
    if not IS_STAND_IN:
        metadata |= {"device": torch.device(NAME, 0), "data_ptr": address}
        return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(metadata, storage)
    return torch.empty(0, device=NAME).set_(storage, 0, (8,), (1,))


class Cuda:
    synchronize = staticmethod(torch.cuda.synchronize)
    Graph = torch.cuda.CUDAGraph

    def __init__(self):
        self.side = torch.cuda.Stream()

    def hold(self):
        """What follows piles up behind this."""
        torch.cuda._sleep(1_000_000_000)

    def launch_endless(self):
        torch.cuda._sleep(100_000_000_000)

    def launch_faulting(self):
        import triton_kernels

        target = torch.empty(1, device="cuda")
        kernel = triton_kernels.store_far_away.warmup(target, grid=(1,))
        # It stands for an extension's kernel, so it must pass the recording by.
        kernel._init_handles()
        kernel.kautopsy_run = kernel._run
        kernel[(1, 1, 1)](target)

    def unmapped(self):
        return with_storage_at(1 << 40)

    def on_side_stream(self):
        return torch.cuda.stream(self.side)

    def take_peak(self):
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return peak

    def count_tasks(self, work):
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            work()
            self.synchronize()
        return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events())

    def capture(self, work):
        graph = self.Graph()
        with torch.cuda.graph(graph):
            return graph, work()


class Late:
    def __init__(self):
        library, *_ = map(ctypes.CDLL, os.environ["LATE_DEVICE"].split(":"))
        self.library = library
        library.late_synchronize.restype = ctypes.c_char_p
        for function in (library.late_unmapped, library.late_take_peak):
            function.restype = ctypes.c_int64
        self.hold, self.take_peak = library.late_hold, library.late_take_peak
        self.launch_endless, self.launch_faulting = library.late_launch_endless, library.late_launch_faulting

        class Graph:
            def capture_begin(self):
                self.number = library.late_begin_capture()

            def capture_end(self):
                self.kernels = library.late_end_capture()

            def replay(self):
                library.late_replay(ctypes.c_int64(self.number))

        module = types.ModuleType("late")
        module.Graph = self.Graph = Graph
        module.is_available = module.is_initialized = module._initialized = lambda: True
        module.device_count, module.current_device = lambda: 1, lambda: 0
        module._is_in_bad_fork = module.is_current_stream_capturing = lambda: False
        module.manual_seed_all = module._lazy_init = module.set_rng_state = lambda *_: None
        module.get_rng_state = lambda *_: torch.zeros(1, dtype=torch.uint8, device="cpu")
        module.get_amp_supported_dtype = lambda: [torch.half, torch.bfloat16]
        module.device = lambda _: contextlib.nullcontext()
        if NAME == "late":
            torch.utils.rename_privateuse1_backend(NAME)
        else:
            module.is_available = lambda: False
            vars(module).update(vars(torch.cuda) | vars(module))
            del torch.cuda, sys.modules["torch.cuda"]
        torch._register_device_module(NAME, module)

    def synchronize(self):
        if problem := self.library.late_synchronize():
            raise RuntimeError(problem.decode())

    def unmapped(self):
        return with_storage_at(self.library.late_unmapped())

    @contextlib.contextmanager
    def on_side_stream(self):
        self.library.late_set_stream(ctypes.c_int64(1))
        yield
        self.library.late_set_stream(ctypes.c_int64(0))

    def count_tasks(self, work):
        before = self.library.late_tasks()
        work()
        return self.library.late_tasks() - before

    def capture(self, work):
        graph = self.Graph()
        graph.capture_begin()
        result = work()
        graph.capture_end()
        return graph, result


if NAME != "cpu":
    device = Late() if IS_STAND_IN else Cuda()
    torch.set_default_device(NAME)
