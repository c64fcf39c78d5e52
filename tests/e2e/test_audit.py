"""`run --audit`: wrong but finite numbers are found, and right ones are left alone."""

import json

import pytest
from harness import TOOLS, marked_line, need, place_of
from pytorch import NEWEST, OLDEST, PROGRAMS, only_on_stand_in

pytestmark = pytest.mark.foreign

# The kind, the check, the mark of the line, and a part of the message.
SILENT_ERRORS = {
    "positions_cast": ("precision-loss", "integers", "cast", "256 and 257 are one number in bfloat16"),
    "positions_counted": ("precision-loss", "integers", "range", "2048 and 2049 are one number in float16"),
    "positions_under_autocast": ("precision-loss", "integers", "autocast", "256 and 257"),
    "updates_round_away": ("precision-loss", "updates", "step", "no bit of 1.weight: "),
    "fused_updates_round_away": ("precision-loss", "updates", "step", "no bit of 1.weight: "),
    "learning_rate_too_small": ("precision-loss", "updates", "step", "round away in float32"),
    "average_stands_still": ("precision-loss", "updates", "average", "the average of 0.weight"),
    "gradients_underflow": ("precision-loss", "underflow", "underflow", "float16, which affects 0.weight"),
    "noise_of_its_own": ("recompute-mismatch", "recomputation", "noise", "aten::rand"),
    "counter_under_reentrant_checkpoint": ("recompute-mismatch", "recomputation", "counter", "aten::div"),
    "dropout_in_place_of_its_own": ("recompute-mismatch", "recomputation", "in_place", "aten::bernoulli_"),
    "division_by_a_small_norm": ("spike", "jump", "spike", "step 5: aten::div"),
    "wrong_backward": ("inaccurate", "backward", "backward", "with respect to x"),
    "wrong_backward_in_all_types": ("inaccurate", "backward", "backward", "with respect to x"),
    "variance_that_cancels": ("inaccurate", "result", "variance", "more than float32 explains"),
    "wrapper_passed_by": ("replica-drift", "replicas", "step", "step 2: the replicas of 0.weight"),
    "replicated_with_other_rates": ("replica-drift", "replicas", "step", "the replicas of 0.weight"),
    "one_rank_has_another_rate": ("replica-drift", "replicas", "step", "gradient was reduced"),
    "replicated_tensor_made_on_each_rank": ("replica-drift", "replicas", "step", "gain differed before"),
}
HEALTHY = """autocast_bfloat16 autocast_float16 convolutions_with_biases_before_norms convolutions_in_autocast
warm_up_from_zero frozen_with_adapter tied_weights_and_average unused_rows sparse_embeddings
dropout_under_checkpoints dropout_under_reentrant_checkpoints batch_statistics_under_checkpoints recurrent
to_convergence adversaries_with_gradient_penalty policy_that_starts_as_its_reference line_search
data_parallel_with_accumulation data_parallel_with_experts_and_sharded_optimizer local_sgd local_sgd_by_hand
scripted bfloat16_with_a_bias_before_a_norm recurrent_in_float16 evaluation_on_a_large_batch
mean_over_lengths_in_bfloat16 kahan_summation_in_bfloat16
""".split()  # noqa: SIM905
SHARDED = ["fully_sharded", "sharded_and_replicated"]
OF_LIBRARIES = ["llama", "gpt2", "mixture_of_experts"]
# What is planted in a kernel, and the operator that the program calls for it.
WRONG_KERNELS = {
    "index_select=tail": "embedding",
    "native_batch_norm=scale": "layer_norm",
    "gelu=half": "gelu",
    "addmm=element": "linear",
    "bmm=layout": "bmm",
    "_softmax=tail": "softmax",
    "tanh=half": "tanh",
    "cumsum=element": "cumsum",
    "argmax=element": "argmax",
    "var=scale": "var",
    "gelu_backward=scale": "gelu_backward",
    "embedding_dense_backward=tail": "embedding_backward",
}
TRAINCHECK = {
    "deepspeed_1801": "replica-drift",
    "pytorch_104336": "replica-drift",
    "x_jxmnop_ddp_out_of_sync": "replica-drift",
    "pytorch_96600": "replica-drift",
    "pytorch_84803": "inaccurate",
    "baichuan2_86": "inaccurate",
    "mmpretrain_702": None,
    "pytorch_115607": None,
    "pytorch_51800": None,
    "stackoverflow_60335387": None,
}


def audit(torch, script, *words, flags="", **options):
    return torch.run(
        torch.python, PROGRAMS / script, *words, flags=f"--audit {flags}", launches=False, **options
    )


def alarms(run):
    return [finding for finding in run.report["findings"] if finding["severity"] != "note"]


def alarms_by_scene(run):
    scenes = {int(line.split()[1]): line.split()[0] for line in run.out.splitlines()}
    found = {name: [] for name in scenes.values()}
    for finding in alarms(run):
        found[scenes[finding["process"]]].append(finding)
    return found


def results_in(output):
    """Each scene's rank, result and next random number."""
    return sorted((words[0], words[2]) for words in (line.split(maxsplit=2) for line in output.splitlines()))


def reasons(run):
    return {(entry["op"], entry["reason"]) for entry in run.report["unchecked"]}


def named_silent_errors(torch, *others):
    run = audit(torch, "silent_errors.py", "bug", *SILENT_ERRORS, *others)
    found = alarms_by_scene(run)
    assert (run.status, set(found)) == (66, {*SILENT_ERRORS, *others}), run.err
    for name, (kind, check, mark, words) in SILENT_ERRORS.items():
        (finding,) = found[name]
        assert (finding["kind"], finding["audit"]["check"]) == (kind, check), name
        assert finding["severity"] == ("warning" if kind in ("precision-loss", "spike") else "error")
        assert place_of(finding["locations"][0]) == marked_line(f"silent_{mark}"), name
        assert words in finding["message"]
        assert finding["audit"]["advice"] in run.err
    evidence = {name: found[name][0]["audit"] for name in SILENT_ERRORS}
    assert evidence["updates_round_away"]["sufficient_dtype"] == "float32"
    assert evidence["wrapper_passed_by"]["gradient_was_reduced"] is False
    assert [value["ranks"] for value in evidence["one_rank_has_another_rate"]["values"]] == [[0, 2], [1]]
    assert evidence["wrong_backward_in_all_types"]["relative_error"] == pytest.approx(0.1, rel=0.01)
    assert (
        "silent::softplus",
        "it was not compared with float64, since AssertionError: only float32",
    ) in reasons(run)
    return run


def test_each_silent_error_is_named_and_no_result_or_random_number_changes(torch):
    others = ["custom_operators_with_effects", "wrapper_thrown_away"]
    run = named_silent_errors(torch, *others)
    plain = torch.execute(torch.python, PROGRAMS / "silent_errors.py", "bug", *SILENT_ERRORS, *others)
    assert results_in(run.out) == results_in(plain.stdout)
    assert any("no optimizer was seen to update" in reason for _, reason in reasons(run))

    # A missing rank is not taken for agreement.
    (drift,) = alarms_by_scene(run)["wrapper_passed_by"]
    (run.folder / "process-{host}-{process}".format(**drift)).rename(torch.cwd / "gone")
    assert "compared on only 1 of its 2 ranks" in json.dumps(torch.show(run.folder)["unchecked"])


@pytest.mark.parametrize("torch", [OLDEST], indirect=True)
def test_the_oldest_release_names_them_too(torch):
    named_silent_errors(torch)


@pytest.mark.parametrize("torch", [NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)], indirect=True)
def test_their_fixes_are_silent(torch):
    fixed = audit(torch, "silent_errors.py", "fixed", *SILENT_ERRORS)
    assert (fixed.status, alarms(fixed)) == (0, [])
    assert all(fixed.report["audit"].values())


def assert_healthy(torch, steps, names):
    run = audit(torch, "healthy_trainings.py", steps, *names, timeout=900)
    assert (run.status, alarms_by_scene(run)) == (0, {name: [] for name in names}), run.err
    assert all(
        run.report["audit"][total] > 0 for total in ("references", "recomputations", "replicas", "steps")
    )
    return run


def test_healthy_trainings_have_no_error_and_no_warning(torch):
    run = assert_healthy(torch, 12, [*HEALTHY, SHARDED[0]])
    assert {op for op, _ in reasons(run)} <= {
        None,
        "aten::add_",
        "aten::sparse_mask",
        "aten::mkldnn_rnn_layer_backward",
    }
    assert sum("local SGD" in reason for _, reason in reasons(run)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("torch", [NEWEST, OLDEST], indirect=True)
def test_longer_healthy_trainings_are_silent_and_give_the_same_bits(torch):
    names = HEALTHY + (SHARDED + OF_LIBRARIES if NEWEST in str(torch.python) else [])
    plain = torch.execute(torch.python, PROGRAMS / "healthy_trainings.py", 160, *names, timeout=900)
    assert results_in(assert_healthy(torch, 160, names).out) == results_in(plain.stdout)


@only_on_stand_in
def test_a_wrong_kernel_is_named_in_each_of_twelve_operators(accelerated):
    run = audit(accelerated, "wrong_kernels.py", "none=none", *WRONG_KERNELS)
    named = [(finding["kind"], finding["locations"][0]["file"], finding["op"]) for finding in alarms(run)]
    assert named == [("inaccurate", way.split("=")[0], f"aten::{op}") for way, op in WRONG_KERNELS.items()]
    wrong_element = alarms(run)[3]
    assert (wrong_element["audit"]["affected"], wrong_element["audit"]["index"]) == (1, 22)
    assert wrong_element["audit"]["found"] - wrong_element["audit"]["expected"] == pytest.approx(1)
    replay = accelerated.replay(wrong_element["capture"], "--reference", "--device", "cpu", launches=False)
    assert "they agree within rounding" in replay.err
    assert "the outputs differ from the capture's" in replay.err


@only_on_stand_in
def test_a_copy_that_is_lost_once_is_found(accelerated):
    error = audit(accelerated, "traincheck_errors.py", "bug", "pytorch_84803", env={"DEVICE": "cpu"}).error
    assert (error["kind"], error["audit"]["check"], error["step"]) == ("inaccurate", "copy", 50)


@only_on_stand_in
def test_a_spike_is_found_on_a_device_that_answers_late(accelerated):
    script = "import accelerator, silent_errors; silent_errors.division_by_a_small_norm(True)"
    run = accelerated.run(
        accelerated.python, "-c", script, flags="--audit", env={"PYTHONPATH": str(PROGRAMS)}
    )
    (finding,) = alarms(run)
    assert (finding["kind"], finding["op"], finding["step"]) == ("spike", "aten::div", 5)


@pytest.mark.slow
@only_on_stand_in
def test_six_of_trainchecks_ten_errors_are_found(accelerated):
    on_cpu = {"env": {"DEVICE": "cpu"}}
    found = alarms_by_scene(audit(accelerated, "traincheck_errors.py", "bug", *TRAINCHECK, **on_cpu))
    assert {name: [finding["kind"] for finding in found[name]] for name in found} == {
        name: [kind] if kind else [] for name, kind in TRAINCHECK.items()
    }
    fixed = audit(accelerated, "traincheck_errors.py", "fixed", *TRAINCHECK, **on_cpu)
    assert (fixed.status, alarms(fixed)) == (0, [])


@pytest.mark.parametrize("every", [25, pytest.param(1, marks=pytest.mark.slow)])
def test_none_of_pytorchs_own_kernels_is_accused(torch, every):
    judges = TOOLS / "audit-judges"
    need(judges.is_dir(), "expecttest")
    (torch.cwd / "expecttest").symlink_to(judges / "expecttest")
    types = ["float32", "bfloat16", "float16"]
    run = audit(torch, "operator_sweep.py", every, *types, env={"PYTHONPATH": str(torch.cwd)}, timeout=900)
    assert run.out.endswith(" calls\n"), run.err
    assert run.report["audit"]["references"] > 10_000 / every
    assert [finding["message"] for finding in alarms(run) if finding["kind"] == "inaccurate"] == []


def test_what_is_not_audited_is_listed_and_selection_and_suppressions_apply(torch):
    (torch.cwd / "known").write_text("precision-loss kernel=aten::arange\n")
    flags = "--capture-limit 1K --exclude aten::to --suppressions known"
    run = audit(torch, "silent_errors.py", "bug", "positions_cast", "positions_counted", flags=flags)
    assert alarms(run) == []
    too_large = "it was not compared with float64, since its copies on the host do not fit in --capture-limit"
    assert ("aten::sum", too_large) in reasons(run)
    run = audit(torch, "silent_errors.py", "bug", "positions_counted", flags="--suppressions known")
    assert alarms(run) == []
    assert "1 suppressed" in run.err


@pytest.mark.parametrize("torch", [OLDEST], indirect=True)
def test_a_recomputation_that_stops_early_is_no_failure(torch):
    """This release imports its checkpoints late, and two parts wait for that."""
    run = torch.run(torch.python, PROGRAMS / "failures.py", "checkpointed", flags="--audit")
    assert run.report["audit"]["recomputations"] == 1
    assert [launch["op"] for launch in run.report["launches"] if launch["status"] == "failed"] == []


def test_another_runtime_is_not_passed_off_as_audited(tool):
    run = tool.scenario("every_argument", flags="--audit")
    assert any("--audit applies to PyTorch" in reason for _, reason in reasons(run))
