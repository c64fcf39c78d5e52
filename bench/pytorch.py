"""Measures PyTorch's step time in each mode, beside detect_anomaly. See docs/reference/benchmarks.md.

A workload is a module whose make() returns a model and a function that runs one step and returns the loss.
FILE:NAME names another function. Each mode has a process of its own, and they take turns.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from measure import KAUTOPSY, private_memory

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kautopsy-dev"
SHARED = Path(__file__).resolve().parents[2] / "shared/workloads"
MODES = ["plain", "plain again", "detect_anomaly", "run", "run --nonfinite", "run --stats", "run --audit"]
GPU_MODES = ["CUDA_LAUNCH_BLOCKING=1", "run --timeout 60"]
WORKER = """
import os, runpy, sys, time, torch
torch.set_num_threads(1)
torch.autograd.set_detect_anomaly(sys.argv[2] == "detect_anomaly")
path, _, name = sys.argv[1].partition(":")
_, step = runpy.run_path(path)[name or "make"]()
for line in sys.stdin:
    # The modes share the GPU's memory, and taking it back must not be timed.
    if torch.cuda.is_initialized():
        step()
    start = time.perf_counter()
    for _ in range(int(line)):
        loss = step()
    seconds = time.perf_counter() - start
    torch.cuda.empty_cache()
    print(seconds, loss, os.getpid(), flush=True)
"""
# A whole period of the sampling that --nonfinite does.
STEPS_IN_A_TURN = 8


class Worker:
    def __init__(self, options: argparse.Namespace, workload: Path, mode: str, stack: ExitStack) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        prefix = [options.kautopsy, *mode.split(), "-o", folder, "--"] if mode.startswith("run") else []
        if "=" in mode:
            prefix = ["env", mode]
        command = [*prefix, str(options.python), "-c", WORKER, str(workload), mode]
        pipes = subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=subprocess.DEVNULL, text=True)
        )

    def run(self, steps: int) -> float:
        assert self.process.stdin is not None and self.process.stdout is not None
        print(steps, file=self.process.stdin, flush=True)
        seconds, self.loss, self.pid = self.process.stdout.readline().split()
        return float(seconds) / steps


def measure_cost(options: argparse.Namespace, workload: Path) -> None:
    modes = ["plain", *options.modes] if options.modes else MODES + (GPU_MODES if options.gpu else [])
    with ExitStack() as stack:
        workers = {mode: Worker(options, workload, mode, stack) for mode in modes}
        times: dict[str, list[float]] = {mode: [] for mode in modes}
        for turn in range(options.rounds + 1):
            for mode in modes[turn % len(modes) :] + modes[: turn % len(modes)]:
                times[mode].append(workers[mode].run(STEPS_IN_A_TURN))
        if len({worker.loss for worker in workers.values()}) != 1:
            raise SystemExit("the losses differ")
    print(
        f"{workload.name}: {statistics.median(times['plain'][1:]) * 1e3:.1f} ms a step, the same loss in all"
    )
    for mode in modes[1:]:
        ratios = [mine / plain for mine, plain in zip(times[mode][1:], times["plain"][1:], strict=True)]
        whole = sum(times[mode][1:]) / sum(times["plain"][1:])
        low, median, high = statistics.quantiles(ratios)
        print(f"  {mode:22} {median:.2f}x (quartiles {low:.2f} to {high:.2f}; {whole:.2f}x in all)")


def measure_memory(options: argparse.Namespace, workload: Path, mode: str) -> None:
    parts, steps = 5, options.steps
    with ExitStack() as stack:
        worker = Worker(options, workload, mode, stack)
        for part in range(1, parts + 1):
            worker.run(steps // parts)
            print(f"  after {part * steps // parts:>6} steps: {private_memory(int(worker.pid)):.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, nargs="*", default=sorted(SHARED.glob("torch_*.py")))
    parser.add_argument("--python", type=Path, default=TOOLS / "torch/2.14.1/bin/python")
    parser.add_argument("--kautopsy", default=KAUTOPSY)
    parser.add_argument("--gpu", action="store_true", help=f"also measure {', '.join(GPU_MODES)}")
    parser.add_argument("--mode", dest="modes", action="append", help="only this one, such as 'run --stats'")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--steps", type=int, default=10_000, help="of the first workload, for its memory")
    arguments = parser.parse_args()
    if not arguments.workloads:
        print("no PyTorch workload was given")
        return
    for workload in arguments.workloads if arguments.rounds > 0 else []:
        measure_cost(arguments, workload)
    for mode in (arguments.modes or ["run --nonfinite", "run --audit"]) if arguments.steps > 0 else []:
        print(f"private memory of {arguments.workloads[0].stem} under `{mode}`")
        measure_memory(arguments, arguments.workloads[0], mode)


if __name__ == "__main__":
    main()
