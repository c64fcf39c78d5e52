"""run_kernels.py FILE [OPTIONS]: launches each kernel once, and prints what it left in its first buffer.

Arguments go by their names. See the files ..._bugs.cl and both_ways.cl.
"""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
flags = cl.mem_flags
pixel = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
numbers = np.random.default_rng(1).normal(size=256).astype(np.float32)


def buffer(contents, access=flags.READ_WRITE):
    return cl.Buffer(context, access | flags.COPY_HOST_PTR, hostbuf=contents)


def image():
    return cl.Image(context, flags.READ_WRITE | flags.COPY_HOST_PTR, pixel, (8, 4), hostbuf=numbers[:128])


ARGUMENTS = {
    "a": lambda: buffer(np.zeros(64, np.int32)),
    "b": lambda: buffer(np.zeros(64, np.int32)),
    "fixed": lambda: buffer(np.zeros(64, np.int32), flags.READ_ONLY),
    "sink": lambda: buffer(np.zeros(64, np.int32), flags.WRITE_ONLY),
    "fresh": lambda: cl.Buffer(context, flags.READ_WRITE, 256),
    "c": lambda: buffer(np.zeros(8, np.int32)),
    "l": lambda: cl.LocalMemory(32),
    "none": lambda: None,
    "n": lambda: np.int32(64),
    "image": image,
    "row": lambda: cl.Image(context, flags.READ_WRITE, pixel, (16,), buffer=buffer(numbers[:64])),
    "out": lambda: buffer(np.zeros(256, np.float32)),
    "in": lambda: buffer(numbers),
    "given": numbers[:12].tobytes,
}

program = cl.Program(context, Path(sys.argv[1]).read_text())
program.build(["-w", "-cl-kernel-arg-info", *sys.argv[2:]], cache_dir=False)
for kernel in sorted(program.all_kernels(), key=lambda one: one.function_name):
    names = [kernel.get_arg_info(index, cl.kernel_arg_info.NAME) for index in range(kernel.num_args)]
    arguments = [ARGUMENTS[name]() for name in names]
    kernel(queue, (32 if kernel.function_name.startswith("groups_") else 8,), (8,), *arguments)
    result = np.empty(arguments[0].size // 4, np.uint32)
    cl.enqueue_copy(queue, result, arguments[0])
    print(kernel.function_name, *(f"{word:x}" for word in result), flush=True)
