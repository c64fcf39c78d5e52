"""Measures what recording costs, beside the plain program. See docs/reference/benchmarks.md."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
KAUTOPSY = str(BUILD / "bin/kautopsy")
BLAS = str(BUILD / "bench/blas")
MEBIBYTE = 2**20
# Each with a small and a large number of repetitions.
WORKLOADS = {"axpy 1024": (1000, 61_000), "gemm 256": (10, 610)}
# The second plain run shows the noise.
MODES: dict[str, list[str] | None] = {"plain": None, "plain again": None, "run": []}
MODES |= {f"run {flag}": [flag] for flag in ("--nonfinite", "--stats")}
COSTLY_FLAGS = ["--tensors", "--stats --reduce-on device", "--sync", "--snapshot"]


def seconds(command: Sequence[str], cache: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
    return time.perf_counter() - start


def time_workload(
    workload: str, repetitions: int, flags: list[str] | None, scratch: Path, cache: str
) -> float:
    shutil.rmtree(scratch / "run", ignore_errors=True)
    prefix = [] if flags is None else [KAUTOPSY, "run", "-o", str(scratch / "run"), *flags, "--"]
    return seconds([*prefix, BLAS, *workload.split(), str(repetitions)], scratch / f"cache of {cache}")


def measure_cost(workload: str, modes: dict[str, list[str] | None], rounds: int, scratch: Path) -> None:
    few, many = WORKLOADS[workload]
    cold = {mode: time_workload(workload, few, flags, scratch, mode) for mode, flags in modes.items()}
    steady: dict[str, list[float]] = {mode: [] for mode in modes}
    order = list(modes)
    for _ in range(rounds):
        order = [*order[1:], order[0]]
        for mode in order:
            short, long = (
                time_workload(workload, count, modes[mode], scratch, mode) for count in (few, many)
            )
            steady[mode].append(long - short)
    each = statistics.median(steady["plain"]) / (many - few) * 1e6
    print(f"{workload}: {each:.1f} us a repetition, first run {cold['plain']:.2f} s")
    for mode in list(modes)[1:]:
        ratios = [mine / plain for mine, plain in zip(steady[mode], steady["plain"], strict=True)]
        low, median, high = statistics.quantiles(ratios)
        first = cold[mode] / cold["plain"]
        print(f"  {mode:30} steady {median:.2f}x (quartiles {low:.2f} to {high:.2f}), first run {first:.2f}x")


def private_memory(pid: int) -> float:
    """Anonymous resident memory in MiB; 0 once the process has gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def folder_size(folder: Path) -> float:
    listed = subprocess.run(["du", "-sb", folder], capture_output=True, text=True, check=False)
    return int(listed.stdout.split()[0]) / MEBIBYTE


def measure_endurance(launches: int, scratch: Path) -> None:
    run = scratch / "endurance"
    command = [KAUTOPSY, "run", "-o", str(run), "--", BLAS, "axpy", "1024", str(launches)]
    samples: list[tuple[int, float, float, float]] = []
    with subprocess.Popen(command) as supervisor:
        time.sleep(2)
        while supervisor.poll() is None:
            report = json.loads(subprocess.check_output([KAUTOPSY, "show", run, "--json"]))
            memory = private_memory(report["processes"][0]["process"]), private_memory(supervisor.pid)
            if all(memory) and report["launch_count"] > launches / 10:
                samples.append((report["launch_count"], *memory, folder_size(run)))
            time.sleep(2)
    if supervisor.returncode != 0:
        raise SystemExit("the workload failed")
    for count, program, own, _ in (samples[0], samples[len(samples) // 2], samples[-1]):
        print(f"  after {count:>9} launches: program {program:.1f} MiB, kautopsy {own:.1f} MiB")
    print(f"  largest run folder: {max(sample[3] for sample in samples):.1f} MiB")
    kept = json.loads(subprocess.check_output([KAUTOPSY, "show", run, "--json"]))["processes"][0][
        "launches_kept"
    ]
    for flags in ([], ["--json"], ["--launches"], ["--json", "--launches"]):
        start = time.perf_counter()
        subprocess.run([KAUTOPSY, "show", run, *flags], check=True, stdout=subprocess.DEVNULL)
        print(f"  show {' '.join(flags):17} on {kept} launches: {time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["all", "cost", "endurance"], default="all")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--launches", type=int, default=10_000_000)
    parser.add_argument("--options", action="store_true", help=f"also measure {', '.join(COSTLY_FLAGS)}")
    arguments = parser.parse_args()
    modes = MODES | {f"run {flag}": flag.split() for flag in COSTLY_FLAGS if arguments.options}
    for workload in WORKLOADS if arguments.what != "endurance" else []:
        with tempfile.TemporaryDirectory() as scratch:
            measure_cost(workload, modes, arguments.rounds, Path(scratch))
    if arguments.what != "cost":
        with tempfile.TemporaryDirectory() as scratch:
            measure_endurance(arguments.launches, Path(scratch))


if __name__ == "__main__":
    main()
