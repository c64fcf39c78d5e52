"""A user's tests, for the recipe in docs/guides/ci.md. It is copied to test_kernels.py."""

import numpy as np
import pyopencl as cl

SOURCE = """#line 1 "kernels/fill.cl"
kernel void fill(global float* out, float x) {
  out[get_global_id(0)] = log(x);
}"""


def fill(size, x=2):
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    result = np.zeros(8, np.float32)
    out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result)
    cl.Program(context, SOURCE).build().fill(queue, (size,), None, out, np.float32(x))
    cl.enqueue_copy(queue, result, out)
    return result


def test_exact():
    assert fill(8).all()


def test_rounded_up():
    assert fill(16).all()
