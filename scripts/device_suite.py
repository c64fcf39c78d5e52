"""Tests an installed kautopsy on this machine's accelerator, and writes one file of results."""

import argparse
import contextlib
import importlib.util
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
TORCH_FACTS = "import torch; print(torch.__version__)"
MAX_WORKERS = 12
SHARE_FOR_TESTS = 0.6


class Suite:
    def __init__(self, seconds: float) -> None:
        self.start, self.seconds = time.monotonic(), seconds
        self.env = os.environ | {"PYTHONUNBUFFERED": "1"}

    def elapsed(self) -> float:
        return time.monotonic() - self.start

    def run(self, command: Sequence[object], until: float = 1) -> tuple[int | None, str]:
        """The status is None if the command outlasted that share of the suite's time."""
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                words = [str(word) for word in command]
                process = subprocess.Popen(
                    words, cwd=ROOT, env=self.env, stdout=output, stderr=output, start_new_session=True
                )
            except OSError as error:
                return 127, str(error)
            status = None
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = process.wait(max(0, self.seconds * until - self.elapsed()))
            # An interrupt lets the tests end the programs that they have started.
            for ending in (signal.SIGINT, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, ending)
                    process.wait(3)
            output.seek(0)
            return status, output.read().strip()

    def answer(self, *command: object) -> str | None:
        status, output = self.run(command)
        return output if status == 0 else None


def native_command(command: Path) -> Path:
    """What a wheel puts in PATH is a script, which starts the command inside the package."""
    inside = command.parents[1].glob("lib*/python*/*-packages/kautopsy/native/bin/kautopsy")
    return command if (command.parents[1] / "lib/kautopsy").is_dir() else next(inside, command)


def lay_out_as_build(command: Path, folder: Path) -> None:
    """The tests expect one folder with the installation and their own programs."""
    for part in ("bin", "lib", "include"):
        (folder / part).symlink_to(command.parents[1] / part)
    for part in ("tests", "bench", "examples"):
        if (ROOT / "build" / part).is_dir():
            shutil.copytree(
                ROOT / "build" / part,
                folder / part,
                ignore=shutil.ignore_patterns("CMakeFiles", "late_*.so", "planted.so"),
            )
    (folder / "tests").mkdir(exist_ok=True)


def describe_machine(suite: Suite, command: Path, scratch: Path) -> dict[str, Any]:
    torch = None
    if importlib.util.find_spec("torch") is not None:
        # This also builds the adapter, once for all tests.
        _, torch = suite.run(
            [command, "run", "-o", scratch / "first", "--", sys.executable, "-c", TORCH_FACTS]
        )
    gpus = suite.answer("nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")
    return {
        "kautopsy": suite.answer(command, "--version"),
        "system": platform.platform(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "gpus": gpus.splitlines() if gpus else [],
        "torch": torch,
        "nvcc": suite.answer("nvcc", "--version"),
        "doctor": suite.run([command, "doctor"])[1],
    }


def run_tests(suite: Suite, build: Path, choice: str) -> list[dict[str, Any]]:
    log = build / "results.jsonl"
    log.touch()
    suite.env["TEST_RESULTS"] = str(log)
    command: list[object] = [
        sys.executable,
        "-m",
        "pytest",
        "tests/e2e",
        f"--build={build}",
        "-q",
        "--tb=short",
    ]
    command += ["-m", "on_device or needs_gpu", "-k", choice, "--all", "--continue-on-collection-errors"]
    if importlib.util.find_spec("xdist") is not None:
        command += ["-n", min(os.cpu_count() or 1, MAX_WORKERS)]
    status, output = suite.run(command, SHARE_FOR_TESTS)
    tests = {entry["test"]: entry for entry in map(json.loads, log.read_text().splitlines())}
    if status not in (0, 1, None) or not tests:
        tests["pytest"] = {"test": "pytest", "outcome": "failed", "details": output}
    for test in tests.values():
        if test["outcome"] != "passed":
            print(
                f"{test['outcome']}: {test['test']}", *test.get("details", "").splitlines()[-1:], sep="\n    "
            )
    return list(tests.values())


def run_benchmarks(suite: Suite, build: Path, has_torch: bool) -> dict[str, Any]:
    """The slowest come last, where the time may run out."""
    benchmarks: dict[str, list[object]] = {"cuda launches": ["bench/cuda.py", "launches", "--rounds", 3]}
    if has_torch:
        workloads = [f"bench/gpu_workloads.py:{size}" for size in ("large", "medium", "small")]
        benchmarks["pytorch"] = ["bench/pytorch.py", *workloads, "--gpu", "--python", sys.executable]
        benchmarks["pytorch"] += ["--rounds", 3, "--steps", 0]
        benchmarks["cuda training"] = ["bench/cuda.py", "training", "--rounds", 1]
        benchmarks["cuda training"] += ["--sanitizer"] if shutil.which("compute-sanitizer") else []
    figures = {}
    for name, arguments in benchmarks.items():
        status, output = suite.run([sys.executable, *arguments, "--kautopsy", build / "bin/kautopsy"])
        outcome = {0: "passed", None: "out of time"}.get(status, "failed")
        figures[name] = {"outcome": outcome, "output": output.splitlines()}
        print(f"{name}: {outcome}", output, sep="\n")
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kautopsy", type=Path, default=shutil.which("kautopsy"), help="default: from PATH")
    parser.add_argument("-o", "--output", type=Path, default=Path("kautopsy-device-results.json"))
    parser.add_argument("-k", dest="choice", default="", help="only these tests, as for pytest")
    parser.add_argument("--no-benchmarks", action="store_true")
    parser.add_argument("--seconds", type=float, default=465, help="the time for it all")
    arguments = parser.parse_args()
    if arguments.kautopsy is None or not arguments.kautopsy.is_file():
        parser.error("there is no kautopsy to test: put it in PATH, or name it with --kautopsy")
    if importlib.util.find_spec("pytest") is None:
        parser.error(f"{sys.executable} has no pytest")
    command, suite = native_command(arguments.kautopsy.resolve()), Suite(arguments.seconds)
    with tempfile.TemporaryDirectory() as scratch:
        build = Path(scratch)
        lay_out_as_build(command, build)
        machine = describe_machine(suite, command, build)
        suite.env["TEST_GPU"] = str(int(bool(machine["gpus"])))
        suite.env["TEST_TORCH_PYTHON"] = sys.executable if machine["torch"] else ""
        suite.env.pop("CI", None)
        tests = run_tests(suite, build, arguments.choice)
        if not machine["gpus"]:
            print("skipped: the benchmarks, and the tests that need an NVIDIA GPU")
        measures = machine["gpus"] and not arguments.no_benchmarks
        benchmarks = run_benchmarks(suite, build, bool(machine["torch"])) if measures else {}
    counts = Counter(test["outcome"] for test in tests)
    results = {"machine": machine, "seconds": round(suite.elapsed()), "counts": counts}
    results |= {"benchmarks": benchmarks, "tests": tests}
    arguments.output.write_text(json.dumps(results, indent=1) + "\n")
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()), "in", arguments.output)
    outcomes = {*counts, *(benchmark["outcome"] for benchmark in benchmarks.values())}
    return 0 if outcomes <= {"passed", "skipped"} else 1


if __name__ == "__main__":
    sys.exit(main())
