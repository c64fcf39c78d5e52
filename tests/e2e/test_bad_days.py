import json
import os
import random
import shutil
import signal
import stat
import time

import pytest
from harness import SEGV, errors, eventually


def reasons(report):
    return " ".join(entry["reason"] for entry in report["unchecked"])


def test_sigkill_at_any_moment_leaves_a_readable_run(tool):
    chance = random.Random(7)
    for attempt in range(8):
        process, folder = tool.start_scenario("count", 10**9, flags="--journal-limit 1M")
        eventually(lambda folder=folder: (folder / "manifest.json").exists())
        if attempt >= 4:
            eventually(lambda folder=folder: tool.show(folder)["launch_count"] > 0)
        time.sleep(chance.uniform(0, 0.03 if attempt < 4 else 0.4))
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        report = tool.show(folder, "--launches")
        assert errors(report) == []
        assert report["unchecked"] == [] or (attempt < 4 and "NOTHING WAS RECORDED" in reasons(report))
        numbers = [launch["launch"] for launch in report["launches"]]
        assert numbers or attempt < 4
        assert numbers == list(range(numbers[0], numbers[0] + len(numbers)) if numbers else [])


@pytest.mark.foreign
def test_a_disk_that_fills_up_costs_records_and_not_the_program(tool):
    run = tool.scenario("full_disk", launches=False)
    assert (run.status, run.out, run.report["launch_count"]) == (0, "20000\n", 20000)
    assert run.err.count("cannot record everything") == 1
    assert "of its records: File too large" in reasons(run.report)
    fault = tool.scenario("full_disk", "then", launches=False).error
    assert (fault["launch"], fault["capture"]) == (20000, None)
    assert "File too large" in fault["capture_problem"]


def test_an_unwritable_folder_does_not_stop_the_program(tool):
    result = tool("run", "-o", "/proc/run", "--", tool.scenarios, "deep", 3, 1, env={"TMPDIR": str(tool.cwd)})
    assert result.returncode == SEGV
    assert "cannot write to /proc/run" in result.stderr
    assert "launch 1 (add) crashed" in result.stderr

    result = tool("run", "-o", "/proc/run", "--", tool.scenarios, "count", 3, env={"TMPDIR": "/proc"})
    assert (result.returncode, result.stdout) == (0, "3\n")
    assert "NOTHING IS RECORDED" in result.stderr

    run = tool.run("env", "KAUTOPSY_OUTPUT=/proc/run", tool.scenarios, "count", 3)
    assert (run.status, run.out) == (0, "3\n")
    assert "cannot record everything" in run.err


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x40
    path.write_bytes(data)


def test_a_damaged_run_names_the_cause_and_shows_what_is_intact(tool):
    original = tool.scenario("deep", 500, 400).folder

    def damaged(pattern, harm):
        copy = shutil.copytree(original, tool.new_folder())
        harm(next(copy.glob(pattern)))
        report = tool.show(copy, "--launches")
        assert (errors(report)[0]["launch"], report["launch_count"]) == (400, 500)
        return reasons(report), len(report["launches"])

    why, kept = damaged("*/journal/segment-*", lambda file: os.truncate(file, 20_000))
    assert "is truncated" in why
    assert 100 < kept < 500
    why, kept = damaged("*/journal/segment-*", lambda file: flip(file, 20_000))
    assert "is damaged at byte" in why
    assert kept == 499
    assert "segments are missing" in damaged("*/journal/segment-*", os.unlink)[0]
    assert "too large" in damaged("*/journal/segment-*", lambda file: os.truncate(file, 2**40))[0]
    assert "do not match its hash" in damaged("*/journal/blobs/*", lambda file: flip(file, 5))[0]
    assert "counters is truncated" in damaged("*/counters", lambda file: os.truncate(file, 0))[0]
    assert "manifest.json is truncated" in damaged("manifest.json", lambda file: os.truncate(file, 9))[0]


def test_a_newer_run_is_refused_with_both_versions(tool):
    manifest = tool.scenario("count", 1).folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    result = tool("show", manifest.parent)
    assert result.returncode == 2
    assert "newer format version 99" in result.stderr
    assert "reads up to version 1" in result.stderr


@pytest.mark.parametrize(
    ("pattern", "harm", "cause"),
    [
        ("capture", lambda file: os.truncate(file, 200), "is truncated"),
        ("capture", lambda file: flip(file, 300), "is damaged"),
        ("capture", os.unlink, "`capture` is missing"),
        ("blobs/*", lambda file: flip(file, 5), "do not match its hash"),
        ("blobs/*", os.unlink, "is missing"),
    ],
)
def test_a_damaged_capture_is_refused_with_the_cause(tool, pattern, harm, cause):
    capture = shutil.copytree(tool.scenario("count", 1, flags="--capture 0").capture, tool.cwd / "copy")
    harm(next(capture.glob(pattern)))
    result = tool("replay", capture)
    assert result.returncode == 2
    assert cause in result.stderr


def test_control_characters_never_reach_the_terminal(tool):
    program = tool.cwd / "pro\x1b]0;gram\x07\n\udcff\u009b"
    shutil.copy(tool.scenarios, program)
    run = tool.run(program, "deep", 3, 1, "\x1b[2J")
    texts = [run.err, *(tool("show", run.folder, flag).stdout for flag in ("--launches", "--json"))]
    assert "\\x1b[2J" in run.err
    assert all(line.isprintable() for text in texts for line in text.split("\n"))


def test_runs_are_private_to_their_owner(tool):
    run = tool.scenario("deep", 3, 1, umask=0)
    assert {stat.S_IMODE(path.stat().st_mode) for path in [run.folder, *run.folder.rglob("*")]} == {
        0o600,
        0o700,
    }
