"""Measures the simulator beside Triton's interpreter. See docs/reference/benchmarks.md.

Each mode has a process of its own, and they take turns.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measure import KAUTOPSY
from pytorch import TOOLS

WORKLOADS = ["add", "softmax", "matmul", "attention"]
INTERPRETER = "interpreter"
MODES = {INTERPRETER: [], "memcheck": ["--tool", "memcheck"], "all five": []}


def start(mode: str, options: argparse.Namespace, stack: ExitStack) -> subprocess.Popen[str]:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    prefix = [
        KAUTOPSY,
        "check",
        "--simulate",
        *MODES[mode],
        "--fail-on-unchecked",
        "-o",
        f"{folder}/run",
        "--",
    ]
    if mode == INTERPRETER:
        prefix = ["env", "TRITON_INTERPRET=1"]
    variables = {"PYTHONPATH": options.triton, "TRITON_CACHE_DIR": folder, "OMP_NUM_THREADS": "1"}
    command = [*prefix, options.python, str(Path(__file__).with_name("simulated_kernels.py"))]
    pipe = subprocess.PIPE
    return stack.enter_context(
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | variables)
    )


def seconds(process: subprocess.Popen[str], workload: str) -> float:
    assert process.stdin is not None and process.stdout is not None
    print(workload, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--python", default=str(TOOLS / "torch/2.14.1/bin/python"))
    parser.add_argument("--triton", default=str(TOOLS / "triton/2.14.1-3.6.0/site-packages"))
    options = parser.parse_args()
    with ExitStack() as stack:
        processes = {mode: start(mode, options, stack) for mode in MODES}
        for workload in WORKLOADS:
            first = {mode: seconds(process, workload) for mode, process in processes.items()}
            rounds = [
                {mode: seconds(process, workload) for mode, process in processes.items()}
                for _ in range(options.rounds)
            ]
            print(f"{workload}:")
            for mode in MODES:
                warm = statistics.median(one[mode] for one in rounds)
                ratio = statistics.median(one[INTERPRETER] / one[mode] for one in rounds)
                print(
                    f"  {mode:12} {1000 * warm:7.1f} ms, {ratio:5.0f} times faster; first {first[mode]:.2f} s"
                )
    if any(process.returncode != 0 for process in processes.values()):
        raise SystemExit("a workload had a finding, or was not checked")


if __name__ == "__main__":
    main()
