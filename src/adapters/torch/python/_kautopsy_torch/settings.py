"""The versions, seeds and switches that bear on a run's numbers, at the end of the program or of a block."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import operator
import sys
import warnings
from types import ModuleType

PACKAGES = [
    "accelerate",
    "bitsandbytes",
    "deepspeed",
    "diffusers",
    "flash_attn",
    "lightning",
    "numpy",
    "peft",
    "timm",
    "tokenizers",
    "torch",
    "torch_npu",
    "torchao",
    "torchvision",
    "transformers",
    "triton",
    "vllm",
    "xformers",
]
# Those that end with brackets are called.
TORCH_SETTINGS = (
    "version.cuda",
    "version.hip",
    "initial_seed()",
    "get_default_dtype()",
    "get_num_threads()",
    "get_float32_matmul_precision()",
    "are_deterministic_algorithms_enabled()",
    "backends.cpu.get_cpu_capability()",
    "backends.cuda.matmul.allow_tf32",
    "backends.cuda.matmul.fp32_precision",
    "backends.cuda.matmul.allow_fp16_reduced_precision_reduction",
    "backends.cuda.matmul.allow_bf16_reduced_precision_reduction",
    "backends.cuda.flash_sdp_enabled()",
    "backends.cuda.mem_efficient_sdp_enabled()",
    "backends.cuda.cudnn_sdp_enabled()",
    "backends.cuda.math_sdp_enabled()",
    "backends.cudnn.enabled",
    "backends.cudnn.allow_tf32",
    "backends.cudnn.benchmark",
    "backends.cudnn.deterministic",
    "backends.mkldnn.enabled",
)


def current(torch: ModuleType) -> dict[str, object]:
    found: dict[str, object] = {"Python's version": sys.version.split()[0]}
    for name in PACKAGES:
        if version := getattr(sys.modules.get(name), "__dict__", {}).get("__version__"):
            found[f"{name}.__version__"] = version
    for name in TORCH_SETTINGS:
        # Releases differ in what they have, and some refuse one switch once another was set.
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = operator.attrgetter(name.removesuffix("()"))(torch)
            found[f"torch.{name}"] = value() if name.endswith("()") else value
    return found


def record(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    texts = [str(part).encode(errors="replace") for pair in current(torch).items() for part in pair]
    adapter.kautopsy_torch_record_settings((ctypes.c_char_p * len(texts))(*texts), len(texts) // 2)


def watch(torch: ModuleType, adapter: ctypes.CDLL) -> None:
    if adapter.kautopsy_torch_wants_settings():
        atexit.register(record, torch, adapter)
