"""Measures CUDA C++ on the simulator beside OpenCL C on PoCL and on Oclgrind.

See docs/reference/benchmarks.md. Each side has a process of its own, and they take turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from check import OCLGRIND_DRIVER, PEERS
from measure import KAUTOPSY
from pytorch import TOOLS

from simulator import seconds

HERE = Path(__file__).parent
LARGE = ["saxpy 4194304", "gemm 512", "reduction 4194304"]
# Oclgrind would take hours on the large ones.
SMALL = ["saxpy 262144", "gemm 96", "reduction 32768"]


def compare(
    ours: list[str], theirs: list[str], env: dict[str, str], workloads: list[str], rounds: int
) -> None:
    with ExitStack() as stack:
        pipe = subprocess.PIPE
        sides = [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | more)
            )
            for command, more in ((ours, {}), (theirs, env))
        ]
        for workload in workloads:
            _, *warm = [[seconds(side, workload) for side in sides] for _ in range(rounds + 1)]
            own, peer = (1000 * statistics.median(times) for times in zip(*warm, strict=True))
            ratio = statistics.median(one / other for one, other in warm)
            times = f"{own:8.2f} ms against {peer:8.2f} ms"
            print(f"  {workload:18} {times}: {ratio:.3g} times as long, {1 / ratio:.3g} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/kernels"
        build = [str(KAUTOPSY), "nvcc", "-O2", str(HERE / "three_kernels.cu"), "-o", program]
        subprocess.run(build, env=os.environ | {"CUDA_PATH": str(TOOLS / "cuda")}, check=True)
        opencl = [sys.executable, str(HERE / "three_kernels.py")]
        print("Unchecked, against PoCL:")
        compare([program], [*opencl, str(1 << 22)], {}, LARGE, rounds)
        print("All five tools, against Oclgrind's checks:")
        Path(folder, "oclgrind.icd").write_text(OCLGRIND_DRIVER)
        checked = [str(KAUTOPSY), "check", "--fail-on-unchecked", "-o", f"{folder}/run", "--", program]
        compare(checked, [*opencl, str(1 << 18)], PEERS["all"] | {"OCL_ICD_VENDORS": folder}, SMALL, rounds)


if __name__ == "__main__":
    main()
