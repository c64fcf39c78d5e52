"""Kernels that no operator launches."""

import triton
import triton.language as tl


@triton.jit
def store_far_away(pointer):
    tl.store(pointer + (1 << 38), 1.0)
