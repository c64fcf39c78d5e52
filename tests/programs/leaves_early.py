"""Ends without waiting for a launch that makes NaNs. Usage: leaves_early.py [torn-down]"""

import ctypes
import sys

import numpy as np
import pyopencl as cl

SOURCE = """kernel void root(global float* x) {
  for (volatile int i = 0; i < 30000; ++i) continue;
  x[get_global_id(0)] = sqrt(x[get_global_id(0)]);
}"""
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
values = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.full(1024, -1, np.float32))
cl.Program(context, SOURCE).build().root(queue, (1024,), (16,), values)
if sys.argv[1:]:
    # Nothing works after this handler, as after those that a driver's compiler adds at its first use.
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], None, None)
