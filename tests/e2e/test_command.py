import re
import shutil
import signal

import numpy as np
import pytest
from harness import ROOT, SEGV, errors, need


def test_streams_and_status_are_the_programs_own(tool):
    process = tool.start(tool.command, "run", "sh", "-c", "cat; echo -o >&2; exit 5")
    out, err = process.communicate("in\n")
    assert (process.returncode, out, err.split("\n")[0]) == (5, "in\n", "-o")
    assert tool.run("sh", "-c", "kill -KILL $$").status == 128 + signal.SIGKILL


def test_an_error_in_a_child_gives_66_when_the_program_hides_it(tool):
    run = tool.run("sh", "-c", '"$0" deep 3 1; true', tool.scenarios)
    assert (run.status, run.error["launch"]) == (66, 1)


def test_a_run_in_which_nothing_attached_says_so(tool):
    run = tool.run("true")
    assert run.status == 0
    assert "NOTHING WAS RECORDED" in run.err
    assert "no fault found" not in run.err
    assert len(run.report["unchecked"]) == 1
    assert tool.run("true", flags="--fail-on-unchecked").status == 66


def test_a_crash_that_no_handler_saw_is_still_a_finding(tool):
    run = tool.run("sh", "-c", "kill -SEGV $$")
    assert (run.status, run.error["op"], run.error["signal"]) == (SEGV, None, "SIGSEGV")


def test_a_command_that_cannot_be_run_leaves_the_folder_free(tool):
    (tool.cwd / "data").touch()
    assert tool("run", "-o", "out", "--", "./missing").returncode == 127
    assert tool("run", "-o", "out", "--", "./data").returncode == 126
    assert tool("run", "-o", "out", "--", "true").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Usage"),
        (["frobnicate"], "frobnicate"),
        (["run"], "needs a program"),
        (["run", "--syncc", "--", "true"], "no option --syncc"),
        (["run", "--timeout", "soon", "--", "true"], '--timeout is "soon"'),
        (["run", "--capture", "-1", "--", "true"], "--capture"),
        (["run", "--journal-limit", "5", "--", "true"], "at least 1M"),
        (["show"], "there is no run"),
        (["show", "missing"], "is not a run"),
        (["show", "."], "is not a run"),
        (["replay", "missing"], "does not exist"),
    ],
)
def test_bad_usage_is_status_2_with_the_cause(tool, arguments, cause):
    result = tool(*arguments)
    assert result.returncode == 2
    assert cause in result.stderr
    assert list(tool.cwd.iterdir()) == []


def test_a_bad_variable_is_named(tool):
    result = tool("run", "--", "true", env={"KAUTOPSY_TIMEOUT": "1,5"})
    assert result.returncode == 2
    assert 'KAUTOPSY_TIMEOUT is "1,5"' in result.stderr


def test_each_run_gets_a_new_folder_and_verbs_default_to_the_latest(tool):
    for launches in (1, 2, 3):
        tool("run", "--capture", 0, "--", tool.scenarios, "count", launches)
    assert len(list(tool.cwd.glob("kautopsy-runs/*/manifest.json"))) == 3
    assert "3 launches" in tool("show").stdout
    assert "the same bytes" in tool("replay").stderr


def test_an_earlier_run_is_never_lost(tool):
    run = tool.scenario("count", 2)
    result = tool("run", "-o", run.folder, "--", tool.scenarios, "count", 5)
    assert (result.returncode, result.stdout) == (2, "")
    assert "is not empty" in result.stderr
    assert tool.show(run.folder)["launch_count"] == 2


def test_the_ranks_of_one_job_join_one_run(tool):
    def rank(number, *scenario, port="1"):
        job = {"RANK": str(number), "WORLD_SIZE": "4", "MASTER_PORT": port}
        return tool.start(tool.command, "run", "-o", "job", "--", tool.scenarios, *scenario, env=job)

    ranks = [rank(0, "count", 2), rank(1, "deep", 3, 2), rank(2, "count", 2)]
    assert [process.wait() for process in ranks] == [0, SEGV, 0]
    report = tool.show("job")
    assert (report["launch_count"], [fault["rank"] for fault in errors(report)]) == (7, [1])
    assert report["unchecked"][0]["reason"] == "this run has nothing of 1 of the job's 4 ranks: 3"
    assert rank(0, "count", 1).wait() == 2
    assert rank(3, "count", 1, port="2").wait() == 2


@pytest.mark.all_drivers
@pytest.mark.foreign
def test_doctor_proves_recording_on_a_planted_fault(tool):
    result = tool("doctor")
    assert result.returncode == 0
    assert "the planted fault was blamed on launch 1 (store)" in result.stdout
    assert "`check` found the planted overrun" in result.stdout
    assert result.stdout.endswith("Recording works.\n")


def test_doctor_says_how_to_mend_a_missing_driver(tool):
    (tool.cwd / "lost.icd").write_text("liblost.so\n")
    result = tool("doctor", env={"OCL_ICD_VENDORS": str(tool.cwd)})
    advice = result.stdout
    assert result.returncode == 66
    assert "lost.icd cannot be loaded" in advice
    assert "apt install pocl-opencl-icd" in advice
    assert "Recording works" not in advice


@pytest.mark.foreign
@pytest.mark.parametrize("how", ["install", "deb"])
def test_an_installation_works_wherever_it_is_moved(tool, how):
    if how == "install":
        assert tool.execute("cmake", "--install", tool.build, "--prefix", tool.cwd / "usr").returncode == 0
    else:
        need(shutil.which("dpkg-shlibdeps"), "dpkg-dev")
        assert (
            tool.execute("cpack", "--config", tool.build / "CPackConfig.cmake", "-B", tool.scratch).returncode
            == 0
        )
        (package,) = tool.scratch.glob("*.deb")
        assert "libunwind8" in tool.execute("dpkg-deb", "--field", package, "Depends").stdout
        tool.execute("dpkg-deb", "--extract", package, tool.cwd)
    prefix = shutil.move(tool.cwd / "usr", tool.cwd / "moved")
    for binary in [prefix / "bin/kautopsy", *(prefix / "lib/kautopsy").iterdir()]:
        assert str(ROOT) not in tool.execute("ldd", binary).stdout
    result = tool.execute(prefix / "bin/kautopsy", "doctor")
    assert str(prefix) in result.stdout
    assert result.stdout.endswith("Recording works.\n")


def test_the_manual_page_and_the_completion_have_every_option(cli):
    flags = re.findall(r"--[a-z-]+", cli("run", "--help").stdout.split("Options:")[1])
    page = (cli.build / "share/man/man1/kautopsy.1").read_text().replace("\\-", "-")
    assert len(flags) > 30 and [flag for flag in flags if flag not in page] == ["--help"]

    def completed(*words):
        script = 'source "$0"; COMP_WORDS=(kautopsy "$@"); COMP_CWORD=$#; _kautopsy; echo "${COMPREPLY[@]}"'
        completion = cli.build / "share/bash-completion/completions/kautopsy"
        return cli.execute("bash", "-c", script, completion, *words).stdout.split()

    assert completed("co") == ["compare", "control"]
    assert completed("run", "--stats", "--nonf") == ["--nonfinite"]
    assert completed("doctor", "--") == ["--help", "--python"]
    assert "printf" in completed("run", "--", "print") and completed("run", "--", "app", "--n") == []


def test_runs_of_every_format_version_still_open(tool):
    samples = sorted((ROOT / "tests/samples").glob("version-*"))
    assert samples
    for sample in samples:
        report = tool.show(sample, "--launches")
        (fault,) = errors(report)
        assert report["unchecked"] == []
        assert [launch["op"] for launch in report["launches"]] == ["clear", "count", "to_percent"]
        assert (fault["op"], fault["launch"], fault["locations"][0]["line"]) == ("count", 1, 51)
        assert [one["value"] for one in fault["culprit"]["arguments"]] == [None, None, 2]
        assert tool.replay(fault["capture"]).error["op"] == "count"


def test_a_stored_run_with_tensors_and_a_reported_fault_still_opens(tool):
    sample = ROOT / "tests/samples/numbers-1"
    report = tool.show(sample, "--launches")
    spread, fault = errors(report)
    assert (spread["op"], spread["ancestors"][0]["source"]) == ("consume", "upload")
    # These were behind the fault.
    assert {entry["op"] for entry in report["unchecked"]} == {"head.exp", "increment"}
    assert (fault["op"], fault["error_code"], fault["report"]["changed_words"]) == ("norm.sqrt", 1 << 23, [0])
    assert tool.replay(spread["capture"]).error["first_index"] == 9
    assert tool("export", sample, "-o", "y.npy", "--only", "consume", "--tensor", "y").returncode == 0
    assert np.array_equal(np.load(tool.cwd / "y.npy"), [*[2] * 9, np.nan, *[2] * 246], equal_nan=True)
