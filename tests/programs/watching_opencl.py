"""Launches a kernel that makes a NaN in a watched block. With an argument, OpenCL has started before that."""

import sys

import kautopsy
import numpy as np
import pyopencl as cl

if sys.argv[1:]:
    cl.get_platforms()
with kautopsy.watch():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    numbers = cl.Buffer(context, flags, hostbuf=np.float32([-1]))
    program = cl.Program(context, "kernel void root(global float* x) { x[0] = sqrt(x[0]); }").build()
    program.root(queue, (1,), None, numbers).wait()
