"""Runs clang-tidy on each unit that it has not already passed with the same files, flags and settings."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-lint"
CONFIG = ROOT / ".clang-tidy"
TIDY = "clang-tidy-22"


@dataclass
class Unit:
    file: Path
    flags: list[str]
    options: list[str] = field(default_factory=list)


def units_of_the_build() -> list[Unit]:
    """Most of clang-tidy's time goes into headers, so this build has each target as one unit."""
    units = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        unit = Unit(Path(entry["file"]), words[1 : words.index("-o")])
        if "kautopsy_cudart" in entry["file"]:
            # NVIDIA's header declares these functions, with parameters that are not named in our style.
            unit.options.append("--checks=-readability-inconsistent-declaration-parameter-name")
        units.append(unit)
    return units


def units_of_the_bridge(torch: Path) -> list[Unit]:
    """It is compiled on the user's machine, against PyTorch's headers."""
    bridge, whole = ROOT / "src/adapters/torch/bridge", BUILD / "bridge.cpp"
    parts = ["sites", "observer", "services", "simulated_device"]
    whole.write_text("".join(f'#include "{part}.cpp"\n' for part in parts))
    flags = [
        "-Wall",
        f"-I{bridge}",
        f"-isystem{torch}",
        *(f"-isystem{one}" for one in torch.glob("python3.*")),
    ]
    options = ["--header-filter=adapters/torch/bridge", "--checks=-bugprone-forward-declaration-namespace"]
    return [
        Unit(whole, ["-std=c++20", "-DKAUTOPSY_HAS_DISTRIBUTED", *flags], options),
        Unit(bridge / "python_frames.c", flags, options),
    ]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=BUILD, check=True, stdout=subprocess.PIPE, text=True).stdout


def without_root(text: bytes) -> bytes:
    """So that all clones share what has passed."""
    return text.replace(bytes(ROOT), b"")


@cache
def hash_of(file: Path) -> bytes:
    return hashlib.sha256(without_root(bytes(file) + file.read_bytes())).digest()


@cache
def tidy_version() -> str:
    return output_of(TIDY, "--version")


def key_of(unit: Unit) -> str:
    rule = output_of("clang-22", "-M", "-w", *unit.flags, unit.file)
    files = [BUILD / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    settings = without_root(repr((unit, tidy_version())).encode())
    return hashlib.sha256(b"".join([settings, *map(hash_of, [CONFIG, *files])])).hexdigest()


def passes(passed: Path, unit: Unit) -> bool:
    stamp = passed / key_of(unit)
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", f"--config-file={CONFIG}", *unit.options, str(unit.file), "--", *unit.flags]
    result = subprocess.run(command, cwd=BUILD, capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("passed", type=Path, help="a folder for the hashes of units that have passed")
    parser.add_argument("torch", type=Path, help="the folder of PyTorch's headers, which may be missing")
    arguments = parser.parse_args()
    arguments.passed.mkdir(parents=True, exist_ok=True)
    units = units_of_the_bridge(arguments.torch) if arguments.torch.is_dir() else []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(passes, arguments.passed), units + units_of_the_build()))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
