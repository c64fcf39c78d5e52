"""Measures scans beside the read bandwidth and NumPy, in one run. See docs/reference/benchmarks.md."""

import argparse
import json
import os
import statistics
import subprocess
import timeit
from pathlib import Path

import numpy as np

PROGRAM = Path(__file__).resolve().parents[1] / "build/bench/scan"
MEBIBYTE = 2**20
NUMPY_ROUNDS = 3


def measure_on(processors: set[int], mebibytes: int, rounds: int) -> None:
    output = subprocess.check_output(
        [PROGRAM, str(mebibytes), str(rounds)], preexec_fn=lambda: os.sched_setaffinity(0, processors)
    )
    setup, *cases = (json.loads(line) for line in output.splitlines())
    print(f"scan of {mebibytes} MiB, {setup['instruction_set']}, threads: {setup['threads']}")
    gigabytes = mebibytes * MEBIBYTE / 1e9
    for case in cases:
        if "scan" in case:
            speed, bandwidth = (gigabytes / statistics.median(case[key]) for key in ("scan", "read"))
            share = statistics.median(r / s for r, s in zip(case["read"], case["scan"], strict=True))
            print(f"  {case['name']:22} {speed:5.1f} GB/s, {share:4.0%} of a read at {bandwidth:.1f} GB/s")
    for case in cases:
        if "call" in case and len(processors) == 1:
            print(f"  {case['name']:22} {statistics.median(case['call']) * 1e9:5.0f} ns")


def measure_numpy(name: str, dtype: str, size: int, counts_only: bool = False) -> None:
    """It takes NumPy's fastest way: one look for non-finite values, and sums in the array's own type."""
    part = np.random.default_rng(1).standard_normal(min(size, MEBIBYTE) // np.dtype(dtype).itemsize)
    values = np.tile(part.astype(dtype), max(size // MEBIBYTE, 1))

    def scan() -> object:
        if not np.isfinite(values).all():
            raise SystemExit("the values should be finite")
        return counts_only or (values.min(), values.max(), values.mean(), np.linalg.norm(values))

    calls = 1 if size >= MEBIBYTE else 2000
    with np.errstate(over="ignore"):
        seconds = statistics.median(timeit.repeat(scan, number=calls, repeat=NUMPY_ROUNDS)) / calls
    figure = f"{size / seconds / 1e9:5.1f} GB/s" if calls == 1 else f"{seconds * 1e9:5.0f} ns"
    print(f"  {name:22} {figure}")


def measure_scan(mebibytes: int = 1024, rounds: int = 9) -> None:
    processors = os.sched_getaffinity(0)
    measure_on({min(processors)}, mebibytes, rounds)
    if len(processors) > 1:
        measure_on(processors, mebibytes, rounds)
    size = mebibytes * MEBIBYTE
    print(f"NumPy {np.__version__}")
    measure_numpy("float32", "float32", size)
    measure_numpy("float32, counts only", "float32", size, counts_only=True)
    measure_numpy("float64", "float64", size)
    # NumPy is so slow at it that the caches make no difference.
    measure_numpy("float16", "float16", min(size, 64 * MEBIBYTE))
    measure_numpy("4 KiB of float32", "float32", 4096)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=1024, help="far more than the caches hold")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    measure_scan(arguments.mebibytes, arguments.rounds)


if __name__ == "__main__":
    main()
