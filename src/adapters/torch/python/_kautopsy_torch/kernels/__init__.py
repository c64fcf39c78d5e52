"""Triton's kernels. No frame from this folder is shown in a stack."""
