"""Measures `kautopsy compare`, beside NumPy and msprobe in the same run. See docs/reference/benchmarks.md."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from made_dumps import write_large_dump, write_model_dump
from measure import BLAS, BUILD, KAUTOPSY, MEBIBYTE

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kautopsy-dev"
MSPROBE = TOOLS / "msprobe/bin/msprobe"
MEMORY_LIMIT = 256 * MEBIBYTE
DIVERGED = 66


@dataclass
class Cost:
    seconds: float
    mebibytes: float
    processor_seconds: float
    output: str


def cost_of(*command: str | Path, status: int = 0, limit: int = resource.RLIM_INFINITY) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
    )
    assert process.stdout is not None
    output = process.stdout.read().decode()
    _, ending, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode != status:
        raise SystemExit(f"{command} ended with {process.returncode}:\n{output[-2000:]}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, output)


def first_divergence(cost: Cost, planted: str) -> dict[str, Any]:
    first: dict[str, Any] = json.loads(cost.output)["first_divergence"]
    if first["op"] != planted:
        raise SystemExit(f"the mistake is in {planted}, but: {first['message']}")
    return first


def numpy_speed(dtype: str, size: int) -> float:
    """The same figures by NumPy's fastest way, in the arrays' own type."""
    part = np.random.default_rng(1).standard_normal(MEBIBYTE // np.dtype(dtype).itemsize)
    a, b = (np.tile(one.astype(dtype), size // 2 // MEBIBYTE) for one in (part, part + part**2 / 256))

    def figures() -> object:
        error, magnitude = np.abs(a - b), np.abs(a)
        relative = error / magnitude
        return (
            a @ b / np.sqrt(a @ a * (b @ b)),
            error @ error,
            error.argmax(),
            np.nanmax(relative),
            (error / np.spacing(np.maximum(magnitude, np.abs(b)))).max(),
            [np.count_nonzero(relative > limit) for limit in (0, 0.001, 0.005)],
        )

    with np.errstate(all="ignore"):
        return size / 1e9 / statistics.median(timeit.repeat(figures, number=1, repeat=3))


def measure_elements(mebibytes: int, rounds: int) -> None:
    output = subprocess.check_output(
        [BUILD / "bench/distance", str(mebibytes), str(rounds)],
        preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
    )
    setup, *cases = (json.loads(line) for line in output.splitlines())
    print(f"two tensors of {mebibytes} MiB together, {setup['instruction_set']}, one thread")
    for case in cases:
        speed, bandwidth = (
            case["bytes"] / 1e9 / statistics.median(case[key]) for key in ("distance", "read")
        )
        share = statistics.median(r / d for r, d in zip(case["read"], case["distance"], strict=True))
        line = f"  {case['name']:22} {speed:5.1f} GB/s, {share:4.0%} of a read at {bandwidth:.1f} GB/s"
        first, second = case["name"].split(" and ")
        if first == second:
            # NumPy is so slow at float16 that the caches make no difference.
            size = min(mebibytes, 32 if first == "float16" else mebibytes) * MEBIBYTE
            line += f"; NumPy {np.__version__} {numpy_speed(first, size):.2f} GB/s"
        print(line)


def write_pair(scratch: Path, entries: int) -> tuple[Path, Path, str]:
    good, bad = scratch / f"good-{entries}", scratch / f"bad-{entries}"
    write_model_dump(good, entries, is_port=False)
    return good, bad, write_model_dump(bad, entries, is_port=True)


def measure_peer(entries: int, rounds: int, scratch: Path) -> None:
    good, bad, planted = write_pair(scratch, entries)
    ours, theirs = [], []
    for _ in range(rounds):
        ours.append(
            cost_of(
                KAUTOPSY,
                "compare",
                good,
                bad,
                "--json",
                "--csv",
                scratch / "rows.csv",
                "--force",
                status=DIVERGED,
            )
        )
        first_divergence(ours[-1], planted)
        with tempfile.TemporaryDirectory(dir=scratch) as result:
            theirs.append(
                cost_of(MSPROBE, "compare", "-gp", good / "dump.json", "-tp", bad / "dump.json", "-o", result)
            )
            if not list(Path(result).glob("compare_result*")):
                raise SystemExit(f"msprobe wrote no result:\n{theirs[-1].output[-2000:]}")
    print(f"import, compare and CSV of two dumps of {entries} entries")
    for name, costs in (("kautopsy", ours), ("msprobe", theirs)):
        seconds = statistics.median(one.seconds for one in costs)
        print(f"  {name:9} {seconds:6.2f} s, {costs[0].mebibytes:.0f} MiB")
    ratios = sorted(peer.seconds / own.seconds for own, peer in zip(ours, theirs, strict=True))
    print(f"  {statistics.median(ratios):.1f}x faster ({ratios[0]:.1f} to {ratios[-1]:.1f})")


def print_growth(what: str, launches: int, costs: Sequence[Cost]) -> None:
    seconds = statistics.median(one.seconds for one in costs)
    each = statistics.median(one.processor_seconds for one in costs) / launches * 1e6
    print(
        f"  {launches:>8} {what:18} {seconds:6.2f} s, {each:5.1f} CPU us each, {costs[0].mebibytes:.0f} MiB"
    )


def measure_growth(sizes: Sequence[int], rounds: int, scratch: Path) -> None:
    print("launches in each run")
    for size in sizes:
        *dumps, planted = write_pair(scratch, size)
        runs = [Path(f"{dump}-run") for dump in dumps]
        print_growth(
            "import one",
            size,
            [cost_of(KAUTOPSY, "import", dump, "-o", run) for dump, run in zip(dumps, runs, strict=True)],
        )
        costs = [cost_of(KAUTOPSY, "compare", *runs, "--json", status=DIVERGED) for _ in range(rounds)]
        first_divergence(costs[0], planted)
        print_growth("compare imported", size, costs)
        runs = [scratch / f"axpy-{size}-{side}" for side in "ab"]
        for run in runs:
            cost_of(KAUTOPSY, "run", "-o", run, "--stats", "--", BLAS, "axpy", "1024", str(size))
        print_growth("compare recorded", size, [cost_of(KAUTOPSY, "compare", *runs) for _ in range(rounds)])


def measure_large(mebibytes: int, scratch: Path) -> None:
    count = mebibytes * MEBIBYTE // 4
    runs = [scratch / "large-good", scratch / "large-bad"]
    for run, wrong_index in zip(runs, (None, count - 7), strict=True):
        with tempfile.TemporaryDirectory(dir=scratch) as dump:
            planted = write_large_dump(Path(dump), count, wrong_index)
            cost_of(KAUTOPSY, "import", dump, "-o", run)
    cost = cost_of(KAUTOPSY, "compare", *runs, "--json", status=DIVERGED, limit=MEMORY_LIMIT)
    if first_divergence(cost, planted)["tensors"][-1]["elements"]["worst"]["index"] != count - 7:
        raise SystemExit("the wrong element was not found")
    print(f"two saved tensors of {mebibytes} MiB each, with {MEMORY_LIMIT // MEBIBYTE} MiB of address space")
    speed = 2 * mebibytes * MEBIBYTE / 1e9 / cost.seconds
    print(f"  {cost.seconds:.2f} s, {speed:.1f} GB/s, {cost.mebibytes:.0f} MiB")


def main() -> None:
    parts = ["elements", "peer", "growth", "large"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["all", *parts], default="all")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    arguments = parser.parse_args()
    quick = arguments.quick
    for part in parts if arguments.what == "all" else [arguments.what]:
        with tempfile.TemporaryDirectory() as folder:
            if part == "elements":
                measure_elements(64 if quick else 1024, 9)
            elif part == "peer":
                measure_peer(1000 if quick else 20_000, 1 if quick else 3, Path(folder))
            elif part == "growth":
                measure_growth([10_000] if quick else [100_000, 1_000_000], 3, Path(folder))
            else:
                measure_large(64 if quick else 4096, Path(folder))


if __name__ == "__main__":
    main()
