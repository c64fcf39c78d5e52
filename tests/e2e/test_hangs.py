import os
import pty
import signal
import time

import pytest
from harness import marked_line, place_of


@pytest.mark.all_drivers
def test_a_hang_is_named_ended_and_replayed(tool):
    run = tool.scenario("endless", flags="--timeout 0.8")
    assert (run.status, run.error["kind"], run.error["op"], run.error["launch"]) == (66, "hang", "spin", 1)
    again = tool.replay(run.capture)
    assert (again.status, again.error["kind"], again.error["op"]) == (66, "hang", "spin")


def test_a_hang_in_a_child_ends_the_whole_program(tool):
    run = tool.run("sh", "-c", '"$0" endless; echo next; sleep 1000', tool.scenarios, flags="--timeout 0.5")
    assert (run.status, run.error["op"]) == (66, "spin")
    assert "next" not in run.out


@pytest.mark.all_drivers
def test_a_user_event_that_nobody_completes(tool):
    run = tool.scenario("forgotten_event", flags="--timeout 0.5")
    assert (run.status, run.error["kind"], run.error["launch"]) == (66, "hang", 1)
    assert "user event that nobody completed" in run.err
    assert place_of(run.error["waits_for"]["locations"][0]) == marked_line("forgotten")


@pytest.mark.all_drivers
@pytest.mark.cache_matters
def test_time_in_the_queue_the_compiler_or_the_host_is_no_hang(tool):
    tool.scenario("long_queue", flags="--timeout 0.5").assert_clean()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_request_to_stop_prints_what_is_in_flight(tool, how):
    process, folder = tool.start_scenario("endless")
    assert process.stdout.readline() == "running\n"
    time.sleep(0.3)
    process.send_signal(how)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 128 + how
    assert [line.split()[:4] for line in err.splitlines() if "(spin)" in line] == [
        ["launch", "1", "(spin)", "running"]
    ]
    in_flight = tool.show(folder)["processes"][0]["in_flight"]
    assert [launch["launch"] for launch in in_flight][:2] == [1, 2]


def test_a_second_ctrl_c_ends_a_program_that_is_stuck_in_a_launch(tool):
    keyboard, terminal = pty.openpty()
    folder = tool.new_folder()
    command = [tool.command, "run", "-o", folder, "--", tool.scenarios, "endless", "deaf"]
    # Opening the terminal makes it the controlling one of the new session.
    process = tool.start("sh", "-c", 'exec "$@" < "$0"', os.ttyname(terminal), *command)
    assert process.stdout.readline() == "running\n"
    os.write(keyboard, b"\x03")
    assert any("(spin)" in line for line in process.stderr)
    time.sleep(0.5)
    assert process.poll() is None
    os.write(keyboard, b"\x03")
    assert process.wait(timeout=60) == 66
    os.close(keyboard)
    os.close(terminal)


def test_a_launch_that_outlasts_the_journal_is_still_shown(tool):
    process, folder = tool.start_scenario("outlasts_journal", flags="--journal-limit 1M")
    assert process.stdout.readline() == "filled\n"
    (recorded,) = tool.show(folder)["processes"]
    assert recorded["launches_kept"] < 30_000
    assert [(one["op"], one["status"]) for one in recorded["in_flight"]] == [("spin", "running")]
    process.communicate()


def test_a_hang_while_the_program_exits(tool):
    assert tool.scenario("hangs_at_exit", flags="--timeout 0.5").error["op"] == "spin"
