"""Faults as GPU drivers report them, from a layer beneath ours."""

import struct
from pathlib import Path

import pytest
from harness import faulting


@pytest.mark.all_drivers
@pytest.mark.parametrize("wait", ["finish", "event", "each"])
def test_the_first_failed_event_is_blamed_and_not_those_after_it(tool, wait):
    run = tool.scenario("on_device", wait, env=faulting(tool, "status"))
    assert (run.status, run.error["kind"], run.error["launch"]) == (3, "fault", 3)
    assert run.error["error"] == "CL_OUT_OF_RESOURCES"


def test_a_program_that_ignores_the_error_gets_status_66(tool):
    run = tool.scenario("on_device", "ignore", env=faulting(tool, "status"))
    assert (run.status, run.out, run.error["launch"]) == (66, "-36\n", 3)


def test_a_servers_first_error_is_printed_at_once_and_not_again(tool):
    process, _ = tool.start_scenario("on_device", "serve", env=faulting(tool, "status"))
    assert any("launch 3 (add) failed on the device" in line for line in process.stderr)
    assert process.poll() is None
    process.stdin.close()
    assert process.wait() == 66
    rest = process.stderr.read()
    assert ("failed on the device" not in rest, rest.count("  arguments\n")) == (True, 1)
    assert ", 1 error" in rest


@pytest.mark.parametrize(
    ("mode", "wait", "launched"),
    [
        ("late", "finish", 6),
        ("late", "read", 6),
        ("late", "two", 6),
        ("enqueue", "finish", 4),
        ("opaque", "read", 6),
    ],
)
def test_a_late_error_lists_suspects_and_sync_settles_it(tool, mode, wait, launched):
    fault = tool.scenario("on_device", wait, env=faulting(tool, mode)).error
    assert fault["op"] is None
    assert sorted(one["launch"] for one in fault["suspects"]) == list(range(launched))
    assert "--sync" in fault["next"][0]
    assert tool.scenario("on_device", wait, flags="--sync", env=faulting(tool, mode)).error["launch"] == 3


def test_a_late_error_after_a_single_launch_names_it(tool):
    fault = tool.scenario("on_device", "each", env=faulting(tool, "late")).error
    assert (fault["launch"], fault["call"]) == (3, "clFinish")


def test_a_launch_that_is_refused_as_too_large_is_a_note(tool):
    # It waits for each launch: PoCL can abort when a program exits while it compiles.
    run = tool.scenario("on_device", "each", env=faulting(tool, "refuse"))
    assert (run.status, run.errors, run.report["launch_count"]) == (3, [], 3)
    assert run.report["findings"][0]["error"] == "CL_OUT_OF_RESOURCES"


def test_lost_device_memory_is_marked_and_a_snapshot_saves_it(tool):
    run = tool.scenario("on_device", "finish", env=faulting(tool, "status"))
    assert tool.contents(run.capture)["data"]["input_is"] == "missing"
    assert "--capture 3" in run.error["next"][1]
    assert "replayed with zeros" in tool.replay(run.capture).report["unchecked"][0]["reason"]

    run = tool.scenario("on_device", "finish", flags="--snapshot", env=faulting(tool, "status"))
    saved = tool.contents(run.capture)["data"]
    assert (saved["input_is"], Path(saved["input"]).read_bytes()) == ("original", struct.pack("i", 13) * 256)


def test_a_released_queues_launches_stay_suspects(tool):
    fault = tool.scenario("released_queue", env=faulting(tool, "late", at=0)).error
    assert (fault["op"], [one["launch"] for one in fault["suspects"]]) == (None, [0, 1])
