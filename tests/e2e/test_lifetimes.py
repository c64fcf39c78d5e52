"""memcheck's findings on the host, and those about what an allocator or a runtime declares."""

import pytest
from harness import PYTHON, marked_line, place_of


def assert_errors(run, expected):
    for error, (kind, words) in zip(run.errors, expected, strict=True):
        assert (error["kind"], words in error["message"]) == (kind, True), error["message"]


@pytest.mark.all_drivers
@pytest.mark.once
def test_each_misuse_is_named_with_its_places_and_the_program_lives(tool):
    run = tool.check_scenario("misuse")
    assert (run.status, run.out, run.report["unchecked"]) == (66, "-38\n-38\n-38\nalive\n", [])
    assert_errors(
        run,
        [
            ("use-after-free", "clEnqueueReadBuffer on buffer 0 (1024 bytes"),
            ("use-after-free", "clSetKernelArg on buffer 0"),
            ("invalid-free", "clReleaseMemObject on buffer 0"),
            ("use-after-free", "launch 0 (put) still needs data"),
            ("invalid-free", "clSVMFree on a pointer 8 bytes into svm 1"),
            ("invalid-free", "already released"),
            ("use-after-free", "launch 1 (put) writes 4 bytes at data[3]; data is svm 1"),
            ("use-after-free", "launch 2 (follow) writes 4 bytes at byte 0 of svm 1"),
            ("use-after-free", "clEnqueueSVMMemcpy on svm 1"),
            ("invalid-free", "where no allocation starts"),
            ("use-after-free", "launch 3 (put) still needs data; data is svm 2"),
            ("mapped-access", "launch 4 (put) uses data while it is mapped"),
            ("mapped-access", "launch 5 (put) writes 4 bytes at data[105]"),
            ("image-aliasing", "both as read_only in and as write_only out"),
            ("out-of-bounds", "a pixel at (4, 0) of out with write_imagei; out has 4 x 2 pixels"),
        ],
    )
    read, _, twice = run.errors[:3]
    places = [marked_line(name) for name in ("read released", "release", "allocate")]
    assert [place_of(one) for one in read["locations"]] == places
    assert place_of(twice["locations"][0]) == marked_line("release again")
    assert place_of(run.errors[6]["object"]["memory"]["allocated_at"]) == marked_line("allocate shared")
    assert place_of(run.errors[11]["object"]["mapped_at"]) == marked_line("map")


@pytest.mark.all_drivers
def test_what_only_looks_like_misuse_is_silent(tool):
    if tool.caches == "cold":
        run = tool.check_scenario("innocent_lifetimes")
        run.assert_clean()
        assert (run.out, run.report["findings"]) == ("1\n", [])


@pytest.mark.foreign
@pytest.mark.once
def test_leaks_are_warnings_where_the_program_cleans_up(tool):
    tidy = tool.check_scenario("forget_buffers", "tidy")
    tidy.assert_clean()
    assert [
        (one["kind"], one["severity"], one["count"], place_of(one["locations"][0]))
        for one in tidy.report["findings"]
    ] == [
        ("unused-memory", "warning", 1, marked_line("allocate unused")),
        ("leak", "warning", 3, marked_line("allocate")),
    ]
    assert [one["kind"] for one in tool.check_scenario("forget_buffers").report["findings"]] == [
        "unused-memory"
    ]
    assert tool.scenario("forget_buffers", "tidy").report["findings"] == []

    never_collected = """if True:
        import ctypes, pyopencl as cl, pyopencl.array, pyopencl.tools, numpy
        queue = cl.CommandQueue(cl.create_some_context(False))
        pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
        for size in (10, 1000, 10):
            array = cl.array.to_device(queue, numpy.zeros(size), allocator=pool)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(array))"""
    python = tool.check(PYTHON, "-c", never_collected)
    assert (python.status, python.report["findings"]) == (0, [])


@pytest.mark.once
def test_declared_blocks_are_the_bounds_inside_a_pool(tool):
    run = tool.check(tool.build / "tests/declared_memory", "pools")
    assert (run.status, run.out, run.report["unchecked"]) == (66, "", [])
    assert_errors(
        run,
        [
            ("out-of-bounds", "launch 2 (put) writes 4 bytes at data[32]; data holds 32 ints"),
            ("use-after-free", "launch 3 (put) writes 4 bytes at data[0]; data is block 2 (40 bytes"),
            ("invalid-free", "kautopsy_free_allocation on block 2"),
            ("out-of-bounds", "at data[74]; block 5 starts at data[64] and holds 10 ints"),
            ("use-after-free", "at data[128]; data is block 6"),
        ],
    )
    assert place_of(run.errors[0]["object"]["memory"]["allocated_at"]) == marked_line("declare")
    assert "declared as a block" in run.errors[0]["capture_problem"]


@pytest.mark.once
def test_a_runtimes_own_accesses_give_the_same_findings(tool):
    program = tool.build / "tests/declared_memory"
    run = tool.check(program, "accesses")
    assert (run.status, run.report["unchecked"]) == (66, [])
    assert run.out == "innocent wanted\n" + "guilty wanted\n" * 2
    assert [
        (one["kind"], one["launch"], one["count"], one["locations"][0]["offset"]) for one in run.errors
    ] == [
        ("out-of-bounds", 1, 2, 0x10),
        ("out-of-bounds", 1, 2, 0x20),
        ("read-only-write", 1, 2, 0x30),
        ("misaligned", 1, 2, 0x40),
        ("use-after-free", 1, 2, 0x50),
    ]
    assert "reads 4 bytes at byte 100 of block 0; block 0 holds 100 bytes" in run.errors[0]["message"]
    assert (run.errors[0]["access"]["group"], run.errors[0]["access"]["hits"]) == ([7], 2)
    assert [(one["checked"], one["has_lines"]) for one in run.report["launches"]] == [(True, False)] * 3
    assert tool.check(program, "accesses", flags="--only innocent").out.count("wanted") == 1

    reasons = [entry["reason"] for entry in tool.check(program, "unfinished").report["unchecked"]]
    for words in ("ended before 1 of its checked", "does not submit its accesses", "was refused"):
        assert any(words in reason for reason in reasons), reasons


@pytest.mark.once
def test_only_the_tools_that_ran_are_said_to_have_checked(tool):
    run = tool.check(
        tool.build / "tests/declared_memory", "accesses", flags="--tool racecheck --fail-on-unchecked"
    )
    assert (run.status, run.errors, run.report["checks"]["tools_run"]) == (66, [], [])
    assert ", 0 checked" in run.err
    assert "only memcheck judges" in run.report["unchecked"][0]["reason"]


@pytest.mark.once
def test_the_example_runtime_names_the_access_behind_its_fault(tool):
    example = tool.build / "examples/graph_runtime"
    clean = tool.check(example)
    clean.assert_clean()
    assert clean.report["checks"]["launches_checked"] == clean.report["launch_count"]
    messages = [error["message"] for error in tool.check(example, "fault").errors]
    assert any(
        "(dense.affine) writes 64 bytes at y[48]; y holds 62 elements of float32" in one for one in messages
    )


@pytest.mark.foreign
def test_freed_memory_is_used_again_although_it_is_remembered(tool):
    run = tool.check_scenario("reallocate")
    run.assert_clean()
    assert int(run.out) < 200


def test_a_released_view_is_known_after_its_parent_has_gone(tool):
    (error,) = tool.check_scenario("read_released_view").errors
    assert (error["kind"], place_of(error["locations"][-1])) == ("use-after-free", marked_line("make a view"))
