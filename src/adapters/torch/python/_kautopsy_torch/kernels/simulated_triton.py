"""Gives Triton a driver and a compiler that stop at TTIR, and launch in the simulator."""

from __future__ import annotations

import collections
import hashlib
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..hooks import Finder
from . import cuda_calls, ir
from .launches import Launcher


class SimulatedDriver:
    def __init__(self, torch: ModuleType) -> None:
        self.torch = torch
        self.utils = self
        self.get_device_capability = torch.cuda.get_device_capability
        self.get_current_device = torch.cuda.current_device
        self.set_current_device = torch.cuda.set_device

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        gpu = cuda_calls.GPU
        return importlib.import_module("triton.backends.compiler").GPUTarget(
            "cuda", 10 * gpu.major + gpu.minor, gpu.warp_size
        )

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return self.torch.device("cuda", 0)

    def get_device_interface(self) -> Any:
        return self.torch.cuda

    def get_device_properties(self, device: object = None) -> dict[str, int]:
        gpu = cuda_calls.GPU
        return {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "max_num_regs": gpu.regs_per_multiprocessor,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
            "sm_clock_rate": gpu.clock_rate,
            "mem_clock_rate": gpu.memory_clock_rate,
            "mem_bus_width": gpu.memory_bus_width,
        }

    def get_benchmarker(self) -> Any:
        return importlib.import_module("triton.testing").do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        return None

    def clear_cache(self, cache: object) -> None:
        pass


class Stages(dict[str, str]):
    def __missing__(self, stage: str) -> str:
        raise KeyError(f"kautopsy: a simulated kernel has no {stage}, since it is not compiled for a GPU")


def simulated_kernel_class(compiler: ModuleType) -> Any:
    class SimulatedKernel(compiler.CompiledKernel):  # type: ignore[misc, name-defined]
        # Programs divide by these to guess how many of them fit on a GPU.
        n_regs, n_spills, n_max_threads = 32, 0, 1024
        module = function = None
        packed_metadata = ()

        def __init__(self, src: Any, target: Any = None, options: Any = None, **_: Any) -> None:
            __tracebackhide__ = True
            if not hasattr(src, "fn"):
                raise RuntimeError("kautopsy: a kernel that is given as IR cannot be simulated")
            target = target or compiler.driver.active.get_current_target()
            parsed = vars(compiler.make_backend(target).parse_options(dict(options or {})))
            code = ir.generate(src, target, dict(parsed))
            self.src, self.name, self.asm = src, src.name, Stages(ttir=code)
            self.hash = hashlib.sha256(code.encode()).hexdigest()
            facts = {**parsed, "name": self.name, "hash": self.hash, "target": target, "shared": 1024}
            self.metadata = collections.namedtuple("KernelMetadata", list(facts))(**facts)
            self.launcher = Launcher(self.name, src, code)

        def _init_handles(self) -> None:
            pass

        def run(self, *given: Any) -> None:
            __tracebackhide__ = True
            metadata, on_entry, on_exit = given[6:9]
            if on_entry is not None:
                on_entry(metadata)
            self.launcher.launch(self.launcher.values_of(given), lambda: None)
            if on_exit is not None:
                on_exit(metadata)

    return SimulatedKernel


def try_every_configuration(autotuner: Any) -> None:
    """Each runs once, and the first wins, so that every run is the same. No choice is kept on disk."""

    def run_once(kernel_call: Callable[[], None], quantiles: object) -> list[float]:
        __tracebackhide__ = True
        kernel_call()
        return [1.0, 1.0, 1.0]

    for name, value in (("do_bench", run_once), ("cache_results", False), ("perf_model", None)):
        setattr(autotuner, name, property(lambda _, value=value: value, lambda _, given: None))  # type: ignore[misc]


def install(torch: ModuleType, finder: Finder, unchecked: Callable[[str], None]) -> None:
    def on_knobs(knobs: ModuleType) -> None:
        if not knobs.runtime.interpret:
            return
        knobs.runtime.interpret = False
        if "triton.language" in sys.modules:
            unchecked(
                "Triton was imported with TRITON_INTERPRET before torch, so its kernels may not be simulated"
            )

    def on_triton(triton: ModuleType) -> None:
        compiler = importlib.import_module("triton.compiler.compiler")
        kernel_class = simulated_kernel_class(compiler)
        for module in (triton, triton.compiler, compiler):
            vars(module)["compile"] = kernel_class
        drivers = triton.runtime.driver
        drivers._default = SimulatedDriver(torch)
        drivers.reset_active()
        cublas = importlib.import_module("triton._C.libtriton").nvidia.cublas
        cublas.CublasLt = cuda_calls.refusal("cuBLAS")
        try_every_configuration(triton.runtime.Autotuner)

    finder.after_import("triton.knobs", on_knobs)
    finder.after_import("triton", on_triton)
