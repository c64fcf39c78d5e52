"""`check` around the kernel: what is launched, what is reported, and what is listed as unchecked."""

import os
import pty
import shlex
import signal

import pytest
from harness import PYTHON, ROOT, SEGV, errors, faulting, marked_line, place_of, with_instrumenter
from stepping import Stepped, stepper

ALL = "memcheck+racecheck+initcheck+synccheck+fpcheck"


def reasons(run):
    return [entry["reason"] for entry in run.report["unchecked"]]


def checked(report):
    return [launch["launch"] for launch in report["launches"] if launch["checked"]]


def cached_answers(tool):
    return {path.name: path.stat().st_size for path in (tool.scratch / "cache/kautopsy/answers").iterdir()}


@pytest.mark.all_drivers
@pytest.mark.cache_matters
@pytest.mark.driver_matters
def test_an_overrun_is_one_finding_with_its_lines_and_the_program_lives(tool):
    run = tool.check_scenario("overrun")
    error = run.error
    assert (run.status, run.out, reasons(run)) == (66, "1065353216\n", [])
    assert [error[key] for key in ("kind", "op", "launch", "count", "space")] == [
        "out-of-bounds",
        "scale",
        1,
        3,
        "global",
    ]
    assert [(one["line"], one["function"], one["text"]) for one in error["locations"]] == [
        (2, "put", "to[at] = 1;"),
        (5, "scale", "put(out, get_global_id(0) + shift);"),
    ]
    (item,) = error["access"]["work_item"]
    assert (250 <= item < 256, error["access"]["group"], error["access"]["hits"]) == (True, [3], 6)
    assert f"writes 4 bytes at out[{item}]; out holds 250 floats, allocated at " in error["message"]
    assert place_of(error["object"]["memory"]["allocated_at"]) == marked_line("allocate")
    assert marked_line("launch") in [place_of(one) for one in error["origin"]["stack"] if one["file"]]
    assert "2 | to[at] = 1;" in run.err and f"4 launches, 4 checked by {ALL}, 1 error" in run.err
    assert [(one["tools"], one["has_lines"]) for one in run.report["launches"]] == [
        (ALL.split("+"), True)
    ] * 4

    if tool.caches == "warm":
        again = tool.replay(run.capture, "--check")
        assert (again.status, again.error["locations"]) == (66, error["locations"])


@pytest.mark.once
def test_each_access_is_told_in_the_terms_of_its_object(tool):
    run = tool.check_scenario("bad_accesses")
    assert (run.status, run.out, reasons(run)) == (66, "0 0\n", [])
    expected = [
        ("out-of-bounds", "global", "reads and writes 4 bytes at data[-1]; data holds 256 ints"),
        ("out-of-bounds", "constant", "reads 4 bytes at table[8]; table holds 8 ints"),
        ("out-of-bounds", "local", "at scratch[16]; scratch holds 16 ints, as the host sized it"),
        ("out-of-bounds", "private", "at own[4]; own holds 4 ints, declared at <source>:8"),
        ("misaligned", "global", "at data[1], which is not aligned to 16 bytes"),
        ("out-of-bounds", "global", "at data[268435456] with atomic_inc;"),
        ("read-only-write", "global", "at data[2]; data is buffer 1 (32 bytes"),
        ("out-of-bounds", "global", "at data[3]; data is null"),
        ("out-of-bounds", "global", "at data[32]; data holds 32 ints"),
        ("out-of-bounds", "global", "at data[90]; svm 3 starts at data[-10] and holds 100 ints"),
    ]
    for error, (kind, space, words) in zip(run.errors, expected, strict=True):
        assert (error["kind"], error["space"], error["count"]) == (kind, space, 1)
        assert words in error["message"]
    assert [bool(error["capture"]) for error in run.errors] == [True] + [False] * 9


@pytest.mark.all_drivers
@pytest.mark.foreign
def test_a_parameter_may_have_the_name_of_a_built_in(tool):
    script = """if True:
        import numpy, pyopencl as cl
        context = cl.create_some_context(interactive=False)
        queue = cl.CommandQueue(context)
        source = "kernel void k(global int* min, int step, int _cl_own) { min[step] = _cl_own; }"
        kernel = cl.Program(context, source).build(cache_dir=False).k
        kernel(queue, (1,), None, cl.Buffer(context, 1, 64), numpy.int32(16), numpy.int32(0)).wait()"""
    run = tool.check(PYTHON, "-c", script)
    assert (reasons(run), "at min[16]" in run.error["message"]) == ([], True)
    assert [one["name"] for one in run.report["launches"][0]["arguments"]] == ["min", "step", "_cl_own"]


@pytest.mark.once
@pytest.mark.foreign
def test_a_buffer_that_is_too_small_for_its_struct_gets_the_devices_size(tool):
    (tool.cwd / "lamp.cl").write_text(
        "typedef struct { float gain; float3 colour; float most; } Lamp;\n"
        "kernel void shade(global float* out, global Lamp* c) { *out = c->most; }"
    )
    run = tool.check(PYTHON, ROOT / "tests/programs/run_kernels.py", "lamp.cl")
    assert "c holds 32 bytes, while one Lamp takes 48 on the device" in run.error["message"]


@pytest.mark.once
def test_a_finding_says_how_to_get_the_inputs_unless_they_survived(tool):
    kept = tool.check_scenario("bad_index", "kept")
    (replay,) = kept.error["next"]
    assert replay.startswith("kautopsy replay --check ")
    assert tool.replay(kept.capture, "--check").error["access"] == kept.error["access"]

    lost = tool.check_scenario("bad_index", "overwritten")
    assert "did NOT happen again" in tool.replay(lost.capture, "--check").err
    _, verb, *arguments = shlex.split(lost.error["next"][1])
    saved = tool.record(verb, *arguments)
    assert (verb, len(saved.error["next"])) == ("check", 1)
    assert tool.replay(saved.error["capture"], "--check").error["access"] == kept.error["access"]

    assert tool.check_scenario("bad_index", "unawaited").error["access"] == kept.error["access"]
    folder = tool.new_folder()
    server = tool.start(tool.command, "check", "-o", folder, "--", tool.scenarios, "bad_index", "serve")
    assert "error: out-of-bounds: launch 0 (scatter)" in server.stderr.readline()
    server.send_signal(signal.SIGTERM)
    server.communicate(timeout=60)


@pytest.mark.all_drivers
@pytest.mark.once
def test_twins_leave_results_errors_events_and_order_as_they_are(tool):
    alone = tool.execute(tool.scenarios, "correct_launches")
    for env in [{}, faulting(tool, "no-svm", -1)]:
        run = tool.check_scenario("correct_launches", flags="--no-proofs", env=env)
        run.assert_clean()
        assert (run.out, len(checked(run.report))) == (alone.stdout, 804)


def test_reports_are_copied_from_a_device_without_shared_memory(tool):
    if tool.caches == "cold":
        run = tool.check_scenario("overrun", env=faulting(tool, "no-svm", -1))
        assert (run.error["launch"], run.error["count"], reasons(run)) == (1, 3, [])


def test_each_device_gets_a_twin_and_the_context_still_ends(tool):
    if tool.caches == "cold":
        # A capture would keep the context.
        run = tool.check_scenario(
            "every_device", flags="--no-proofs --fault-dumps off", env={"POCL_DEVICES": "pthread basic"}
        )
        assert (run.out, run.error["launch"], reasons(run)) == ("1\n2\ncontext gone\n", 1, [])


def test_a_callback_never_waits_for_a_twin(tool):
    if tool.caches == "cold":
        run = tool.check_scenario("launch_from_callbacks", flags="--no-proofs")
        assert (run.out, checked(run.report), run.error["launch"]) == ("3\n", [1, 2], 2)
        assert "from a callback" in reasons(run)[0]


@pytest.mark.foreign
def test_a_crash_is_taken_to_its_line(tool):
    if tool.caches == "cold":
        crash = tool.run(tool.build / "examples/histogram")
        assert crash.error["next"][-1].startswith("kautopsy check --only count -- ")
        error = tool.replay(crash.capture, "--check").error
        assert (error["kind"], error["locations"][0]["line"]) == ("out-of-bounds", 3)


@pytest.mark.once
def test_a_twin_that_hangs_or_faults_is_blamed_under_its_kernels_name(tool):
    hung = tool.check_scenario("endless_search", flags="--timeout 0.5")
    assert [(error["kind"], error["op"]) for error in hung.errors] == [
        ("out-of-bounds", "search"),
        ("hang", "search"),
    ]
    left = tool.check_scenario("endless_search", "leave")
    assert "ended before 1 of its checked launches had reported" in reasons(left)[0]
    wild = tool.check_scenario("wild_number")
    assert (wild.status, wild.error["kind"], wild.error["op"]) == (SEGV, "fault", "wild")
    assert "may be kautopsy's own" in wild.error["message"]


GATED = """
import sys, time, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''kernel void gated(volatile global int* gate, global int* few) {
  for (int round = 0; round < 2; ++round) {
    few[4 + round] = 1;
    gate[0] = 1;
    while (gate[1] == 0) {}
  }
}''').build()
gate = cl.fsvm_empty(context, 2, np.int32)
gate[:] = 0
program.gated(queue, (1,), None, cl.SVM(gate), cl.Buffer(context, 0, 16))
queue.flush()
while gate[0] == 0:
    time.sleep(0.01)
time.sleep(0.2)
sys.stdin.read()
gate[1] = 1
queue.finish()
"""


@pytest.mark.foreign
@pytest.mark.once
def test_a_short_launch_is_judged_whole_and_a_long_one_while_it_runs(tool):
    assert tool.check(PYTHON, "-c", GATED, flags="--tool memcheck").error["access"]["hits"] == 2
    folder = tool.new_folder()
    command = [tool.command, "check", "--tool", "memcheck", "-o", folder, "--", PYTHON, "-c", GATED]
    program = tool.start(*command)
    assert "out-of-bounds: launch 0 (gated)" in program.stderr.readline()
    program.communicate("", timeout=60)
    assert (program.returncode, len(errors(tool.show(folder)))) == (66, 1)


@pytest.mark.once
def test_a_twin_beyond_the_devices_limits_falls_back_to_memcheck(tool):
    run = tool.check_scenario("one_launch", flags="--no-proofs", env=faulting(tool, "refuse", 0))
    assert (run.out, run.report["checks"]["tools_run"]) == ("1\n", ["memcheck"])
    assert reasons(run) == [
        "only memcheck ran: the driver refused to launch its checked form: CL_OUT_OF_RESOURCES"
    ]
    assert "1 launch, 1 checked by memcheck, " in run.err


@pytest.mark.foreign
@pytest.mark.once
def test_what_cannot_be_checked_runs_unchanged_and_is_listed(tool):
    def assert_unchecked(result, words):
        assert (result.returncode, result.stdout) == (66, "1\n"), result.stderr
        assert words in result.stderr and "0 checked, no fault found in what" in result.stderr

    one_launch = ["--no-proofs", "--fail-on-unchecked", "--", tool.scenarios, "one_launch"]
    crashing = with_instrumenter(tool, "kill -SEGV $$")
    assert_unchecked(tool.execute(crashing, "check", *one_launch), "ended without an answer")
    slow = with_instrumenter(tool, "exec /bin/sleep 60")
    assert_unchecked(tool.execute(slow, "check", "--instrument-limit", "0.2", *one_launch), "took more than")
    assert_unchecked(tool("check", *one_launch, env=faulting(tool, "picky", -1)), "driver did not build its")
    refusing = faulting(tool, "refuse", 0)
    assert_unchecked(tool("check", "--tool", "memcheck", *one_launch, env=refusing), "CL_OUT_OF_RESOURCES")

    script = ROOT / "tests/programs/from_binary.py"
    assert tool.execute(PYTHON, script, "save").returncode == 0
    binary = tool.check(PYTHON, script, "load")
    assert (binary.status, checked(binary.report)) == (0, [])
    assert reasons(binary) == ["its program was loaded as a binary, without source"]

    terminal, its_end = pty.openpty()
    tool.execute(slow, "check", "--instrument-limit", "2.5", *one_launch, stderr=its_end)
    assert b"instrumenting add" in os.read(terminal, 4096)
    os.close(terminal)
    os.close(its_end)


@pytest.mark.once
def test_twins_are_shared_between_processes_within_the_caches_limit(tool):
    command = [tool.command, "check", "--", tool.scenarios, "one_launch"]
    racing = [tool.start(*command) for _ in range(3)]
    assert all(f"1 checked by {ALL}, no fault found;" in one.communicate()[1] for one in racing)
    # The twin, and the outcomes of its trials in the driver's compiler.
    answers = cached_answers(tool)
    name = max(answers, key=answers.get)
    assert len(answers) == 3
    entry = tool.scratch / "cache/kautopsy/answers" / name
    inode = entry.stat().st_ino
    tool.check_scenario("one_launch", flags="--instrument-limit 1ms").assert_clean()
    assert entry.stat().st_ino == inode

    entry.write_bytes(entry.read_bytes()[:-9] + b"x" * 9)
    tool.check_scenario("one_launch").assert_clean()
    entry.write_bytes(b"x" * 2**20)
    stale = entry.rename(entry.with_name("0" * 32))
    tool.check_scenario("one_launch", flags="--cache-limit 1M").assert_clean()
    assert (cached_answers(tool), stale.exists()) == (answers, False)


@pytest.mark.once
def test_the_selection_and_control_choose_what_is_checked(tool):
    folder = tool.new_folder()
    program = Stepped(tool, tool.command, "check", "-o", folder, "--launches", "1-", "--", stepper(tool))
    program.launch("scale shift")
    for change in (["off"], ["on", "--only", "shift"], ["--tool", "none"], ["--tool", "all", "--all"]):
        assert tool("control", folder, *change).returncode == 0
        program.launch("scale shift")
    assert f"checked by {ALL}, no fault found" in program.end()
    report = tool.show(folder, "--launches")
    assert (checked(report), errors(report), report["checks"]["launches_checked"]) == (
        [1, 5, 8, 9],
        [],
        4,
    )


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("memchek", "expected memcheck"),
        ("none", "needs a tool"),
    ],
)
def test_a_tool_that_does_not_exist_is_a_usage_error(tool, value, words):
    result = tool("check", "--tool", value, "--", "true")
    assert (result.returncode, words in result.stderr) == (2, True)


@pytest.mark.once
def test_suppressed_findings_are_counted_and_fail_nothing(tool):
    rules = tool.cwd / "known bugs.txt"
    rules.write_text("# Ours.\nout-of-bounds kernel=other\nout-of-bounds kernel=sc* file=<source>:5\n")
    program = ["sh", "-c", 'cd / && exec "$0" overrun', tool.scenarios]
    run = tool.record("check", "--suppressions", rules.name, "--", *program)
    run.assert_clean()
    assert [(one["line"], one["findings"], one["hits"]) for one in run.report["checks"]["suppressions"]] == [
        (2, 0, 0),
        (3, 1, 3),
    ]
    assert "1 finding, 3 hits, by line 3" in run.err and "no fault found, 1 suppressed;" in run.err

    rules.write_text("leak file=programs/lifetimes.cpp\n")
    leaks = tool.record("check", "--suppressions", rules, "--", tool.scenarios, "forget_buffers", "tidy")
    assert [finding["kind"] for finding in leaks.report["findings"]] == ["unused-memory"]

    rules.write_text("leak\nout-of-bound\n")
    result = tool("check", "--suppressions", rules, "--", "true")
    assert (result.returncode, "line 2" in result.stderr, "mean out-of-bounds" in result.stderr) == (
        2,
        True,
        True,
    )


def test_a_stored_run_of_check_still_opens(tool):
    report = tool.show(ROOT / "tests/samples/check-1")
    overrun, twice = report["findings"]
    assert "at pixels[1000]; pixels holds 1000 floats, allocated at " in overrun["message"]
    assert (twice["kind"], [one["line"] for one in twice["locations"]]) == ("invalid-free", [7, 6, 5])
    assert (report["checks"]["suppressions"][0]["hits"], report["unchecked"]) == (1, [])
