"""Measures `kautopsy check` beside the plain program and Oclgrind. See docs/reference/benchmarks.md."""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BLAS, KAUTOPSY

LIBRARIES = [sys.executable, str(Path(__file__).with_name("libraries.py"))]
# The flags of `check`; None is the plain program.
MODES: dict[str, list[str] | None] = {
    "plain": None,
    "memcheck": ["--tool", "memcheck"],
    "--no-proofs": ["--tool", "memcheck", "--no-proofs"],
    **{tool: ["--tool", tool] for tool in ("racecheck", "initcheck", "synccheck", "fpcheck", "all")},
}
# Oclgrind's like of two of those.
PEERS = {"memcheck": {}, "all": {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_UNINITIALIZED": "1"}}
# pyopencl's scan reads global memory behind a barrier that fences only local memory.
KNOWN_FINDINGS = "race kernel=*scan_lev1\n"
OCLGRIND_DRIVER = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


@dataclass
class Workload:
    command: list[str]
    few: int  # beyond the first 32 launches, which cost more
    many: int
    simulated: int  # the repetitions that Oclgrind does beyond the first
    # Oclgrind 21.10 aborts a kernel at LLVM's `freeze` when it tracks uninitialised values.
    has_freeze: bool = False


WORKLOADS = {
    "gemm": Workload([BLAS, "gemm", "256"], 35, 335, 1),
    "pyopencl": Workload([*LIBRARIES, "pyopencl"], 10, 610, 1, has_freeze=True),
    "opencv": Workload([*LIBRARIES, "opencv"], 15, 615, 1, has_freeze=True),
    "axpy": Workload([BLAS, "axpy", "1024"], 1000, 51_000, 200),
}


@dataclass
class Cost:
    seconds: float
    mebibytes: float  # the peak of the largest process


def cost_of(command: list[str], env: dict[str, str]) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=os.environ | env, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-4000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def run_in_mode(mode: str, command: list[str], scratch: Path) -> Cost:
    shutil.rmtree(scratch / "run", ignore_errors=True)
    flags = MODES[mode]
    (scratch / "known").write_text(KNOWN_FINDINGS)
    check = [KAUTOPSY, "check", "--fail-on-unchecked", "--suppressions", str(scratch / "known")]
    check += ["-o", str(scratch / "run")]
    prefix = [] if flags is None else [*check, *flags, "--"]
    # The modes between these start with the plain program's kernels built.
    cache = mode if mode in PEERS else "plain"
    return cost_of([*prefix, *command], {"XDG_CACHE_HOME": str(scratch / cache)})


def simulate(workload: Workload, options: dict[str, str], scratch: Path) -> Cost:
    """For each repetition. As a driver of the usual loader, since OpenCV opens that by name."""
    (scratch / "vendors").mkdir(exist_ok=True)
    (scratch / "vendors/oclgrind.icd").write_text(OCLGRIND_DRIVER)
    env = {"OCL_ICD_VENDORS": str(scratch / "vendors"), "PYOPENCL_NO_CACHE": "1"} | options
    if workload.has_freeze and "OCLGRIND_UNINITIALIZED" in env:
        del env["OCLGRIND_UNINITIALIZED"]
        print("    Oclgrind runs without --uninitialized")
    short, long = (
        cost_of([*workload.command, str(count)], env | {"XDG_CACHE_HOME": str(scratch / f"oclgrind{count}")})
        for count in (1, 1 + workload.simulated)
    )
    return Cost((long.seconds - short.seconds) / workload.simulated, long.mebibytes)


def measure(name: str, rounds: int, with_oclgrind: bool, scratch: Path) -> None:
    workload = WORKLOADS[name]
    few, many = ([*workload.command, str(count)] for count in (workload.few, workload.many))
    cold = {mode: run_in_mode(mode, few, scratch) for mode in MODES}
    each: dict[str, list[float]] = {mode: [] for mode in MODES}
    peak: dict[str, float] = {}
    order = list(MODES)
    for _ in range(rounds):
        order = [*order[1:], order[0]]
        for mode in order:
            short, long = (run_in_mode(mode, command, scratch) for command in (few, many))
            each[mode].append((long.seconds - short.seconds) / (workload.many - workload.few))
            peak[mode] = long.mebibytes
    plain = statistics.median(each["plain"])
    print(f"{name}: {plain * 1e6:.1f} us a repetition")
    for mode in MODES:
        ratios = [mine / theirs for mine, theirs in zip(each[mode], each["plain"], strict=True)]
        median = statistics.median(ratios)
        first = f"first run {cold[mode].seconds:.1f} s; " if mode in ("plain", *PEERS) else ""
        print(
            f"  {mode:12} steady {median:.2f}x ({min(ratios):.2f} to {max(ratios):.2f});"
            f" {first}{peak[mode]:.0f} MiB",
            flush=True,
        )
        if with_oclgrind and mode in PEERS:
            peer = simulate(workload, PEERS[mode], scratch)
            print(
                f"    Oclgrind   steady {peer.seconds / plain:.0f}x,"
                f" so this is {peer.seconds / plain / median:.0f}x faster; {peer.mebibytes:.0f} MiB"
            )


def measure_growth(scratch: Path) -> None:
    commands: dict[str, Callable[[int], list[str]]] = {
        "axpy": lambda mebibytes: [BLAS, "axpy", str(mebibytes * 2**18), "2"],
        "scatter": lambda mebibytes: [*LIBRARIES, "scatter", str(mebibytes)],
    }
    print("peak memory beyond the plain program's, on two buffers of")
    for name, mebibytes in itertools.product(commands, (4, 40, 400)):
        command = commands[name](mebibytes)
        # The first run of each fills the caches.
        modes = ("plain", "--no-proofs", "all")
        peak = {mode: [run_in_mode(mode, command, scratch) for _ in range(2)][1].mebibytes for mode in modes}
        extra = {mode: peak[mode] - peak["plain"] for mode in modes}
        print(
            f"  {mebibytes:3} MiB in {name}: memcheck {extra['--no-proofs']:+.1f} MiB,"
            f" all {extra['all']:+.1f} MiB, or {extra['all'] / mebibytes / 2:.2f} B for each byte"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*WORKLOADS, "memory"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-oclgrind", action="store_true")
    arguments = parser.parse_args()
    if not arguments.no_oclgrind and not Path(OCLGRIND_DRIVER).exists():
        raise SystemExit("install the package oclgrind, or give --no-oclgrind")
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            if part == "memory":
                measure_growth(Path(scratch))
            else:
                measure(part, arguments.rounds, not arguments.no_oclgrind, Path(scratch))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
