"""A user's tests of an OpenCL kernel, which overruns its buffer in two of them."""

import numpy as np
import pyopencl as cl
import pytest


@pytest.fixture(scope="session")
def fill():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    kernel = (
        cl.Program(context, "kernel void fill(global float* x) { x[get_global_id(0)] = 1; }").build().fill
    )
    numbers = cl.Buffer(context, cl.mem_flags.READ_WRITE, np.float32().nbytes * 2)
    return lambda count: kernel(queue, (count,), None, numbers).wait()


@pytest.mark.parametrize("count", [3, 2, 4])
def test_fill(fill, count):
    fill(count)
