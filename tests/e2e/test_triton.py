"""Triton's kernels in the simulator, and on a device."""

import json
import os

import pytest
from comparing import compare, record, verdict
from hardware import HAS_GPU
from harness import ROOT, marked_line, place_of
from pytorch import OWN_PYTHON, with_autograd, with_triton
from test_ci import recipe, shell, validated

PROGRAMS = ROOT / "tests/programs/triton"
pytestmark = pytest.mark.foreign
RELEASES = [("2.14.1", "3.6.0"), ("2.14.1", "3.9.0"), ("2.5.1", "3.6.0")]
both_tritons = pytest.mark.parametrize(("torch", "release"), RELEASES[:2], indirect=["torch"])
all_releases = pytest.mark.parametrize(("torch", "release"), RELEASES, indirect=["torch"])

# By kernel: the kind, the severity, the marks of its first lines, and words of its message.
BUGS = {
    "double": (
        "out-of-bounds",
        "error",
        ["no-mask", "no-mask-caller"],
        "`x_ptr + offsets` reads element 1000 of 1000 in lane 104 of program 7, and the load has no mask",
    ),
    "clear_rows": (
        "out-of-bounds",
        "warning",
        ["view"],
        "lane (1, 0) of program 0, and the store has no mask; out is float32[4, 8] with strides (16, 1)",
    ),
    "read_words": ("misaligned", "error", ["misaligned"], "not aligned to 4 bytes"),
    "follow_table": ("out-of-bounds", "error", ["table"], "counted in a tensor from"),
    "either": (
        "out-of-bounds",
        "error",
        ["either"],
        "element 15 of 8 in program 1, and the load has no mask; second is",
    ),
    "tiles": ("out-of-bounds", "error", ["descriptor"], "the descriptor's shape and strides let it through"),
    "tuned": ("out-of-bounds", "error", ["tuned"], "writes element 64 of 64"),
    "inside_operator": ("uninitialized", "error", ["operator"], "applies atomic_add to an undefined value"),
    "smooth": (
        "race",
        "error",
        ["neighbour-read", "neighbour-write"],
        "element 0 of x in lane 1023 of program 1023; program 0 writes it",
    ),
    "flag": ("race", "warning", ["equal"], "program 0 writes the same value"),
    "scatter": ("race", "error", ["lanes"], "lane 0 of program 0; lane 2 of program 0 writes another value"),
    "add_under_lock": ("race", "error", ["locked"], "program 0 writes it"),
    "count_in_own_scope": ("race", "error", ["scope"], "program 0 updates it with atomic_add"),
    "last_one_sums": ("race", "error", ["ticket"], "lane 0 of program 63; program 0 writes it"),
    "wait_for_next": ("race", "error", ["chain"], "nothing orders the two"),
    "shift_through_memory": ("race", "warning", ["own-load", "own-store"], "no barrier lies between"),
    "hinted": ("undefined-arithmetic", "warning", ["hint"], "tl.multiple_of"),
    "quietly_sure": ("fault", "error", ["quiet-assert"], "fails an assertion in program 0: positive"),
    "total_of": (
        "uninitialized",
        "error",
        ["undefined-use", "undefined-read"],
        "element 15 of x, which nothing had written",
    ),
    "look_up": (
        "uninitialized",
        "error",
        ["undefined-index"],
        "makes an address or a mask from an undefined value",
    ),
    "largest": ("uninitialized", "warning", ["no-other"], "that load has no `other`"),
    "fill": (
        "uninitialized",
        "warning",
        ["short-grid", "left-undefined"],
        "left element 32 of the storage of out undefined, and aten::max reads it",
    ),
    "per_group": ("undefined-arithmetic", "warning", ["division"], "divides an integer by zero"),
    "strided": ("undefined-arithmetic", "warning", ["assume"], "tl.assume with a condition that is false"),
    "softmax": ("nonfinite", "error", ["overflow"], "makes +Inf from exp(100)"),
    "square": ("nonfinite", "error", ["narrowing"], "makes +Inf from float16(160000)"),
    "search": ("out-of-bounds", "error", ["search"], "reads element 3 of 3"),
}


@pytest.fixture
def triton(torch):
    return with_triton(torch)


def bugs(tool, *words, verb="check", flags=""):
    command = [tool.python, PROGRAMS / "bugs.py", *words]
    return tool.record(verb, "--simulate", *flags.split(), "--", *command, launches=verb == "run")


def lines_of(finding):
    return [place_of(location) for location in finding["locations"]]


def without_chance(finding):
    return [finding[key] for key in ("kind", "message", "access", "other_access", "count")]


@all_releases
def test_each_bug_is_named_and_its_fix_is_silent(torch, release):
    run = bugs(with_triton(torch, release), "bug")
    assert (run.status, run.report["unchecked"]) == (66, [])
    first = {finding["op"]: finding for finding in reversed(run.report["findings"])}
    assert first.keys() == BUGS.keys()
    for kernel, (kind, severity, marks, words) in BUGS.items():
        finding = first[kernel]
        assert (finding["kind"], finding["severity"], finding["api"]) == (kind, severity, "triton"), kernel
        assert lines_of(finding)[: len(marks)] == [marked_line(f"tl-{mark}") for mark in marks], kernel
        assert words in finding["message"]
    assert {(one["op"], one["kind"]) for one in run.report["findings"]} == {
        (op, row[0]) for op, row in BUGS.items()
    }
    overrun = first["double"]
    assert [one["function"] for one in overrun["locations"]] == ["fetch", "double"]
    assert [overrun["access"][key] for key in ("group", "lane", "offset", "hits")] == [[7], [104], 4000, 24]
    assert [overrun["object"][key] for key in ("name", "shape", "strides")] == ["x_ptr", [1000], [1]]
    assert [place_of(frame)[0] for frame in overrun["origin"]["stack"]] == ["bugs.py"] * 2
    assert place_of(overrun["origin"]["stack"][0]) == marked_line("tl-no-mask-launch")
    fixed = bugs(torch, "fixed")
    fixed.assert_clean()
    assert fixed.report["findings"] == []


def test_a_racy_program_gets_the_same_findings_and_results_on_any_number_of_cores(triton):
    command = [triton.python, PROGRAMS / "bugs.py", "bug", "in_place_stencil", "lock_without_release"]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    runs = [triton.check(*prefix, *command, flags="--simulate") for prefix in ([], [], one_core)]
    unchecked = triton.run(*command, flags="--simulate")
    assert {run.out for run in [*runs, unchecked]} == {runs[0].out}
    assert len({json.dumps(list(map(without_chance, run.errors))) for run in runs}) == 1


def test_only_the_chosen_tools_and_launches_report(triton):
    run = bugs(
        triton,
        "bug",
        "no_mask",
        "overflow",
        "lanes_collide",
        flags="--tool racecheck,fpcheck --exclude scatter",
    )
    assert [one["op"] for one in run.report["findings"]] == ["softmax"]
    assert [(one["op"], "skipped" in one["reason"]) for one in run.report["unchecked"]] == [("double", True)]
    assert run.report["checks"]["launches_checked"] == 2


@both_tritons
def test_every_operation_gives_what_torch_does(torch, release):
    seeds = os.environ.get("TRITON_SEEDS", "2")
    run = with_triton(torch, release).run(
        torch.python, PROGRAMS / "operations.py", seeds, flags="--simulate", launches=False
    )
    run.assert_clean()
    assert len(run.out.split()) == 12 * int(seeds)


@pytest.mark.needs_gpu
def test_every_operation_gives_on_a_gpu_what_the_simulator_is_held_to(triton):
    assert triton.execute(triton.python, PROGRAMS / "operations.py").returncode == 0


def test_liger_kernels_agree_with_torch_and_have_no_error(triton):
    run = triton.check(triton.python, PROGRAMS / "liger.py", flags="--simulate", launches=False)
    run.assert_clean()
    assert len(run.out.split()) == 7
    assert run.report["checks"]["launches_checked"] >= 7 * 3 * 2


@all_releases
def test_a_script_for_a_gpu_runs_unmodified(torch, release):
    command = [torch.python, PROGRAMS / "habits.py"]
    run = with_triton(torch, release).check(*command, flags="--simulate", env={"TRITON_INTERPRET": "1"})
    run.assert_clean()
    assert (run.out, run.report["findings"]) == ("done\n", [])
    assert run.report["checks"]["launches_checked"] > 5
    assert not [
        launch for launch in run.report["launches"] if "_kautopsy_torch" in json.dumps(launch["origin"])
    ]


def test_a_loop_that_nothing_ends_is_a_hang_with_its_line(triton):
    run = bugs(triton, "bug", "endless")
    assert (run.status, run.error["kind"], lines_of(run.error)) == (66, "hang", [marked_line("tl-endless")])
    assert "program 1 goes round a loop in which nothing changes" in run.error["message"]
    assert lines_of(triton.replay(run.capture).error) == [marked_line("tl-endless")]
    run = bugs(triton, "bug", "busy", verb="run", flags="--timeout 1")
    assert (run.status, run.error["kind"], lines_of(run.error)) == (66, "hang", [marked_line("tl-busy")])


def test_prints_come_out_and_a_failed_assertion_raises(triton):
    run = bugs(triton, "bug", "failed_assertion", verb="run")
    assert run.out.splitlines()[2:] == ["pid (1, 0, 0) idx (0) seen: 2", "pid (1, 0, 0) idx (1) seen: 3"]
    assert (run.status, run.error["kind"], lines_of(run.error)) == (1, "fault", [marked_line("tl-assert")])
    assert run.error["message"].endswith('fails an assertion in lane 1 of program 1: less than "3"')
    assert "device-side assert triggered" in run.err


def test_a_kernel_that_replaces_an_operator_of_torchs_runs_and_is_checked(triton):
    run = bugs(triton, "bug", "replaced_operator", "forgotten_cuda")
    assert run.out == "[-1.0, -1.0, -1.0] [-1.0, -1.0]\n"
    assert (run.error["op"], lines_of(run.error)) == ("aten::neg", [marked_line("tl-override")])
    assert "source of copy is a CPU tensor" in run.err


def test_inline_assembly_is_named_and_gives_no_result(triton):
    run = bugs(triton, "bug", "inline_assembly")
    ((op, reason),) = [(one["op"], one["reason"]) for one in run.report["unchecked"]]
    assert (run.status, op, run.report["checks"]["launches_checked"]) == (1, "assembled", 0)
    assert "inline assembly (`brev.b32 $0, $1`) at " in reason
    assert reason.endswith("{}:{}".format(*marked_line("tl-assembly")))
    assert f"RuntimeError: kautopsy: assembled: {reason}" in run.err


def test_a_capture_replays_and_checks_without_triton(triton):
    overrun, view = bugs(triton, "bug", "no_mask"), bugs(triton, "bug", "strided_view", flags="--capture 2")
    del triton.env["PYTHONPATH"]
    again = triton.replay(overrun.capture, "--check").error
    assert (again["access"], again["locations"]) == (overrun.error["access"], overrun.error["locations"])
    replay = triton.replay(view.report["findings"][0]["capture"], "--check")
    assert "same bytes" in replay.err
    assert "inside its storage" in replay.report["findings"][0]["message"]
    for flag in (["--reference"], ["--device", "0"]):
        refused = triton("replay", *flag, overrun.capture)
        assert (refused.returncode, f"{flag[0]} does not apply" in refused.stderr) == (2, True)


def test_a_kernel_is_a_launch_with_typed_tensors_that_compare_can_name(triton):
    command = [triton.python, PROGRAMS / "training.py"]
    runs = {
        name: record(triton, "--simulate --stats", *command, name)[0]
        for name in ("plain", "other-block", "wrong")
    }
    (launch,) = [one for one in triton.show(runs["plain"], "--launches")["launches"] if one["op"] == "gate"]
    described = [[tensor[key] for key in ("name", "role", "dtype", "shape")] for tensor in launch["tensors"]]
    assert described == [["x", "input", "float32", [5, 8]], ["out", "output", "float32", [5, 8]]]
    assert compare(triton, runs["plain"], runs["other-block"])["first_divergence"] is None
    op, reason, _, line = verdict(compare(triton, runs["plain"], runs["wrong"]))
    assert (op, reason, line) == ("gate", "argument", marked_line("tl-gate-launch"))


def test_nonfinite_names_the_kernel_and_its_replay_the_line(triton):
    command = [triton.python, PROGRAMS / "training.py"]
    triton.run(*command, "plain", flags="--simulate --nonfinite").assert_clean()
    run = triton.run(*command, "overflow", flags="--simulate --nonfinite")
    assert (run.error["op"], lines_of(run.error)[0]) == ("gate", marked_line("tl-gate-launch"))
    errors = triton.replay(run.capture, "--check").errors
    assert lines_of(errors[0])[0] == marked_line("tl-gate")


def test_the_recipe_for_ci_fails_on_the_example(triton):
    script = (
        recipe("sh", "--simulate").splitlines()[-1] + f" {ROOT}/examples/test_softmax.py -p no:cacheprovider"
    )
    path = f"{triton.command.parent}:{triton.python.parent}:/usr/bin:/bin"
    result = shell(triton, script, env={"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"})
    assert (result.returncode, "1 passed" in result.stdout) == (66, True)
    if not OWN_PYTHON:
        assert [
            one["ruleId"] for one in validated((triton.cwd / "kautopsy.sarif").read_text())["results"]
        ] == ["out-of-bounds"]


def on_device(tool, verb, scene, flags=""):
    with_triton(tool).env["TRITON_CACHE_DIR"] = str(tool.cwd / "triton")
    return tool.record(verb, *flags.split(), "--", tool.python, PROGRAMS / "on_device.py", scene)


def reasons_for(run, kernel):
    return [one["reason"] for one in run.report["unchecked"] if one["op"] == kernel]


@pytest.mark.on_device
@with_autograd
def test_on_a_device_copies_are_checked_and_its_own_result_stands(accelerated):
    run = on_device(accelerated, "check", "overrun")
    assert (run.status, run.out) == (66, "80.0\n" if HAS_GPU else "320.0\n")
    assert (run.error["kind"], lines_of(run.error)) == ("out-of-bounds", [marked_line("tl-device-overrun")])
    del accelerated.env["DEVICE"]
    assert accelerated.replay(run.capture, "--check").error["access"] == run.error["access"]


@pytest.mark.on_device
@with_autograd
def test_on_a_device_a_proven_launch_needs_no_copy(accelerated):
    plain, proven, copied = (
        list(map(int, on_device(accelerated, verb, "waits", flags).out.split()))
        for verb, flags in [
            ("run", ""),
            ("check", "--tool memcheck"),
            ("check", "--tool memcheck --no-proofs"),
        ]
    )
    # The second kernel loads its index.
    assert proven[0] == plain[0] < copied[0]
    assert proven[1] == copied[1] > plain[1]


@pytest.mark.on_device
@with_autograd
def test_on_a_device_a_kernel_is_blamed_for_its_nan(accelerated):
    run = on_device(accelerated, "run", "nan", "--nonfinite")
    assert (run.error["op"], lines_of(run.error)[0]) == ("root", marked_line("tl-device-launch"))


@pytest.mark.on_device
@with_autograd
def test_on_a_device_what_cannot_be_simulated_runs_and_is_listed(accelerated):
    run = on_device(accelerated, "check", "assembly")
    assert (run.status, run.out) == (0, f"{-(2**31)}\n")
    assert ["inline assembly" in reason for reason in reasons_for(run, "reverse_bits")] == [True]
