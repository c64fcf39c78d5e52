"""Measures the C API with millions of live tasks. See docs/reference/benchmarks.md.

Bookkeeping is the growth of resident memory, less the payload: the bytes of the names, shapes, addresses,
argument block and tiling data that the runtime passed. Recording a task writes nothing to the journal.

Look-ups go through all tasks in order, as launches do; at random among 1,000 that are spread over all; and at
random among all, which adds the misses of the processor's caches.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
KAUTOPSY = str(BUILD / "bin/kautopsy")
TASKS = str(BUILD / "bench/tasks")
SHAPES = {"bare": "a name each", "typical": "a name, 3 tensors, an argument block and tiling data each"}


def rows_of(command: list[str]) -> list[dict[str, float]]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def measure(shape: str, sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = [KAUTOPSY, "run", "-o", f"{scratch}/run", "--"]
        *rows, last = rows_of([*run, TASKS, shape, *map(str, sizes)])
    print(f"{shape} tasks: {SHAPES[shape]}")
    print("       live  resident  payload  bookkeeping  in order  among 1,000  among all")
    for row in rows:
        resident, payload = row["resident"] / row["tasks"], row["payload"] / row["tasks"]
        print(
            f"  {row['tasks']:>9}  {resident:6.0f} B  {payload:5.0f} B  {resident - payload:9.0f} B"
            f"  {row['in_order_ns']:5.0f} ns  {row['few_ns']:8.0f} ns  {row['all_ns']:6.0f} ns"
        )
    print(f"  to begin and end a launch: {last['launch_ns']:.0f} ns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000, 4_000_000])
    sizes = sorted(parser.parse_args().sizes)
    for shape in SHAPES:
        measure(shape, sizes)
    (idle,) = rows_of([TASKS, "bare"])
    print(f"to begin and end a launch while nothing is recorded: {idle['launch_ns']:.1f} ns")


if __name__ == "__main__":
    main()
