"""A driver that crashes on a twin, never finishes it or gets it wrong harms and accuses no program."""

import contextlib
from pathlib import Path

import pytest
from group_kernels import group_kernel
from harness import eventually, faulting
from test_check import reasons
from test_tools import RUNNER

pytestmark = pytest.mark.once

CRASH = "the driver's compiler crashed on its checked form"


def helpers_of(tool):
    """The processes for trials that have this test's cache."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_ours = tool.env["XDG_CACHE_HOME"].encode() in (process / "environ").read_bytes()
            if is_ours and (process / "cmdline").read_bytes().endswith(b"trial\0"):
                found.append(process)
    return found


@pytest.mark.parametrize(
    ("tool", "mode"),
    [
        ("system", "crashing"),
        ("intel-opencl-rt", "crashing"),
        ("system", "bad-code"),
        ("pocl", "bad-code"),
    ],
    indirect=["tool"],
)
def test_a_twin_that_crashes_the_compiler_falls_back_to_memcheck(tool, mode):
    run = tool.check_scenario("overrun", env=faulting(tool, mode, -1))
    assert (run.status, run.error["kind"]) == (66, "out-of-bounds")
    assert (run.report["checks"]["tools_run"], reasons(run)) == (
        ["memcheck"],
        [f"only memcheck ran: {CRASH}"],
    )
    assert not [*tool.cwd.glob("*.dot"), *tool.cwd.glob("core*")]
    eventually(lambda: not helpers_of(tool))


def test_a_compiler_that_never_returns_is_ended_and_the_original_runs(tool):
    flags = "--tool initcheck --instrument-limit 3"
    run = tool.check_scenario("one_launch", flags=flags, env=faulting(tool, "endless", -1))
    assert (run.status, run.out, run.report["checks"]["launches_checked"]) == (0, "1\n", 0)
    assert reasons(run) == ["the driver took more than --instrument-limit 3 to compile its checked form"]
    eventually(lambda: not helpers_of(tool))


@pytest.mark.parametrize("tool", ["rusticl"], indirect=True)
def test_a_twin_that_llvmpipe_compiles_for_minutes_falls_back(tool):
    name, source, result = group_kernel(95)
    (tool.cwd / "groups.cl").write_text(source)
    run = tool.check(*RUNNER, "groups.cl", flags="--instrument-limit 10 --no-proofs")
    assert run.out.split()[:37] == [name, *(f"{word:x}" for word in result)]
    assert (run.status, run.report["checks"]["tools_run"]) == (0, ["memcheck"])
    assert reasons(run)[0].startswith("only memcheck ran: the driver took more than --instrument-limit 10")


@pytest.mark.parametrize(
    ("mode", "tools", "claim"),
    [
        ("surplus", "all", "a work-item that the launch does not have"),
        ("halving", "memcheck", "an overrun that stays inside its bounds"),
    ],
)
def test_a_report_that_cannot_be_true_is_no_finding(tool, mode, tools, claim):
    run = tool.check_scenario("one_launch", flags=f"--tool {tools} --no-proofs", env=faulting(tool, mode, -1))
    assert (run.status, run.report["findings"]) == (0, [])
    (reason,) = reasons(run)
    assert reason.startswith(f"its checked form reported {claim}, so the fault is kautopsy's or the driver's")


def test_a_device_fault_in_a_twin_may_be_ours(tool):
    run = tool.check_scenario("one_launch", env=faulting(tool, "late", 0))
    assert run.error["message"].endswith("it ran under checks, so the fault may be kautopsy's own")
