"""Measures how the analysis of replicas grows with the ranks. See docs/reference/benchmarks.md.

The ranks train one after the other on torch's fake process group, and the first has another learning rate.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import KAUTOPSY
from pytorch import TOOLS

RANKS, STEPS = 64, 64
JOB = f"""
import multiprocessing, torch, torch._dynamo
from torch.testing._internal.distributed.fake_pg import FakeStore
def train(rank):
    torch.distributed.init_process_group("fake", rank=rank, world_size={RANKS}, store=FakeStore())
    torch.manual_seed(0)
    inner = torch.nn.ParameterList(torch.ones(2) for _ in range(100))
    model = torch.nn.parallel.DistributedDataParallel(inner)
    optimizer = torch.optim.SGD(model.parameters(), 0.2 if rank == 0 else 0.1, foreach=True)
    for parameter in model.parameters():
        parameter.grad = torch.ones(2)
    for _ in range({STEPS}):
        torch.ones(1)
        optimizer.step()
torch.set_num_threads(1)
for rank in range({RANKS}):
    child = multiprocessing.get_context("fork").Process(target=train, args=(rank,))
    child.start()
    child.join()
"""


def seconds_to_show(run: Path) -> float:
    start = time.perf_counter()
    shown = subprocess.run([KAUTOPSY, "show", run, "--json"], capture_output=True, check=True).stdout
    seconds = time.perf_counter() - start
    if [finding["kind"] for finding in json.loads(shown)["findings"]] != ["replica-drift"]:
        raise SystemExit("the drift was not found")
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch) / "run"
        command = [KAUTOPSY, "run", "--audit", "-o", str(whole), "--", str(TOOLS / "torch/2.14.1/bin/python")]
        subprocess.run([*command, "-c", JOB], stderr=subprocess.DEVNULL, check=False)
        ranks = sorted(
            (folder.parent for folder in whole.glob("process-*/health")),
            key=lambda folder: (folder / "health").stat().st_mtime_ns,
        )
        runs = {count: Path(scratch) / str(count) for count in (8, 16, 32, RANKS)}
        for count, run in runs.items():
            for folder in ranks[:count]:
                shutil.copytree(folder, run / folder.name)
            shutil.copy(whole / "manifest.json", run)
        rounds = [{count: seconds_to_show(run) for count, run in runs.items()} for _ in range(5)]
    for count in runs:
        seconds = statistics.median(one[count] for one in rounds)
        print(f"{count:3} ranks: {seconds * 1e3:.0f} ms, {seconds * 1e3 / count:.1f} ms for each")


if __name__ == "__main__":
    main()
