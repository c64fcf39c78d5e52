"""PyTorch on a device that runs behind the host: a GPU in the device suite, and else a stand-in."""

import json

import pytest
from comparing import compare, record_variants, verdict
from harness import marked_line, place_of
from pytorch import PROGRAMS, only_on_stand_in, only_with_cuda, with_autograd
from test_compare_torch import MISTAKES
from test_torch import STORIES, assert_scaling_is_understood, lines_of, told_stories, torchrun

pytestmark = [pytest.mark.foreign, pytest.mark.on_device]


def suspects(finding):
    return [one["op"] for one in finding["suspects"]]


@with_autograd
def test_each_story_names_its_line_and_its_fix_is_silent(accelerated):
    beyond_stand_in = ("sparse_gradient", "running_statistics")
    names = [name for name in STORIES if not accelerated.is_stand_in or name not in beyond_stand_in]
    told_stories(accelerated, "--nonfinite", names, accelerated.has_cuda)
    accelerated.stories("fixed", "healthy", *names, flags="--nonfinite", launches=False).assert_clean()


@with_autograd
@pytest.mark.parametrize("mode", ["--stats", pytest.param("--tensors", marks=pytest.mark.slow)])
def test_compare_names_mistakes_on_a_device_and_agrees_with_the_cpu(accelerated, mode):
    innocent = ["again", "extra", "unfused", "early-scale"]
    names = ["plain", "on-cpu", *MISTAKES, *innocent]
    runs = record_variants(accelerated, mode, accelerated.python, PROGRAMS / "deep_model.py", *names)
    for name, (op, reason, module, mark) in MISTAKES.items():
        # Only a hash tells a tensor from its transpose.
        is_blind = reason in ("weight", "view") and mode == "--stats" and not accelerated.has_cuda
        expected = (op, "computation" if is_blind else reason, module, marked_line(mark))
        assert verdict(compare(accelerated, runs["plain"], runs[name])) == expected, name
    for name in ["on-cpu", *innocent]:
        assert compare(accelerated, runs["plain"], runs[name])["first_divergence"] is None, name


@only_with_cuda
def test_the_scan_kernel_gives_what_an_error_needs(accelerated):
    names = [
        "entropy",
        "zero_vector",
        "log_variance",
        "missing_value",
        "multiplied_mask",
        "cross_entropy_by_hand",
    ]
    run = accelerated.stories(*names, flags="--nonfinite", launches=False)
    assert [(lines_of(one)[0], one["op"]) for one in run.errors] == [
        (marked_line(name), STORIES[name][0]) for name in names
    ]
    assert lines_of(run.errors[0])[1] == marked_line("log_of_zero")
    assert [(one["name"], one["max"]) for one in run.errors[2]["tensors"]] == [
        ("self", 120),
        ("out", pytest.approx(2.718282)),
    ]
    accelerated.stories("fixed", *names, flags="--nonfinite", launches=False).assert_clean()


@with_autograd
def test_loss_scaling_excuses_overflows_while_the_scale_can_shrink(accelerated):
    assert_scaling_is_understood(accelerated)


def test_a_fault_among_a_thousand_operators_leaves_eight_suspects(accelerated):
    fault = accelerated.late_scene("fault_in_queue", launches=False).error
    assert (fault["kind"], fault["op"], fault["suspect_count"]) == ("fault", None, 8)
    assert "aten::mul" in suspects(fault) and "illegal memory access" in fault["message"]
    assert "or a kernel that no operator launched" in fault["message"]


def test_sync_settles_it(accelerated):
    fault = accelerated.late_scene("fault_in_queue", flags="--sync", launches=False).error
    assert (fault["op"], lines_of(fault)) == ("aten::mul", [marked_line("wild_read")])


@pytest.mark.parametrize("flags", ["", "--nonfinite"])
def test_a_bad_index_is_blamed_without_waiting(accelerated, flags):
    run = accelerated.late_scene("bad_index", flags=flags, launches=False)
    assert (run.error["op"], lines_of(run.error)) == ("aten::index_select", [marked_line("bad_index")])
    assert "device-side assert" in run.error["message"] and run.error["likely_cause"] is None
    if accelerated.has_cuda:
        assert "CUDA_ERROR_ASSERT, 710" in run.error["message"]
    else:
        assert run.error["log"].endswith("It may have been reported at a later call.")


@with_autograd
@pytest.mark.parametrize(
    ("scene", "op"), [("fault_at_exit", "aten::mul"), ("fault_in_backward", "aten::cos")]
)
def test_a_fault_is_found_wherever_it_surfaces(accelerated, scene, op):
    run = accelerated.late_scene(scene, launches=False)
    assert run.status != 0 and run.error["op"] is None and op in suspects(run.error)


@only_with_cuda
def test_a_fault_is_found_in_a_program_that_hides_it(accelerated):
    run = accelerated.late_scene("fault_then_sleep", launches=False)
    assert (run.status, run.error["op"]) == (66, "aten::index_select")


@only_on_stand_in
def test_marks_clear_nobody_on_a_device_that_runs_on_after_a_fault(accelerated):
    fault = accelerated.late_scene("device_runs_on", launches=False).error
    assert fault["op"] is None and "aten::index_select" in suspects(fault)
    assert "aten::cos" not in suspects(fault)
    assert (
        accelerated.late_scene("device_runs_on", flags="--sync", launches=False).error["op"]
        == "aten::index_select"
    )


@pytest.mark.parametrize("scene", ["no_waits_for_streams", "runtime_ends_at_exit"])
@only_on_stand_in
def test_a_backend_that_refuses_our_wait_has_not_failed(accelerated, scene):
    accelerated.late_scene(scene, flags="--nonfinite", launches=False).assert_clean()


def test_nobody_is_blamed_alone_while_another_stream_is_busy(accelerated):
    fault = accelerated.late_scene("fault_beside_busy_stream", launches=False).error
    if not accelerated.is_stand_in:
        assert (fault["op"], sorted(suspects(fault))) == (None, ["aten::cos", "aten::index_select"])
    else:
        assert "aten::index_select" in [fault["op"], *suspects(fault)]


def test_no_operator_is_blamed_for_a_kernel_that_it_did_not_launch(accelerated):
    vague = accelerated.late_scene("foreign_fault", launches=False).error
    assert vague["op"] is None and "a kernel that no operator launched" in vague["message"]
    settled = accelerated.late_scene("foreign_fault", flags="--sync", launches=False).error
    assert settled["op"] is None and "aten::index_select" not in suspects(settled)


def test_a_nan_survives_the_assert_that_it_causes(accelerated):
    nan, fault = accelerated.late_scene("nan_then_assert", flags="--nonfinite", launches=False).errors
    assert (nan["op"], lines_of(nan)) == ("aten::sqrt", [marked_line("nan_before_assert")])
    assert (fault["op"], lines_of(fault)) == ("aten::_assert_async", [marked_line("the_assert")])
    assert fault["likely_cause"] == nan["message"]


@pytest.mark.parametrize(("scene", "flags"), [("hang_at_synchronize", ""), ("hang_in_loop", "--nonfinite")])
def test_a_hang_is_named_wherever_the_host_waits(accelerated, scene, flags):
    run = accelerated.late_scene(scene, flags=f"--timeout 4 {flags}", launches=False)
    assert (run.status, run.error["kind"], run.error["op"]) == (66, "hang", "scenes::endless")


def test_a_hang_between_operators_leaves_only_a_suspect(accelerated):
    hang = accelerated.late_scene("foreign_hang", flags="--timeout 4", launches=False).error
    assert (hang["kind"], hang["op"], suspects(hang)) == ("hang", None, ["aten::mul"])


@only_on_stand_in
@pytest.mark.parametrize(
    ("how", "op", "rank"),
    [("send", "c10d::send", None), ("blocking", "c10d::allreduce_", 1), ("async", "c10d::allreduce_", 1)],
)
def test_an_exchange_that_only_a_stream_waits_for_is_a_hang(accelerated, how, op, rank):
    command = (*torchrun(accelerated, 2), PROGRAMS / "late_scenes.py", "stuck_exchange", how)
    hang = accelerated.run(*command, flags="--timeout 4", launches=False).error
    assert (hang["kind"], hang["op"], hang["rank"]) == ("hang", op, rank)
    if how == "send":
        assert (lines_of(hang), hang["collective"]["cycle_start"]) == ([marked_line("device_sends")], 0)


def test_a_device_that_hangs_does_not_keep_the_program_from_ending(accelerated):
    run = accelerated.late_scene("hang_at_exit", flags="--nonfinite --wait-limit 1", launches=False)
    assert (run.status, run.errors) == (0, [])
    assert "had not finished its work" in json.dumps(run.report["unchecked"])


def test_a_copy_that_has_not_landed_is_judged_by_its_source(accelerated):
    run = accelerated.late_scene("copies_in_flight", flags="--nonfinite", launches=False)
    assert (run.out, run.error["op"], lines_of(run.error)) == (
        "-8.0\n",
        "aten::sqrt",
        [marked_line("nan_on_its_way")],
    )


def test_a_graph_gets_none_of_our_work_and_its_replays_are_inspected(accelerated):
    run = accelerated.late_scene("graph", flags="--nonfinite")
    assert (run.out, run.error["op"]) == ("3\n4.0\nnan\n", "graph replay")
    assert lines_of(run.error)[0] == marked_line("replay")
    assert [one["op"] for one in run.report["launches"]].count("graph replay") == 2
    assert "without the graph" in json.dumps(run.report["unchecked"])


def test_a_fault_in_a_graph_names_the_replay(accelerated):
    fault = accelerated.late_scene("fault_in_graph", launches=False).error
    assert (fault["op"], lines_of(fault)) == ("graph replay", [marked_line("faulty_replay")])


@only_on_stand_in
@pytest.mark.parametrize(("flags", "most_tasks"), [("--nonfinite", 3), ("--stats", 5)])
def test_glances_cost_few_tasks_and_no_memory(accelerated, flags, most_tasks):
    count = 2**29 if flags == "--nonfinite" else 2**25
    tasks, peak = accelerated.late_scene("cost", count, flags=flags, launches=False).out.split()
    assert float(tasks) <= most_tasks and int(peak) < 2 * 2 * count * 1.01


@only_on_stand_in
def test_a_glance_claims_no_count_and_says_what_it_did_not_read_again(accelerated):
    run = accelerated.late_scene("large", flags="--nonfinite", launches=False)
    assert (lines_of(run.error), run.error["elements"]) == ([marked_line("large")], None)
    nan = accelerated.late_scene("nan_on_device", flags="--nonfinite", launches=False)
    assert "when an operator last wrote it" in nan.err and "--sync" in nan.error["next"][-1]


def test_what_an_operator_writes_unseen_is_read_again(accelerated):
    run = accelerated.late_scene("written_unseen", flags="--nonfinite --exclude aten::fill_", launches=False)
    assert [one["source"] for one in run.errors] in ([], ["spread"])
    assert "uninspected" in json.dumps(run.report["findings"])


def test_an_infinity_beside_a_filled_in_nan_is_not_new(accelerated):
    run = accelerated.late_scene("hidden_infinity", flags="--nonfinite", launches=False)
    assert run.errors == []


@only_with_cuda
@pytest.mark.parametrize("flags", ["--nonfinite", "--stats"])
def test_inspection_costs_one_kernel_and_no_memory(accelerated, flags):
    count = 2**20 if accelerated.is_stand_in else 2**29
    tasks, peak = accelerated.late_scene("cost", count, flags=flags, launches=False).out.split()
    assert float(tasks) == 2 and int(peak) < 2 * 2 * count * 1.01


def test_a_large_tensor_is_scanned_in_bounded_memory(accelerated):
    flags = "--nonfinite" if accelerated.has_cuda else "--nonfinite --sync"
    run = accelerated.late_scene("large", flags=flags, launches=False)
    assert (lines_of(run.error), run.error["elements"]) == ([marked_line("large")], 1)
    assert run.error["first_index"] == (2 * (2**19 + 1) + 7) * 5 + 1
    assert float(run.out) < (1.05 if accelerated.has_cuda else 9)


@pytest.mark.parametrize("how", ["", "--reduce-on device"])
def test_the_device_reduces_every_type_and_layout_as_the_host_does(accelerated, how):
    def outputs(flags):
        run = accelerated.run(accelerated.python, PROGRAMS / "layouts.py", flags=f"--stats {flags}")
        assert (run.status, run.report["unchecked"]) == (0, []) and "copied to the host" not in run.err
        return [
            tensor
            for launch in run.report["launches"]
            if launch["op"] == "aten::copy_"
            and place_of(launch["origin"]["stack"][1]) == marked_line("laid_out")
            for tensor in launch["tensors"]
        ]

    theirs, ours = outputs("--reduce-on host"), outputs(how)
    assert len(ours) == len(theirs) > 50
    exact = ("dtype", "shape", "nan", "posinf", "neginf")
    for mine, host in zip(ours, theirs, strict=True):
        if not mine["counts_exact"]:
            assert not how and not accelerated.has_cuda
            shown = ("nan",) if host["nan"] else ("nan", "posinf", "neginf")
            assert [mine[key] for key in shown] == [min(host[key], 1) for key in shown]
            continue
        assert [mine[key] for key in exact] == [host[key] for key in exact]
        tolerance = 1e-6 if accelerated.has_cuda else 1e-4
        for key in ("min", "max", "mean", "l2"):
            scale = max(abs(float(host["min"])), abs(float(host["max"])))
            assert float(mine[key]) == pytest.approx(
                float(host[key]), rel=tolerance, abs=scale * tolerance
            ), mine
    if accelerated.has_cuda:
        assert len({(mine["hash"], host["hash"]) for mine, host in zip(ours, theirs, strict=True)}) == len(
            {host["hash"] for host in theirs}
        )


@pytest.mark.needs_gpu
@pytest.mark.parametrize("model", ["llama", "gpt2", "bert", "resnet", "lstm", "compiled", "nccl"])
def test_real_models_train_the_same_and_silently_and_a_planted_bug_is_found(accelerated, model):
    command = (accelerated.python, PROGRAMS / "gpu_models.py", model)
    plain = accelerated.execute(*command)
    if plain.returncode != 0 and "ModuleNotFoundError" in plain.stderr:
        pytest.skip(plain.stderr.splitlines()[-1])
    run = accelerated.run(*command, flags="--nonfinite --timeout 200", launches=False)
    assert run.out == plain.stdout != ""
    assert (run.error["step"], lines_of(run.error)[0]) == (4, marked_line("planted_in_model"))
    assert [one["message"] for one in run.report["findings"] if one["severity"] == "warning"] == []
    assert "slow" not in run.err
