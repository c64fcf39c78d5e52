"""Measures `run --cuda`. See docs/reference/cuda.md.

`launches` runs on the GPU if there is one, or else on the stand-in driver.
`training` needs a GPU and PyTorch.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

BENCH = Path(__file__).resolve().parent


def output_of(command: list[str], env: dict[str, str], build: Path, flags: list[str] | None = None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        run = [str(build / "bin/kautopsy"), "run", "-o", f"{scratch}/run"]
        prefix = [] if flags is None else [*run, *flags, "--"]
        return subprocess.run(
            [*prefix, *command], env=os.environ | env, check=True, capture_output=True, text=True
        ).stdout


def measure_launches(build: Path, on_hardware: bool, rounds: int, endurance: int) -> None:
    env = {} if on_hardware else {"LD_LIBRARY_PATH": str(build / "tests/programs/cuda/stand_in")}

    def launch(count: int, words: list[str], flags: list[str] | None) -> dict[str, float]:
        command = [str(build / "bench/cuda_launches"), str(count), *words]
        figures: dict[str, float] = json.loads(output_of(command, env, build, flags))
        return figures

    modes = {"plain": ([], None), "with our driver calls": (["marks"], None), "run --cuda": ([], ["--cuda"])}
    samples = [{mode: launch(50_000, *how) for mode, how in modes.items()} for _ in range(rounds)]
    for mode in modes:
        host, wall = (statistics.median(one[mode][key] for one in samples) for key in ("host_ns", "wall_ns"))
        print(f"  {mode:24} {host:6.0f} ns in the call, {wall:6.0f} ns in all for each launch")
    own = [one["run --cuda"]["host_ns"] - one["with our driver calls"]["host_ns"] for one in samples]
    print(f"  kautopsy's own host time: {statistics.median(own):.0f} ns ({min(own):.0f} to {max(own):.0f})")
    if endurance > 0:
        long = launch(endurance, [], ["--cuda"])
        print(f"  memory: {long['early_mib']:.1f} MiB, and {long['late_mib']:.1f} after {endurance} more")


def measure_training(build: Path, rounds: int, with_sanitizer: bool) -> None:
    # Otherwise this file would be taken for NVIDIA's package of the same name.
    env = {"PYTHONSAFEPATH": "1"}
    modes: dict[str, tuple[dict[str, str], list[str] | None]] = {
        "plain": (env, None),
        "run": (env, []),
        "run --cuda": (env, ["--cuda"]),
        "CUDA_LAUNCH_BLOCKING=1": (env | {"CUDA_LAUNCH_BLOCKING": "1"}, None),
    }
    step = [sys.executable, str(BENCH / "cuda_step.py")]
    samples = [
        {
            mode: json.loads(output_of([*step, "30"], given, build, flags))
            for mode, (given, flags) in modes.items()
        }
        for _ in range(rounds)
    ]
    plain = {
        model: statistics.median(one["plain"][model] for one in samples) for model in samples[0]["plain"]
    }
    for model, seconds in plain.items():
        print(f"{model}: {seconds * 1000:.1f} ms a step")
        for mode in list(modes)[1:]:
            ratio = statistics.median(one[mode][model] / one["plain"][model] for one in samples)
            print(f"  {mode:24} {ratio:.2f}x", flush=True)
    if with_sanitizer:
        checked = json.loads(
            output_of(["compute-sanitizer", "--log-file", os.devnull, *step, "2"], env, build)
        )
        for model, seconds in plain.items():
            print(f"{model} under compute-sanitizer: {checked[model] / seconds:.0f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=["launches", "training"], default="launches")
    parser.add_argument("--kautopsy", type=Path, default=BENCH.parent / "build/bin/kautopsy")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--launches", type=int, help="over which memory is watched")
    parser.add_argument("--sanitizer", action="store_true", help="also train under compute-sanitizer")
    arguments = parser.parse_args()
    build = arguments.kautopsy.absolute().parents[1]
    if arguments.what == "launches":
        has_gpu = Path("/dev/nvidiactl").exists()
        print("on the GPU" if has_gpu else "on the stand-in driver")
        endurance = (
            (1_000_000 if has_gpu else 10_000_000) if arguments.launches is None else arguments.launches
        )
        measure_launches(build, has_gpu, arguments.rounds, endurance)
    else:
        measure_training(build, arguments.rounds, arguments.sanitizer)


if __name__ == "__main__":
    main()
