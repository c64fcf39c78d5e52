"""The instrumenter's twins on real drivers: they find each bug, and compute what the original does."""

import os
import re
import sys
from pathlib import Path

import pytest
from group_kernels import group_kernel
from harness import PYTHON, ROOT, need
from random_kernels import random_loops, random_program

pytestmark = [pytest.mark.all_drivers, pytest.mark.foreign]

PROGRAMS = ROOT / "tests/programs"
DRIVERS = ["system", "pocl", "intel-opencl-rt"]
RUNNER = [PYTHON, PROGRAMS / "run_kernels.py"]


def seeds_for(tool):
    count = int(os.environ.get("TWIN_SEEDS", "1"))
    first = count * DRIVERS.index(tool.driver)
    return range(first, first + count)


def assert_same_both_ways(tool, *arguments):
    alone = tool.execute(*RUNNER, *arguments)
    assert alone.returncode == 0
    run = tool.check(*RUNNER, *arguments, flags="--tool memcheck --no-proofs")
    run.assert_clean()
    assert run.report["checks"]["launches_checked"] == run.report["launch_count"] > 0
    assert run.out.splitlines() == alone.stdout.splitlines()


def test_each_bug_is_found_and_no_look_alike(tool):
    source = PROGRAMS / "memory_bugs.cl"
    run = tool.check(*RUNNER, source, "-cl-std=CL3.0", flags="--tool memcheck")
    has_generic = "in_any_space" in run.out
    assert has_generic == (tool.driver != "system")
    expected = {
        (number, mark[2], mark[3])
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (mark := re.search(r";?  // (generic: )?([a-z-]+) ([a-z]+)$", line))
        and (has_generic or not mark[1])
    }
    assert {(one["locations"][0]["line"], one["kind"], one["space"]) for one in run.errors} == expected
    assert (run.status, run.report["unchecked"]) == (66, [])


@pytest.mark.driver_matters
def test_a_twin_computes_what_the_original_does(tool):
    options = {"system": "-cl-single-precision-constant", "pocl": "-cl-std=CL3.0 -cl-mad-enable"}.get(
        tool.driver, ""
    )
    assert_same_both_ways(tool, PROGRAMS / "both_ways.cl", *options.split())


def test_random_kernels_compute_the_same_both_ways(tool):
    source = tool.cwd / "random.cl"
    source.write_text(random_program(seeds_for(tool)))
    assert_same_both_ways(tool, source)


def batches_of_seeds():
    count = int(os.environ.get("TWIN_SEEDS", "0"))
    return [range(first, min(first + 20, count)) for first in range(0, count, 20)] or [(5, 9, 20, 27)]


@pytest.mark.once
@pytest.mark.parametrize("tool", [*DRIVERS, pytest.param("rusticl", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("seeds", batches_of_seeds(), ids=lambda seeds: f"from{seeds[0]}")
@pytest.mark.parametrize("tools", ["all", pytest.param("memcheck", marks=pytest.mark.slow)])
def test_kernels_with_guarded_barriers_and_copies_compute_what_they_mean(tool, tools, seeds):
    # PoCL gets some of the originals wrong, so the results come from the generator.
    names, sources, results = zip(*map(group_kernel, seeds), strict=True)
    (tool.cwd / "groups.cl").write_text("".join(sources))
    run = tool.check(*RUNNER, "groups.cl", flags=f"--tool {tools} --no-proofs", timeout=100 * len(seeds))
    # llvmpipe takes minutes for a few twins with all five tools, which then have memcheck alone.
    if tool.driver == "rusticl" and tools == "all":
        gaps = run.report["unchecked"]
        gaps[:] = [
            gap for gap in gaps if not gap["reason"].startswith("only memcheck ran: the driver took more")
        ]
    run.assert_clean()
    assert run.report["checks"]["launches_checked"] == len(seeds)
    found = {
        name: [int(word, 16) for word in words[:36]] for name, *words in map(str.split, run.out.splitlines())
    }
    assert found == dict(zip(names, results, strict=True))
    assert not list(tool.cwd.glob("*.dot"))


def test_random_loops_are_reported_just_where_they_overrun(tool):
    source = tool.cwd / "loops.cl"
    for seed in seeds_for(tool):
        source.write_text(random_loops(seed))
        notes = tool.execute(*RUNNER, source, "-DORACLE").stdout.split()[1:]
        overruns = {number for number, note in enumerate(notes, 1) if note == "1"}
        assert 0 < len(overruns) < 24
        run = tool.check(*RUNNER, source, flags="--tool memcheck" + (" --no-proofs" if seed % 2 == 0 else ""))
        assert {one["locations"][0]["line"] for one in run.errors} == overruns


def test_a_sample_of_piglit_passes_as_twins(tool):
    need(list(Path("/usr/lib").glob("*/piglit")), "piglit")
    names = ["calls-struct.cl", "switch-case.cl", "atomic_cmpxchg-local.cl"]
    name = names[DRIVERS.index(tool.driver)]
    result = tool.execute(sys.executable, ROOT / "scripts/piglit.py", "--command", tool.command, name)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "passed: 1")
