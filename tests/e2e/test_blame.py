import shlex
import signal

import pytest
from harness import SEGV, marked_line, place_of

pytestmark = pytest.mark.all_drivers
FAR_AWAY = 2**36


@pytest.mark.driver_matters
def test_a_fault_deep_in_a_queue_of_one_kernel(tool):
    run = tool.scenario("deep", 5000, 3210, launches=False)
    fault = run.error
    assert (run.status, fault["kind"], fault["op"], fault["launch"]) == (SEGV, "fault", "add", 3210)
    assert run.report["launch_count"] == 5000
    assert place_of(fault["locations"][0]) == marked_line("launch")
    assert fault["culprit"]["arguments"][1]["value"] == FAR_AWAY
    before = [(launch["launch"], launch["status"]) for launch in fault["before"]]
    assert before == [(number, "complete") for number in range(3205, 3210)]
    (nearest,) = fault["nearest"]
    assert nearest["argument"] == "data"
    assert 4 * FAR_AWAY <= nearest["offset"] < 4 * FAR_AWAY + 1024
    assert "launch 3210 (add) crashed: SIGSEGV" in run.err
    assert "(256.0 GiB) past the end of data" in run.err


@pytest.mark.driver_matters
def test_two_busy_queues_of_one_kernel(tool):
    for _ in range(5):
        fault = tool.scenario("two_queues", launches=False).error
        assert (fault["launch"], fault["stream"]) == (601, 1)


@pytest.mark.parametrize("kernel", ["other", "work"])
def test_a_fault_beside_a_launch_that_never_ends(tool, kernel):
    fault = tool.scenario("beside_endless", kernel, "apart").error
    if tool.driver == "intel-opencl-rt":  # Its code does not tell its kernel's name.
        assert (fault["op"], [one["launch"] for one in fault["suspects"]]) == (None, [0, 1])
    else:
        assert (fault["op"], fault["launch"]) == (kernel, 1)
        assert [one["op"] for one in fault["bystanders"]] == ["work"]


def test_several_suspects_are_listed_and_never_guessed(tool):
    run = tool.scenario("beside_endless", "work")
    fault = run.error
    assert (fault["op"], fault["launch"], fault["capture"]) == (None, None, None)
    assert [one["launch"] for one in fault["suspects"]] == [0, 1]
    assert shlex.split(fault["next"][0])[:4] == ["kautopsy", "run", "--sync", "--"]
    assert "--sync" in run.err


@pytest.mark.parametrize(
    "how", ["plain", "abort", "kill", "generated", "generated_thread", "native", "transfer", "callback"]
)
def test_a_host_crash_blames_no_kernel_while_one_runs(tool, how):
    run = tool.scenario("host", how)
    assert run.status == 128 + (signal.SIGABRT if how == "abort" else signal.SIGSEGV)
    fault = run.error
    assert (fault["kind"], fault["op"], fault["launch"], fault["suspects"]) == ("fault", None, None, [])
    assert "spin" in [one["op"] for one in fault["bystanders"]]
    if how in ("plain", "native", "callback"):
        assert place_of(fault["locations"][0]) == marked_line("host_crash")


@pytest.mark.parametrize(("arguments", "status"), [([], 7), (["chain"], SEGV)])
def test_the_programs_own_handler_still_runs(tool, arguments, status):
    run = tool.scenario("own_handler", *arguments)
    assert (run.status, run.error["launch"]) == (status, 1)
    assert run.out.startswith("my handler\n")


def test_faults_that_the_program_recovers_from_are_no_findings(tool):
    run = tool.scenario("recovers")
    run.assert_clean()
    assert run.out == "100\n"
    mended = tool.scenario("guard_page", "mended")
    mended.assert_clean()
    assert list(mended.folder.glob("*/captures/*")) == []
    assert tool.scenario("recovers", "then").error["launch"] == 100


def test_a_small_overrun_is_measured_and_faults_again_in_replay(tool):
    run = tool.scenario("guard_page")
    assert run.error["nearest"][0]["text"] == "8 bytes past the end of data (buffer 0, 4096 bytes)"
    assert tool.replay(run.capture).error["nearest"][0]["offset"] == 4104


def test_host_memory_that_has_gone_from_under_a_buffer(tool):
    run = tool.scenario("shrunk_file")
    assert (run.status, run.error["launch"]) == (128 + signal.SIGBUS, 0)
    assert run.error["nearest"][0]["text"].startswith("4096 bytes inside data")
    assert "no longer readable" in run.error["capture_problem"]


def test_a_null_buffer_in_a_helper_function(tool):
    run = tool.scenario("null_in_helper")
    assert (run.error["op"], run.error["address"]) == ("outer", "0xc")
    assert tool.replay(run.capture).error["address"] == "0xc"


def test_a_kernel_that_overflows_its_stack(tool):
    run = tool.scenario("stack_overflow")
    if tool.execute(tool.scenarios, "stack_overflow").returncode == 0:  # The driver finds room for it.
        run.assert_clean()
    else:
        assert (run.status, run.error["op"]) == (SEGV, "huge")


def test_the_program_cannot_exit_from_under_a_fault(tool):
    run = tool.scenario("exits_early")
    assert (run.status, run.error["launch"]) == (SEGV, 0)


def test_a_refused_launch_leaves_no_dependency_behind(tool):
    assert tool.scenario("after_refusal").error["launch"] == 0


def test_a_crash_handler_that_exits_does_not_hide_the_crash(tool):
    run = tool.scenario("exit_in_handler")
    assert (run.status, run.error["op"]) == (1, None)
    assert place_of(run.error["locations"][0]) == marked_line("host_crash")


def test_a_host_crash_before_any_queue_has_its_line(tool):
    assert place_of(tool.scenario("early_abort").error["locations"][0]) == marked_line("early_abort")
