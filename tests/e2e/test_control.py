"""Switching a running job from outside."""

import os
import shutil
import signal

from harness import errors, eventually
from stepping import inspected, supervised, unchecked, unsupervised


def control(tool, *arguments):
    result = tool("control", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_a_running_program_is_switched_from_its_next_launch_on(tool):
    folder = tool.cwd / "kautopsy-runs/job"
    program = supervised(tool, folder)
    program.launch("scale root")
    assert f"-{program.pid}  off\n" in control(tool)
    assert "on: --stats\n" in control(tool, folder, "--stats")
    program.launch("scale scale")
    control(tool, folder, "off")
    assert "no effect until" in control(tool, folder, "--only", "sh*", "--sides", "outputs")
    program.launch("shift")
    assert "on: --stats --only 'sh*' --sides outputs\n" in control(tool, "on")
    program.launch("scale shift")
    assert "on: --nonfinite --stats\n" in control(tool, folder, "--all", "--nonfinite")
    program.launch("root")
    program.end(66)

    kept = inspected(tool, folder)
    assert (list(kept), kept[2], kept[6]) == ([2, 3, 6, 7], ["in", "out"], ["out"])
    assert [error["launch"] for error in errors(tool.show(folder))] == [7]
    assert unchecked(tool, folder) == []
    assert tool.replay(folder).error["kind"] == "nonfinite"
    assert "control  on: --stats --only 'sh*'" in tool("show", folder).stdout
    for arguments in ([folder, "on"], [folder], []):
        result = tool("control", *arguments)
        assert (result.returncode, "has finished" in result.stderr) == (2, True)


def test_all_processes_follow_also_those_that_start_or_fork_later(tool):
    folder = tool.new_folder()
    exports = tool("env", "-o", folder, "--stats", "--paused").stdout
    assert "waits for the processes that start later" in control(tool, folder, "--exclude", "shift")
    first, second = (unsupervised(tool, exports, env={"RANK": rank}) for rank in "01")
    forking = unsupervised(tool, exports, "fork", env={"RANK": "2"})
    first.launch("scale")

    flags = [["on"], ["--ranks", "1-"], ["--every", "2"], ["--max-findings", "9"]]
    commands = [tool.start(tool.command, "control", folder, *one) for one in flags]
    assert [command.wait() for command in commands] == [0] * len(flags)
    state = "on: --stats --exclude 'shift' --ranks 1- --every 2 --max-findings 9\n"
    assert control(tool, folder).count(state) == 2

    forking.launch("")
    programs = [first, second, forking, unsupervised(tool, exports, env={"RANK": "3"})]
    for program in programs:
        program.launch("shift scale scale scale")
    control(tool, folder, "off")
    for program in programs:
        program.launch("scale")
        program.end()
    assert [list(inspected(tool, folder, program.pid)) for program in programs] == [
        [],
        [1, 3],
        [1, 3],
        [1, 3],
    ]
    assert unchecked(tool, folder) == []


def test_a_damaged_or_deleted_channel_does_not_harm_the_program(tool):
    folder = tool.new_folder()
    program = unsupervised(tool, tool("env", "-o", folder).stdout)
    os.kill(program.pid, signal.SIGSTOP)
    command = tool.start(tool.command, "control", folder, "--tensors")
    change = folder / "control-000001/change"
    eventually(change.exists)
    os.truncate(change, 0)
    os.kill(program.pid, signal.SIGCONT)
    assert "  off\n" in command.communicate()[0]
    assert "on: --stats\n" in control(tool, folder, "--stats")
    program.launch("scale")
    assert list(inspected(tool, folder)) == [0]
    (reason,) = unchecked(tool, folder)
    assert "was ignored" in reason
    shutil.rmtree(folder)
    program.launch("scale")
    program.end()


def test_bad_requests_change_nothing(tool):
    folder = tool.new_folder()
    tool("env", "-o", folder)
    for arguments, cause in [
        ([tool.cwd, "on"], "is not a run"),
        (["missing", "on"], "is not a run"),
        ([folder, "of"], "on or off"),
        ([folder, "off", "--stats"], "--no-stats"),
        ([folder, "--only", "re:("], "bad regular expression"),
        ([folder, "--timeout", "1"], "--timeout"),
    ]:
        result = tool("control", *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True)
    assert [path.name for path in folder.iterdir()] == ["manifest.json"]


def test_the_final_report_adds_only_what_the_first_error_has_gained(tool):
    program = supervised(tool, tool.new_folder(), "--nonfinite")
    program.launch("root")
    first = program.process.stderr.readline()
    assert first.startswith("kautopsy: error: nonfinite: launch 0 (root)")
    program.launch("root root")
    program.process.stdin.close()
    shown, news = program.process.stderr.read().split("kautopsy: more about the first error")
    assert (program.process.wait(), "arguments" in shown) == (66, True)
    assert "3 launches did this in all" in news
    assert first not in shown + news and "arguments" not in news
