"""What `torch.cuda` answers under --simulate. Work ends inside its call, so nothing ever has to wait."""

from __future__ import annotations

import collections
import contextlib
import functools
import struct
import time
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

from ..hooks import Finder

# The sizes are those that NVIDIA publishes for compute capability 9.0.
GPU = SimpleNamespace(
    name="NVIDIA GPU simulated by kautopsy",
    major=9,
    minor=0,
    multi_processor_count=132,
    total_memory=80 << 30,
    warp_size=32,
    max_threads_per_block=1024,
    max_threads_per_multi_processor=2048,
    regs_per_multiprocessor=65536,
    shared_memory_per_block=48 << 10,
    shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10,
    L2_cache_size=50 << 20,
    clock_rate=1_980_000,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    is_integrated=0,
    is_multi_gpu_board=0,
    gcnArchName="",
    uuid="kautopsy",
)

CONSTANT_ANSWERS: dict[str, object] = {
    **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported", "is_tf32_supported"), True),
    "is_current_stream_capturing": False,
    "device_count": 1,
    **dict.fromkeys(("current_device", "current_device_index", "current_device_idx"), 0),
    **dict.fromkeys(("_exchange_device", "_maybe_exchange_device"), 0),
    **dict.fromkeys(
        ("memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"), 0
    ),
    **dict.fromkeys(("init", "_lazy_init", "synchronize", "set_device", "set_device_index", "set_stream")),
    **dict.fromkeys(("empty_cache", "ipc_collect", "reset_peak_memory_stats", "reset_max_memory_allocated")),
    **dict.fromkeys(("reset_accumulated_memory_stats", "set_per_process_memory_fraction")),
    "get_device_name": GPU.name,
    "get_device_capability": (GPU.major, GPU.minor),
    "get_device_properties": GPU,
    "get_arch_list": [f"sm_{GPU.major}{GPU.minor}"],
    "mem_get_info": (GPU.total_memory, GPU.total_memory),
    "memory_stats": collections.defaultdict(int),
    "memory_summary": "",
}


def always(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


def refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise RuntimeError(f"kautopsy: {what} cannot be simulated")

    return refuse


def replace_streams(torch: ModuleType) -> None:
    """The classes stay, since other modules have them already."""

    def record(event: Any, stream: object = None) -> None:
        event.time = time.perf_counter()

    def record_event(stream: Any, event: Any = None) -> Any:
        event = event or Event()
        event.record()
        return event

    def made(name: str, members: dict[str, Any]) -> Any:
        # Dynamo insists on its base class, which moved in torch 2.6.
        base = getattr(getattr(torch, "_streambase", None), f"_{name}Base", getattr(torch, name))
        device = ["cpu"] if issubclass(base, getattr(torch, name)) else []
        common = {
            "__new__": lambda kind, *_, **__: base.__new__(kind, *device),
            "__init__": always(None),
            "__hash__": id,
            "__eq__": lambda one, other: one is other,
            "query": always(True),
            "synchronize": always(None),
            "device": torch.device("cuda", 0),
        }
        return type(base)(name, (base,), {**common, **members})

    Event = made(
        "Event",
        {
            "record": record,
            "wait": always(None),
            "elapsed_time": lambda start, end: 1000 * (end.time - start.time),
        },
    )
    Stream = made(
        "Stream",
        {
            **dict.fromkeys(("wait_event", "wait_stream", "__exit__"), always(None)),
            "__enter__": lambda stream: stream,
            "record_event": record_event,
            "is_capturing": always(False),
            "cuda_stream": 0,
            "priority": 0,
        },
    )
    torch.cuda.Event, torch.cuda.Stream = Event, Stream
    torch.cuda.current_stream = torch.cuda.default_stream = always(Stream())
    torch.cuda.stream = lambda _: contextlib.nullcontext()
    torch.Tensor.record_stream = always(None)


class CudaGenerator:
    """Its numbers are the CPU's. Kernels take a seed and an offset from its state, and make their own."""

    def __init__(self, torch: ModuleType) -> None:
        self.torch, self.offset = torch, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self.torch.default_generator, name)

    def get_offset(self) -> int:
        return self.offset

    def set_offset(self, offset: int) -> None:
        self.offset = offset

    def get_state(self) -> Any:
        return self.torch.tensor(
            list(struct.pack("QQ", self.initial_seed(), self.offset)), dtype=self.torch.uint8
        )

    def set_state(self, state: Any) -> None:
        _, self.offset = struct.unpack("QQ", bytes(state.view(self.torch.uint8).tolist()))


def replace_generators(torch: ModuleType) -> None:
    real = torch.Generator
    generator = CudaGenerator(torch)

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, real)

    class Generator(real, metaclass=AnyGenerator):  # type: ignore[misc, valid-type]
        def __new__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if isinstance(device, int) or torch.device(device).type == "cuda" else device)

    def manual_seed(seed: int) -> None:
        generator.offset = 0
        torch.default_generator.manual_seed(int(seed))

    vars(torch)["Generator"] = Generator
    cuda = torch.cuda
    cuda.default_generators = (generator,)
    cuda.manual_seed = cuda.manual_seed_all = manual_seed
    cuda.seed = cuda.seed_all = always(None)
    cuda.initial_seed = torch.initial_seed
    cuda.get_rng_state = lambda device="cuda": torch.get_rng_state()
    cuda.set_rng_state = lambda state, device="cuda": torch.set_rng_state(state)
    cuda.get_rng_state_all = lambda: [torch.get_rng_state()]
    cuda.set_rng_state_all = lambda states: torch.set_rng_state(next(iter(states)))


def refuse_cuda_sources(extensions: ModuleType) -> None:
    build = extensions._jit_compile

    @functools.wraps(build)
    def checked(name: str, sources: Any, *rest: Any, **named: Any) -> Any:
        if any(map(extensions._is_cuda_file, [sources] if isinstance(sources, str) else sources)):
            refusal(f"the compiled CUDA extension {name}")()
        return build(name, sources, *rest, **named)

    extensions._jit_compile = checked  # type: ignore[attr-defined]


def install(torch: ModuleType, finder: Finder) -> None:
    replace_streams(torch)
    replace_generators(torch)
    accelerator = getattr(torch, "accelerator", SimpleNamespace())
    for module in (torch.cuda, torch.cuda.memory, accelerator):
        for name, answer in CONSTANT_ANSWERS.items():
            if hasattr(module, name):
                setattr(module, name, always(answer))
    accelerator.current_accelerator = always(torch.device("cuda"))
    accelerator.current_stream = torch.cuda.current_stream
    torch.cuda.CUDAGraph.__new__ = torch.cuda.graph.__init__ = refusal("a CUDA graph")
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, always(0))
    torch.backends.cudnn.m.is_acceptable = always(False)
    # It is the one kernel for attention that takes all arguments on the CPU.
    use_math = torch._C._set_sdp_use_math
    torch._C._set_sdp_use_math = lambda _: use_math(True)
    # Inductor's code, which people copy, has these two.
    torch._C._cuda_getCurrentRawStream = always(0)
    torch._C._dynamo.guards._empty_strided_cuda = lambda size, stride, dtype: torch.empty_strided(
        size, stride, dtype=dtype, device="cuda"
    )
    finder.after_import("torch.utils.cpp_extension", refuse_cuda_sources)
