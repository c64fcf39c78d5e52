import shlex
import shutil

import pytest
from harness import PYTHON, SEGV, errors, marked_line, place_of


@pytest.mark.all_drivers
@pytest.mark.driver_matters
def test_keeps_every_kind_of_argument_as_it_was_at_enqueue(tool):
    run = tool.scenario("every_argument")
    run.assert_clean()
    assert run.out == tool.execute(tool.scenarios, "every_argument").stdout
    first, second = run.report["launches"]
    assert (first["op"], first["launch"], first["api"], first["stream"]) == ("take", 0, "opencl", 0)
    assert (first["global_size"], first["local_size"], first["global_offset"]) == ([2, 3], [], [4, 0])
    assert place_of(first["locations"][0]) == marked_line("take")
    assert first["origin"]["stack"][-1]["function"] == "main"
    assert (second["stream"], second["waits_for"]) == (1, [first["task"]])

    given = {argument["name"]: argument for argument in first["arguments"]}
    assert {name: one["value"] for name, one in given.items() if one["kind"] in ("value", "sampler")} == {
        "small": -3,
        "large": 2**63,
        "ratio": 0.25,
        "precise": -1.5,
        "corner": [1, 2, 3],
        "both": None,
        "sampler": "unnormalized clamp nearest",
    }
    assert second["arguments"][4]["value"] == 9
    assert (given["both"]["type"], given["both"]["bytes"]) == ("pair", "010000000000003f")
    assert given["nothing"]["kind"] == "null"
    assert (given["scratch"]["space"], given["scratch"]["size"]) == ("local", 128)
    assert place_of(given["out"]["memory"]["allocated_at"]) == marked_line("allocate")
    part = given["part"]["memory"]
    assert (part["kind"], part["offset"], part["size"], part["parent"]) == ("sub-buffer", 512, 256, 1)
    assert given["image"]["memory"]["extent"] == [8, 4, 1]
    assert (given["shared"]["memory"]["kind"], given["shared"]["offset"]) == ("svm", 128)

    tensors = {one["name"]: (one["role"], one["dtype"], one["shape"]) for one in first["tensors"]}
    assert tensors["out"] == ("inout", "float32", [256])
    assert tensors["table"] == ("inout", "uint8", [256, 4])
    assert tensors["shared"] == ("inout", "int32", [224])
    assert [one["op"] for one in run.report["transfers"]] == ["clEnqueueSVMMemFill", "clEnqueueReadBuffer"]
    (unit,) = run.report["programs"][0]["units"]
    assert unit["options"] == "-DUNUSED=1"
    assert "kernel void take" in unit["source"]


@pytest.mark.all_drivers
def test_failed_calls_and_builds_are_notes(tool):
    run = tool.scenario("failing_calls")
    run.assert_clean()
    assert run.out == tool.execute(tool.scenarios, "failing_calls").stdout
    assert run.report["launch_count"] == 1
    launch, buffer, build = run.report["findings"]
    assert (launch["error"], launch["count"], launch["op"]) == ("CL_INVALID_KERNEL_ARGS", 5, "add")
    assert place_of(launch["locations"][0]) == marked_line("unset")
    assert (buffer["call"], buffer["error"]) == ("clCreateBuffer", "CL_INVALID_BUFFER_SIZE")
    assert (build["kind"], build["severity"]) == ("build-failure", "note")
    assert "red alert" in build["log"]
    shown = tool("show", run.folder).stdout
    assert "red alert" in shown
    assert "\x1b" not in shown


@pytest.mark.all_drivers
@pytest.mark.parametrize("flags", ["", "--sync --snapshot"])
def test_threads_get_distinct_launch_numbers(tool, flags):
    run = tool.scenario("threads", flags=flags)
    run.assert_clean()
    assert run.out == "400\n"
    assert [launch["launch"] for launch in run.report["launches"]] == list(range(400))
    assert len({launch["thread"] for launch in run.report["launches"]}) == 4


def test_stacks_that_differ_only_in_an_outer_frame_are_told_apart(tool):
    stacks = [launch["origin"]["stack"] for launch in tool.scenario("call_sites").report["launches"]]
    assert [place_of(stack[-2]) for stack in stacks] == [
        marked_line("first_site"),
        marked_line("second_site"),
    ] * 3


def test_forked_and_executed_children_number_their_own_launches(tool):
    program = shlex.quote(str(tool.scenarios))
    run = tool.run("sh", "-c", f"{program} forks; cd /; {program} count 4")
    run.assert_clean()
    assert run.out.split() == ["2", "3", "4"]
    assert sorted(process["launch_count"] for process in run.report["processes"]) == [2, 3, 4]
    assert [launch["launch"] for launch in run.report["launches"]].count(0) == 3


@pytest.mark.all_drivers
@pytest.mark.cache_matters
def test_a_cached_binary_still_has_its_source_and_argument_names(tool):
    binary = tool.scratch / "program.bin"
    run = tool.scenario("binary_cache", binary, flags="--capture 0")
    run.assert_clean()
    (program,) = run.report["programs"]
    assert program["from_cached_binary"] == (tool.caches == "warm")
    assert "kernel void add" in program["units"][0]["source"]
    assert program["units"][0]["options"] == "-DORIGINAL"
    assert [one["name"] for one in run.report["launches"][0]["arguments"]] == ["data", "shift"]


@pytest.mark.all_drivers
def test_a_binary_of_unknown_source_is_recorded_and_replayed_as_a_binary(tool):
    binary = tool.cwd / "program.bin"
    tool.execute(tool.scenarios, "binary_cache", binary, env={"OPENCL_LAYERS": ""})
    run = tool.scenario("binary_cache", binary, flags="--capture 0")
    assert run.report["programs"][0]["units"][0]["form"] == "binary"
    assert "the same bytes" in tool.replay(run.capture).err


@pytest.mark.all_drivers
@pytest.mark.parametrize("name", ["early_release", "divide_by_zero", "cancelled"])
def test_the_program_behaves_as_it_does_alone(tool, name):
    run = tool.scenario(name)
    run.assert_clean()
    assert run.out == tool.execute(tool.scenarios, name).stdout


@pytest.mark.all_drivers
def test_sync_snapshot_and_capture_do_not_deadlock_on_user_events(tool):
    run = tool.scenario("gates", flags="--sync --snapshot --capture 1 --wait-limit 1000")
    run.assert_clean()
    assert run.out == "5\n"
    assert tool.contents(run.capture)["data"]["input_is"] == "original"


def test_sync_stops_waiting_for_a_kernel_that_waits_for_the_host(tool):
    run = tool.scenario("talks_to_host", flags="--sync --wait-limit 0.3")
    assert (run.status, run.out, run.errors) == (0, "0\n", [])
    assert [entry["op"] for entry in run.report["unchecked"]] == ["spin"]


@pytest.mark.foreign
def test_the_journal_ages_within_its_limit_and_keeps_what_is_live(tool):
    run = tool.scenario("churn", 30_000, flags="--journal-limit 1M")
    (folder,) = run.folder.glob("process-*")
    kept = [file for part in ("journal", "findings") for file in (folder / part).rglob("*")]
    assert sum(file.stat().st_size for file in kept if file.is_file()) <= 2**20
    numbers = [launch["launch"] for launch in run.report["launches"]]
    assert run.report["launch_count"] == 30_001
    assert 1000 < len(numbers) < 20_000
    assert numbers == list(range(30_001 - len(numbers), 30_001))
    assert all(launch["arguments"][0]["memory"] for launch in run.report["launches"])
    assert "kernel void add" in run.report["programs"][0]["units"][0]["source"]
    assert (run.error["launch"], run.error["culprit"]["arguments"][0]["memory"]["number"]) == (30_000, 0)


def test_show_works_while_the_program_runs(tool):
    process, folder = tool.start_scenario("count", 250, "serve")
    assert process.stdout.readline() == "250\n"
    report = tool.show(folder)
    assert (report["launch_count"], report["unchecked"]) == (250, [])
    assert report["processes"][0]["state"] == "running"
    process.communicate()
    assert tool.show(folder)["processes"][0]["state"] == "exited"


def test_variables_alone_record_a_process_that_someone_else_starts(tool):
    folder = tool.new_folder()
    exports = tool("env", "-o", folder, "--snapshot").stdout
    result = tool.execute("bash", "-c", f'{exports}\n"$0" deep 5 3; exit $?', tool.scenarios)
    assert result.returncode == SEGV
    (finding,) = errors(tool.show(folder))
    assert finding["launch"] == 3
    assert tool.contents(finding["capture"])["data"]["input_is"] == "original"


def test_lines_outlive_the_binary_and_are_never_taken_from_another(tool):
    program = tool.cwd / "program"
    shutil.copy(tool.scenarios, program)
    run = tool.run(program, "deep", 3, 1)
    shutil.copy(tool.build / "examples/histogram", program)
    assert place_of(tool.show(run.folder)["findings"][0]["locations"][0]) == marked_line("launch")
    for saved in run.folder.glob("symbols-*"):
        saved.unlink()
    (location,) = tool.show(run.folder)["findings"][0]["locations"]
    assert (location["file"], location["line"], location["binary"]) == (None, None, str(program))
    assert location["offset"] > 0


PYOPENCL = """\
import faulthandler, numpy as np, pyopencl as cl, pyopencl.array as array
faulthandler.enable()
context = cl.create_some_context(False)
queue = cl.CommandQueue(context)
data = array.zeros(queue, 64, np.int32) + 1
program = cl.Program(context, "kernel void put(global int* p, long i) { p[i] = 1; }").build()
def step():
    program.put(queue, (1,), None, data.data, np.int64(1 << 36))
step()
queue.finish()
"""


@pytest.mark.foreign
@pytest.mark.all_drivers
def test_pyopencl_gets_its_python_line_and_source(tool):
    script = tool.cwd / "träin.py"
    script.write_text(PYOPENCL)
    # The library's cache is warmed without us, so it holds binaries that we have never seen.
    tool.execute(PYTHON, script)
    run = tool.run(PYTHON, script)
    assert (run.status, run.error["op"]) == (SEGV, "put")
    assert "Fatal Python error" in run.err
    assert place_of(run.error["locations"][0]) == ("träin.py", 8)
    assert [frame["function"] for frame in run.error["origin"]["stack"][-2:]] == ["step", "<module>"]
    assert place_of(run.error["culprit"]["arguments"][0]["memory"]["allocated_at"]) == ("träin.py", 5)
    assert place_of(run.report["launches"][0]["locations"][0]) == ("träin.py", 5)
    assert all(unit["source"] for program in run.report["programs"] for unit in program["units"])
    assert tool.replay(run.capture).error["op"] == "put"
