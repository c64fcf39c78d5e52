"""Measures the page and the trace of a run of a million launches, and the page of a comparison.

The runs are of a real training loop under --stats. Opening lasts from the start of the navigation until the
first frame that has all the plots and the table. See docs/reference/benchmarks.md.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import KAUTOPSY
from pytorch import TOOLS
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

# 1,838 operators a step. In the bad run, GELU is approximated and the last batch has a NaN.
TRAINING = """
import sys, torch
from torch import nn
torch.set_num_threads(1)
torch.manual_seed(0)
is_bad = sys.argv[2] == "bad"
gelu = lambda: nn.GELU("tanh" if is_bad else "none")
model = nn.Sequential(*(nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 16), gelu()) for _ in range(32)))
optimizer = torch.optim.AdamW(model.parameters())
for left in reversed(range(int(sys.argv[1]))):
    optimizer.zero_grad()
    model(torch.randn(4, 16).sub(10 if is_bad and not left else 0).add(10).sqrt()).square().mean().backward()
    optimizer.step()
"""
OPENED = """
const done = arguments[0];
const poll = () => (document.documentElement.dataset.ready ? done(performance.now()) : setTimeout(poll, 5));
poll();
"""
SEARCHED = """
const [start, done, box] = [performance.now(), arguments[0], document.getElementById("search")];
box.value = "linear";
box.dispatchEvent(new Event("input"));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""


def seconds_of(*words: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run([KAUTOPSY, *words], check=True, capture_output=True)
    return time.perf_counter() - start


def measure_opening(page: Path, rounds: int) -> None:
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--no-sandbox", "--disable-gpu", "--window-size=1400,1000"):
        options.add_argument(flag)
    opened, searched = [], []
    for _ in range(rounds):
        # A new browser each time, so that nothing is cached.
        with webdriver.Chrome(service=Service("chromedriver"), options=options) as driver:
            driver.get(page.as_uri())
            opened.append(driver.execute_async_script(OPENED) / 1000)
            searched.append(driver.execute_async_script(SEARCHED) / 1000)
            rows = driver.execute_script("return launches.count")
    print(f"  it has {rows} launches")
    print(f"  it opens in {statistics.median(opened):.2f} s, and at worst in {max(opened):.2f} s")
    print(f"  a search takes {statistics.median(searched):.2f} s")


def measure_runs(other: Path, run: Path, scratch: Path, rounds: int) -> None:
    shown = subprocess.run([KAUTOPSY, "show", run, "--json"], check=True, capture_output=True).stdout
    print(f"a run of {json.loads(shown)['launch_count']} launches")
    for name, words in {
        "trace.json": ("export", run),
        "run.html": ("report", run),
        "comparison.html": ("report", other, run),
    }.items():
        output = scratch / name
        seconds = seconds_of(*words, "-o", output)
        print(f"{name}: {output.stat().st_size / 1e6:.1f} MB, written in {seconds:.1f} s", flush=True)
        if output.suffix == ".html":
            measure_opening(output, rounds)
        output.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which the runs stay for the next time")
    parser.add_argument("--python", type=Path, default=TOOLS / "torch/2.14.1/bin/python")
    parser.add_argument("--quick", action="store_true", help="a hundredth of the launches")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = [(arguments.keep or Path(scratch)) / name for name in ("good", "bad")]
        for run in (run for run in runs if not run.exists()):
            program = [arguments.python, "-c", TRAINING, "5" if arguments.quick else "545", run.name]
            # Views are not inspected, and would age out.
            flags = ["--nonfinite", "--stats", "--journal-limit", "1G"]
            subprocess.run([KAUTOPSY, "run", "-o", run, *flags, "--", *program], capture_output=True)
        measure_runs(runs[0], runs[1], Path(scratch), 1 if arguments.quick else 5)


if __name__ == "__main__":
    main()
