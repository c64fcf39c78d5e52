"""Three kernels share the variables of their program. One of them writes at the index that is given."""

import sys

import numpy as np
import pyopencl as cl

SOURCE = """
global int total = 100;
static global int table[4] = {1, 2, 3, 4};
kernel void add(int index) { atomic_add(&total, 1); if (get_global_id(0) == 0) table[index] += 10; }
kernel void collide(void) { total = get_global_id(0); }
kernel void tell(global int* out) { out[0] = total; out[1] = table[out[1]]; }
"""
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build("-cl-std=CL3.0")
kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
assert {kernel.program.int_ptr for kernel in kernels.values()} == {program.int_ptr}
index = np.int32(sys.argv[1])
kernels["add"](queue, (8,), None, index)
cl.Kernel(program, "add")(queue, (8,), None, index)
result = np.int32([0, 3])
out = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result)
kernels["tell"](queue, (1,), None, out)
cl.enqueue_copy(queue, result, out)
print(*sorted(kernels), *result)
if index > 3:
    kernels["collide"](queue, (8,), (4,)).wait()
