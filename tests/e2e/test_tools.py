"""Racecheck, initcheck, synccheck and fpcheck on real drivers: each bug is found, and no look-alike."""

import os
import re
import shlex

import pytest
from harness import PYTHON, ROOT
from mutants import mutants

pytestmark = pytest.mark.foreign

PROGRAMS = ROOT / "tests/programs"
RUNNER = [PYTHON, PROGRAMS / "run_kernels.py"]
BUGS = {
    "racecheck": "race_bugs.cl",
    "initcheck": "undefined_bugs.cl",
    "synccheck": "barrier_bugs.cl",
    "fpcheck": "nonfinite_bugs.cl",
}
START = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
def zeros(size):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(size, np.uint8))
"""
LARGE = f"""{START}
source = "kernel void k(global int* large, global int* small) {{ ++large[*small = get_global_id(0)]; }}"
large = zeros(100 << 20)
cl.Program(context, source).build().k(queue, (64,), (8,), large, zeros(4))
last = np.zeros(64, np.int32)
cl.enqueue_copy(queue, last, large)
print(last[-1])
"""
FULL = f"""{START}
source = "kernel void k(global int* a, local int* l) {{ l[0] = get_local_id(0); a[l[0]] = l[1] + 1; }}"
most = cl.LocalMemory(queue.device.local_mem_size // 2)
cl.Program(context, source).build().k(queue, (8,), (8,), zeros(32), most).wait()
"""


def marks_in(source, has_generic):
    return {
        (number, "warning" if mark[1] == "warning: " else "error", mark[2])
        for number, line in enumerate(source.read_text().splitlines(), 1)
        if (mark := re.search(r"  // (warning: |generic: )?([a-z-]+)$", line))
        and (has_generic or mark[1] != "generic: ")
    }


def assert_finds_the_marked(run, source, kinds=None, status=66):
    found = {
        (place["line"], one["severity"], one["kind"])
        for one in run.report["findings"]
        for place in one["locations"]
        if place["function"] and place["file"] == "<source>" and (kinds is None or one["kind"] in kinds)
        if not re.search(r"\b(put|meet)\(", place["text"])
    }
    assert found == marks_in(source, "reduction_by_all" in run.out), run.err
    assert (run.status, run.report["unchecked"]) == (status, [])


def finding_in(run, op):
    return next(one for one in run.errors if one["op"] == op)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
@pytest.mark.once
def test_a_tool_alone_finds_each_bug_and_no_look_alike(tool, name):
    run = tool.check(*RUNNER, PROGRAMS / BUGS[name], flags=f"--tool {name}")
    assert_finds_the_marked(run, PROGRAMS / BUGS[name])
    assert run.report["checks"]["tools"] == [name]
    globals()[f"assert_details_of_{name}"](run)


def assert_details_of_racecheck(run):
    race = finding_in(run, "wrong_fence_for_global")
    assert (race["space"], race["object"]["name"], race["circumstance"]) == ("global", "b", "same-group")
    assert race["access"]["work_item"][0] + race["other_access"]["work_item"][0] == 7
    assert {race["access"]["writes"], race["other_access"]["writes"]} == {True, False}
    assert "CLK_GLOBAL_MEM_FENCE" in race["remedy"]
    assert finding_in(run, "groups_barrier_does_not_reach")["circumstance"] == "other-group"
    assert finding_in(run, "copy_not_awaited")["remedy"] == "call wait_group_events first"


def assert_details_of_initcheck(run):
    assert finding_in(run, "index_from_a_new_buffer")["circumstance"] == "address"
    assert finding_in(run, "branch_on_a_new_buffer")["circumstance"] == "branch"
    assert finding_in(run, "copy_then_use")["circumstance"] == "result"
    assert finding_in(run, "set_on_one_path")["object"]["name"] == "scale"
    assert finding_in(run, "set_on_one_path")["access"]["work_item"] == [7]
    tail = finding_in(run, "groups_local_tail")
    assert (tail["space"], tail["access"]["work_item"], tail["access"]["group"]) == ("local", [24], [3])


def assert_details_of_synccheck(run):
    early = finding_in(run, "groups_early_return")
    assert (early["arrived"], early["expected"], early["other_access"]["work_item"]) == (5, 8, [29])
    assert "reaches a barrier with only 4 of 8 work-items" in finding_in(run, "uneven_loop")["message"]


def assert_details_of_fpcheck(run):
    made = finding_in(run, "through_local_memory")
    assert made["arithmetic"] == {"operands": ["1", "0"], "result": "+Inf"}
    assert (made["access"]["operation"], made["access"]["work_item"]) == ("/", [3])
    assert "makes +Inf from exp(100)" in finding_in(run, "overflow")["message"]
    assert "makes NaN from -Inf - -Inf" in finding_in(run, "mask_minus_mask")["message"]


@pytest.mark.all_drivers
@pytest.mark.parametrize("name", BUGS)
@pytest.mark.once
def test_all_tools_together_find_the_same(tool, name):
    options = ["-cl-std=CL3.0"] if tool.driver != "system" else []
    run = tool.check(*RUNNER, PROGRAMS / BUGS[name], *options)
    # What a race reads may also be undefined.
    assert_finds_the_marked(run, PROGRAMS / BUGS[name], {"race"} if name == "racecheck" else None)
    globals()[f"assert_details_of_{name}"](run)
    # PoCL leaves a picture in the current folder when it cannot make sense of a kernel's barriers.
    assert not list(tool.cwd.glob("*.dot"))


@pytest.mark.parametrize("tool", ["intel-opencl-rt"], indirect=True)
@pytest.mark.parametrize("processor", [pytest.param("corei7", marks=pytest.mark.slow), "core-avx2"])
@pytest.mark.once
def test_a_verdict_does_not_depend_on_how_the_driver_groups_its_lanes(tool, processor):
    source = PROGRAMS / "lane_races.cl"
    env = {"CL_CONFIG_CPU_TARGET_ARCH": processor}
    assert_finds_the_marked(tool.check(*RUNNER, source, env=env), source, {"race"})


@pytest.mark.all_drivers
@pytest.mark.once
def test_races_among_lanes_are_found(tool):
    source = PROGRAMS / "lane_races.cl"
    assert_finds_the_marked(tool.check(*RUNNER, source), source, {"race"})


@pytest.mark.all_drivers
def test_commands_race_and_define_by_the_hosts_order(tool):
    run = tool.check(PYTHON, PROGRAMS / "ordering.py")
    kinds = {"bad": "race", "unset": "uninitialized"}
    stories = {(name, kinds.get(name.split("_")[0])) for name in run.out.split()}
    assert {(one["op"], one["kind"]) for one in run.errors} == {story for story in stories if story[1]}
    assert (run.status, run.report["unchecked"]) == (66, [])
    race = finding_in(run, "bad_two_queues")
    assert (race["other_access"]["op"], race["other_access"]["launch"]) == ("bad_two_queues_put", 0)
    assert [place["line"] for place in race["locations"]] == [5, 2]
    assert finding_in(run, "bad_upload")["other_access"]["op"] == "clEnqueueWriteBuffer"
    assert (
        "(unset_launch_too_small_put) was the last to write"
        in finding_in(run, "unset_launch_too_small")["message"]
    )


@pytest.mark.once
@pytest.mark.slow
def test_mutants_are_reported_just_where_the_oracle_finds_a_fault(tool):
    for seed in range(1, 1 + int(os.environ.get("TWIN_SEEDS", "1"))):
        source, faults = mutants(seed, 24)
        assert set() in faults.values() and len(set().union(*faults.values())) >= 3
        (tool.cwd / "mutants.cl").write_text(source)
        run = tool.check(*RUNNER, tool.cwd / "mutants.cl")
        assert (run.report["launch_count"], run.report["unchecked"]) == (24, [])
        for kernel, expected in faults.items():
            found = {one["kind"] for one in run.errors if one["op"] == kernel}
            assert found >= expected if expected else not found, kernel
            assert found & {"race", "barrier-divergence"} <= expected or "barrier-divergence" in expected


def test_a_shadow_that_does_not_fit_is_unchecked_and_the_program_goes_on(tool):
    program = tool.cwd / "large.py"
    program.write_text(LARGE)
    run = tool.check(PYTHON, program, env={"POCL_MEMORY_LIMIT": "1"})
    assert (run.out, run.error["kind"], run.error["object"]["name"]) == ("1\n", "race", "small")
    (gap,) = run.report["unchecked"]
    assert re.fullmatch(r"races in large from byte \d+ on are not sought, .*", gap["reason"])


def test_local_memory_without_room_for_its_shadow_is_still_checked(tool):
    program = tool.cwd / "full.py"
    program.write_text(FULL)
    run = tool.check(PYTHON, program)
    assert {(one["kind"], one["space"]) for one in run.errors} >= {
        ("race", "local"),
        ("uninitialized", "local"),
    }
    assert run.report["unchecked"] == []


def test_a_nonfinite_launch_leads_to_its_line(tool):
    source = tool.cwd / "root.cl"
    source.write_text("kernel void root(global float* out, global float* in) {\n*out = sqrt(-fabs(*in));\n}")
    run = tool.run(*RUNNER, source, flags="--nonfinite")
    command = re.findall(r"kautopsy replay --check .*", run.err)[-1]
    (made,) = [one for one in tool.record("replay", *shlex.split(command)[2:]).errors if one["access"]]
    assert (made["kind"], made["locations"][0]["line"], made["access"]["operation"]) == (
        "nonfinite",
        2,
        "sqrt",
    )


def test_fast_math_does_not_hide_a_nan(tool):
    source = tool.cwd / "fast.cl"
    source.write_text("kernel void fast(global float* out) { out[get_global_id(0)] = out[64] / out[65]; }")
    assert tool.check(*RUNNER, source, "-cl-fast-relaxed-math").error["arithmetic"]["result"] == "NaN"


def test_without_memcheck_a_skipped_access_is_unchecked(tool):
    source = tool.cwd / "over.cl"
    source.write_text("kernel void over(global int* a, int n) { a[n + get_global_id(0)] = 1; }")
    run = tool.check(*RUNNER, source, flags="--tool racecheck")
    assert (run.errors, len(run.report["unchecked"])) == ([], 1)
    assert "a bad access at <source>:1 was skipped" in run.report["unchecked"][0]["reason"]


def test_stored_runs_of_the_tools_and_of_an_import_still_open(tool):
    local, undefined, uneven, queues, made = tool.show(ROOT / "tests/samples/tools-1")["findings"]
    assert ([place["line"] for place in local["locations"]], local["circumstance"]) == ([4, 3], "same-group")
    assert (undefined["kind"], undefined["object"]["name"]) == ("uninitialized", "sum")
    assert (uneven["arrived"], uneven["expected"]) == (3, 8)
    assert (queues["op"], queues["other_access"]["op"]) == ("weigh", "smooth")
    assert made["arithmetic"] == {"operands": ["100"], "result": "+Inf"}
    imported = tool.show(ROOT / "tests/samples/import-1", "--launches")
    assert [(one["op"], one["kind"]) for one in imported["findings"]] == [
        ("Torch.exp.0.forward", "nonfinite")
    ]
    assert imported["launches"][0]["tensors"][0]["max"] == 100
