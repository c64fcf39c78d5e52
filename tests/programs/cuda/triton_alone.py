"""Faults through Triton's own launcher. PyTorch needs a real driver, so cuda-python stands in for it."""

import triton
import triton.language as tl
from cuda.bindings import driver
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils


class WithoutTorch(CudaDriver):
    def __init__(self):
        self.utils = CudaUtils()
        self.launcher_cls = CudaLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda _: 0
        self.get_device_capability = lambda _: (8, 0)


@triton.jit
def triton_store(out: tl.int64, index: tl.int64, value):
    tl.store(out.to(tl.pointer_type(tl.int32)) + index, value)


driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
triton.runtime.driver.set_active(WithoutTorch())
buffer = int(driver.cuMemAlloc(1024)[1])
for index in (16, 1 << 40):
    triton_store[(1,)](buffer, index, 7)
print(driver.cuCtxSynchronize()[0].name)
