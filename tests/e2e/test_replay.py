import os
import shutil
from array import array
from pathlib import Path

import pytest
from harness import SEGV


def numbers(path):
    return array("i", Path(path).read_bytes()).tolist()


def assert_same_bytes(tool, capture, buffers, **options):
    again = tool.replay(capture, **options)
    again.assert_clean()
    assert again.report["launch_count"] == 1
    result = again.report["commands"][0]["replay"]
    assert (result["compared"], result["differing"]) == (buffers, [])
    return again


@pytest.mark.all_drivers
@pytest.mark.driver_matters
def test_a_capture_keeps_inputs_outputs_and_aliasing(tool):
    run = tool.scenario("aliases", flags="--capture 1")
    run.assert_clean()
    saved = tool.contents(run.capture)
    assert list(saved) == ["whole, part, again", "hidden"]
    whole = saved["whole, part, again"]
    assert numbers(whole["input"])[128:192] == [11 + i for i in range(64)]
    assert numbers(whole["output"])[:64] == [2 * (22 + 2 * i) for i in range(64)]
    assert numbers(saved["hidden"]["input"]) == [11] * 64 + [10] * 192
    again = assert_same_bytes(tool, run.capture, 2)
    assert numbers(tool.contents(again.capture)["whole, part, again"]["output"]) == numbers(whole["output"])


@pytest.mark.all_drivers
def test_a_faults_capture_marks_what_may_be_overwritten_and_a_snapshot_has_the_originals(tool):
    found = tool.scenario("aliases", "fault")
    assert {entry["input_is"] for entry in tool.contents(found.capture).values()} == {"maybe-overwritten"}
    assert numbers(tool.contents(found.capture)["hidden"]["input"]) == [12] * 64 + [10] * 192
    assert "hidden" in [one["argument"] for one in found.error["nearest"]]
    for flags in ("--snapshot", "--capture 2"):
        run = tool.scenario("aliases", "fault", flags=flags)
        whole = tool.contents(run.error["capture"])["whole, part, again"]
        assert (whole["input_is"], numbers(whole["input"])[128]) == ("original", 22)
    again = tool.replay(found.capture)
    assert (again.status, again.error["op"], again.error["launch"]) == (SEGV, "blend", 0)
    assert "may have been overwritten" in again.err


@pytest.mark.all_drivers
def test_images_and_samplers(tool):
    run = tool.scenario("images", flags="--capture 0")
    assert numbers(tool.contents(run.capture)["out"]["output"])[:5] == [3, 5, 7, 9, 10]
    assert_same_bytes(tool, run.capture, 3)
    fault = tool.scenario("images", "fault")
    assert numbers(tool.contents(fault.capture)["in"]["input"]) == list(range(1, 16))
    assert tool.replay(fault.capture).error["op"] == "blur"


@pytest.mark.all_drivers
def test_pointers_inside_shared_memory(tool):
    again = tool.replay(tool.scenario("pointers", flags="--capture 0").capture)
    again.assert_clean()
    assert numbers(tool.contents(again.capture)["out"]["output"])[0] == 42


@pytest.mark.all_drivers
def test_programs_that_were_compiled_and_linked_apart(tool):
    run = tool.scenario("linked", flags="--capture 0")
    assert (run.out, run.report["launches"][0]["arguments"][0]["name"]) == ("42\n", "data")
    assert_same_bytes(tool, run.capture, 1)


@pytest.mark.all_drivers
def test_a_capture_moves_to_another_machine_with_its_headers(tool):
    headers = tool.scratch / "headers"
    (headers / "include").mkdir(parents=True)
    (headers / "include/outer.h").write_text(' # include "../inner.h"\n')
    (headers / "inner.h").write_text("#define VALUE (BASE + 2)\n")
    run = tool.scenario("included", "-I ../headers/include -DBASE=40", flags="--capture 0")
    assert run.out == "42\n"
    moved = shutil.move(run.capture, tool.cwd / "moved ünd renamed")
    shutil.rmtree(headers)
    shutil.rmtree(run.folder)
    # On the system's driver, whichever one captured it.
    elsewhere = {
        "OCL_ICD_VENDORS": "/etc/OpenCL/vendors",
        "LD_LIBRARY_PATH": "",
        "XDG_CACHE_HOME": str(tool.cwd),
    }
    assert_same_bytes(tool, moved, 1, env=elsewhere, cwd="/")


@pytest.mark.foreign
def test_outputs_that_differ_are_named(tool):
    again = tool.replay(tool.scenario("address_dependent", flags="--capture 0").capture)
    assert "the outputs differ from the capture's in data" in again.err


def test_a_moved_run_leads_to_its_capture(tool):
    moved = shutil.move(tool.scenario("deep", 3, 1).folder, tool.cwd / "elsewhere")
    capture = tool.show("elsewhere")["findings"][0]["capture"]
    assert os.path.isabs(capture)
    assert Path(capture).is_relative_to(moved)
    assert tool.replay("elsewhere").error["op"] == "add"


def test_choosing_a_device(tool):
    capture = tool.scenario("count", 1, flags="--capture 0").capture
    assert tool.replay(capture, "--device", "0").status == 0
    assert tool.replay(capture, "--device", "PORTABLE computing").status == 0
    wrong = tool("replay", capture, "--device", "abacus", "-o", "unused")
    assert (wrong.returncode, (tool.cwd / "unused").exists()) == (2, False)
    assert 'no device matches "abacus"' in wrong.stderr


def test_what_cannot_be_captured_is_reported(tool):
    run = tool.scenario("count", 3, flags="--capture 1 --capture 7 --capture-limit 100 --fail-on-unchecked")
    assert run.status == 66
    assert "launch 7 was not captured: the program made 3 launches" in run.report["unchecked"][0]["reason"]
    assert "--capture-limit" in tool.contents(run.capture)["data"]["problem"]


@pytest.mark.foreign
def test_shared_memory_that_was_freed_is_named_and_marked_as_missing(tool):
    run = tool.scenario("freed_shared")
    assert run.error["nearest"][0]["text"].startswith("8 bytes inside data (svm 0")
    assert "already freed" in run.err
    assert tool.contents(run.capture)["data"]["input_is"] == "missing"


def test_a_fault_that_does_not_recur_is_said_so_and_a_snapshot_mends_that(tool):
    assert "did NOT happen again" in tool.replay(tool.scenario("spoils_its_input").capture).err
    assert tool.replay(tool.scenario("spoils_its_input", flags="--snapshot").capture).error["op"] == "hop"


@pytest.mark.all_drivers
def test_global_variables_are_reported_as_not_captured(tool):
    run = tool.scenario("global_variable", flags="--capture 1")
    assert run.out == ("-1\n" if tool.driver == "system" else "2\n")
    if tool.driver != "system":
        assert "global variables" in tool.replay(run.capture).report["unchecked"][0]["reason"]
