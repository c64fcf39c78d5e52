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
# OpenMM tries its functions on values that overflow, and compares positions that it has not yet stored.
KNOWN_FINDINGS = """race kernel=*scan_lev1
nonfinite kernel=determineNativeAccuracy
uninitialized kernel=sortBoxData
"""
OPENMM = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kautopsy-dev/openmm"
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


@dataclass(frozen=True)
class Mode:
    name: str
    other_build: str = ""  # its command

    def __str__(self) -> str:
        return f"{self.name}, other" if self.other_build else self.name


PLAIN = Mode("plain")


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


def run_in_mode(mode: Mode, command: list[str], scratch: Path, env: dict[str, str] | None = None) -> Cost:
    shutil.rmtree(scratch / "run", ignore_errors=True)
    flags = MODES[mode.name]
    (scratch / "known").write_text(KNOWN_FINDINGS)
    check = [mode.other_build or KAUTOPSY, "check", "--fail-on-unchecked"]
    check += ["--suppressions", str(scratch / "known"), "-o", str(scratch / "run")]
    prefix = [] if flags is None else [*check, *flags, "--"]
    # The modes between these start with the plain program's kernels built.
    cache = str(mode) if mode.name in PEERS else "plain"
    return cost_of([*prefix, *command], {"XDG_CACHE_HOME": str(scratch / cache)} | (env or {}))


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


def spread(mine: list[float], theirs: list[float]) -> str:
    ratios = [one / other for one, other in zip(mine, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def measure(name: str, modes: list[Mode], rounds: int, with_oclgrind: bool, scratch: Path) -> None:
    workload = WORKLOADS[name]
    few, many = ([*workload.command, str(count)] for count in (workload.few, workload.many))
    cold = {mode: run_in_mode(mode, few, scratch) for mode in modes}
    each: dict[Mode, list[float]] = {mode: [] for mode in modes}
    peak: dict[Mode, float] = {}
    order = modes
    for _ in range(rounds):
        order = [*order[1:], order[0]]
        for mode in order:
            short, long = (run_in_mode(mode, command, scratch) for command in (few, many))
            each[mode].append((long.seconds - short.seconds) / (workload.many - workload.few))
            peak[mode] = long.mebibytes
    plain = statistics.median(each[PLAIN])
    print(f"{name}: {plain * 1e6:.1f} us a repetition")
    for mode in modes:
        line = f"  {mode!s:18} steady {spread(each[mode], each[PLAIN])}; "
        if mode.name in ("plain", *PEERS):
            line += f"first run {cold[mode].seconds:.1f} s; "
        line += f"{peak[mode]:.0f} MiB"
        if mode.other_build:
            line += f"; this build takes {spread(each[Mode(mode.name)], each[mode])} of its time"
        print(line, flush=True)
        if with_oclgrind and mode.name in PEERS and not mode.other_build:
            peer = simulate(workload, PEERS[mode.name], scratch)
            print(
                f"    Oclgrind         steady {peer.seconds / plain:.0f}x, so this is"
                f" {peer.seconds / statistics.median(each[mode]):.0f}x faster; {peer.mebibytes:.0f} MiB"
            )


def measure_first_run(modes: list[Mode], scratch: Path) -> None:
    if not OPENMM.is_dir():
        raise SystemExit("OpenMM is missing: bash -c 'source scripts/common.sh && install_openmm'")
    print("openmm: the first run, with empty caches")
    seconds: dict[Mode, float] = {}
    for mode in (mode for mode in modes if mode.name in ("plain", "all")):
        cost = run_in_mode(mode, [*LIBRARIES, "openmm", "3"], scratch, {"PYTHONPATH": str(OPENMM)})
        seconds[mode] = cost.seconds
        print(f"  {mode!s:18} {cost.seconds:.1f} s, {cost.seconds / seconds[PLAIN]:.1f}x", flush=True)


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
        peak = {
            mode: [run_in_mode(Mode(mode), command, scratch) for _ in range(2)][1].mebibytes for mode in modes
        }
        extra = {mode: peak[mode] - peak["plain"] for mode in modes}
        print(
            f"  {mebibytes:3} MiB in {name}: memcheck {extra['--no-proofs']:+.1f} MiB,"
            f" all {extra['all']:+.1f} MiB, or {extra['all'] / mebibytes / 2:.2f} B for each byte"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*WORKLOADS, "openmm", "memory"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-oclgrind", action="store_true")
    checking = [name for name in MODES if name != "plain"]
    parser.add_argument("--modes", nargs="+", choices=checking, default=checking)
    parser.add_argument(
        "--against", metavar="COMMAND", help="another build's kautopsy, to run in turns with this"
    )
    arguments = parser.parse_args()
    builds = ["", arguments.against] if arguments.against else [""]
    modes = [PLAIN, *(Mode(name, build) for name in arguments.modes for build in builds)]
    if not arguments.no_oclgrind and not Path(OCLGRIND_DRIVER).exists():
        raise SystemExit("install the package oclgrind, or give --no-oclgrind")
    for part in arguments.only:
        with tempfile.TemporaryDirectory() as scratch:
            if part == "memory":
                measure_growth(Path(scratch))
            elif part == "openmm":
                measure_first_run(modes, Path(scratch))
            else:
                measure(part, modes, arguments.rounds, not arguments.no_oclgrind, Path(scratch))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
