"""Faults through cuda-python, which gets every function from cuGetProcAddress."""

import ctypes
from pathlib import Path

from cuda.bindings import driver


def checked(outcome):
    error, *results = outcome
    if error != driver.CUresult.CUDA_SUCCESS:
        raise SystemExit(error.name)
    return results[0] if results else None


checked(driver.cuInit(0))
checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
module = checked(driver.cuModuleLoadData(Path(__file__).with_name("kernels.ptx").read_bytes() + b"\0"))
store = checked(driver.cuModuleGetFunction(module, b"_Z5storeIiEvPT_lS0_"))
buffer = checked(driver.cuMemAlloc(1024))
for index in (0, 1, 1 << 40):
    arguments = (int(buffer), index, 7), (ctypes.c_void_p, ctypes.c_long, ctypes.c_int)
    # @cuda-python
    checked(driver.cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0))
checked(driver.cuCtxSynchronize())
