"""Runs sycl_style.spvasm, assembled, as it is and specialized. Usage: from_spirv.py FILE core|KHR"""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
loader = ctypes.CDLL("libOpenCL.so.1")
code = Path(sys.argv[1]).read_bytes()
handle, size = ctypes.c_void_p, ctypes.c_size_t

create = loader.clCreateProgramWithIL
create.restype = handle
if sys.argv[2] == "KHR":
    find = loader.clGetExtensionFunctionAddressForPlatform
    find.restype = handle
    address = find(handle(queue.device.platform.int_ptr), b"clCreateProgramWithILKHR")
    create = ctypes.CFUNCTYPE(handle, handle, ctypes.c_char_p, size, handle)(address)

values = np.full(64, 4, np.float32)
values[5] = -1
for masks in (False, True):
    program = handle(create(handle(context.int_ptr), code, size(len(code)), None))
    if masks:
        assert loader.clSetProgramSpecializationConstant(program, 7, size(1), b"\1") == 0
    assert loader.clBuildProgram(program, 0, None, b"", None, None) == 0
    kernel = cl.Kernel(cl.Program(cl._cl._Program.from_int_ptr(program.value)), "_ZTS4Root")
    given = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    result = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(64, np.float32))
    kernel(queue, (64,), (8,), result, np.uint64(0), given).wait()
