"""A NaN is judged by what becomes of it, and its finding says why it was made."""

import pytest
from harness import marked_line, place_of
from pytorch import PROGRAMS, both_releases, with_autograd

pytestmark = pytest.mark.foreign

DISCARDERS = {
    "by_where": "aten::where",
    "by_fill": "aten::masked_fill_",
    "by_assignment": "aten::fill_",
    "by_nan_to_num": "aten::nan_to_num",
    "by_nanmean": "aten::nanmean",
    "by_clamp": "aten::clamp",
    "by_min": "aten::min",
    "by_softmax": "aten::softmax",
    "missing_on_purpose": "aten::nansum",
    "by_a_later_derivative": "aten::threshold_backward",
    "in_a_checkpoint": "aten::clamp",
    "in_a_limit": "aten::reciprocal",
    "after_counting": "aten::index_put_",
}
HARMS = {
    "never_used": "unknown",
    "also_printed": "host",
    "also_listed": "host",
    "partly_discarded": "unknown",
    "ranked": "absorbed",
    "second_time": "host",
    "beside_a_discarded_one": "host",
    "downwards": "host",
    "in_the_loss": "loss",
    "in_a_gradient": "gradient",
    "masked_label": "loss",
    "infinite_data": "loss",
}


def group(torch, name, flags=""):
    return torch.run(torch.python, PROGRAMS / "fates.py", name, flags=f"--nonfinite {flags}", launches=False)


def by_line(findings):
    return [(place_of(one["locations"][0]), one) for one in findings]


def assert_fates(torch):
    run = group(torch, "discarded", "--max-findings 1")
    run.assert_clean()
    assert {one["severity"] for one in run.report["findings"]} == {"note"}
    notes = by_line(one for one in run.report["findings"] if one["fate"]["kind"] == "discarded")
    fills = {"aten::copy_": "aten::fill_"}
    assert [(line, fills.get(op := one["fate"]["task"]["op"], op)) for line, one in notes] == [
        (marked_line(name), op) for name, op in DISCARDERS.items()
    ]
    assert notes[0][1]["count"] == 3 and notes[0][1]["message"].endswith("discarded it")
    run = group(torch, "harmful")
    assert [(line, one["fate"]["kind"]) for line, one in by_line(run.errors)] == [
        (marked_line(name), fate) for name, fate in HARMS.items()
    ]
    return dict(zip(HARMS, run.errors, strict=True))


@both_releases
def test_a_discarded_value_is_a_note_and_any_other_an_error(torch):
    errors = assert_fates(torch)
    assert errors["second_time"]["tensors"][0]["min"] == -2.5
    assert errors["downwards"]["message"].endswith("it overflowed float16, which ends at 65504")


@pytest.mark.on_device
@with_autograd
def test_fates_are_followed_on_a_device(accelerated):
    assert_fates(accelerated)


def test_errors_whose_fate_is_open_count_towards_the_limit(torch):
    assert len(group(torch, "harmful", "--max-findings 1").errors) == 1


@both_releases
def test_the_first_line_has_the_cause(torch):
    run = group(torch, "causes")
    gradient, _, exploded, parameter, epsilon, small, zero = (one["message"] for one in run.errors)
    assert "a gradient has -Inf" in gradient and "made by aten::div in SqrtBackward0" in gradient
    loaded = run.errors[1]
    assert place_of(loaded["locations"][1]) == marked_line("mapped_checkpoint")
    assert [one["parameter"] for one in loaded["tensors"]] == [None, "0.weight", None]
    assert exploded.startswith("the input `query` has exploded to 1e+20") and "attn_mask held" not in run.err
    assert "for the parameter 1.weight" in parameter and "-Inf" not in exploded
    assert epsilon.endswith("0 / 0, since an eps of 1e-12 is zero in float16")
    assert "overflowed float16" in small and zero.endswith("a division by zero")


def test_a_nan_under_fsdp_is_one_error_on_its_own_rank(torch):
    run = torch.run(torch.python, PROGRAMS / "sharded.py", flags="--nonfinite", launches=False)
    assert (run.error["rank"], place_of(run.error["locations"][0])) == (1, marked_line("in_a_shard"))
    assert "warning" not in {one["severity"] for one in run.report["findings"]}


def test_a_compiled_region_is_run_again_uncompiled(torch):
    env = {"TORCHINDUCTOR_CACHE_DIR": str(torch.build / "tests/inductor")}
    plain = torch.execute(torch.python, PROGRAMS / "compiled.py", env=env)
    run = torch.run(torch.python, PROGRAMS / "compiled.py", flags="--nonfinite", env=env, launches=False)
    assert run.out == plain.stdout != ""
    forward, backward, compiled_only = run.errors
    assert [(place_of(one["locations"][0]), one["uncompiled"]["op"]) for one in (forward, backward)] == [
        (marked_line("in_compiled_block"), "aten::log"),
        (marked_line("in_compiled_backward"), "aten::div"),
    ]
    assert (forward["uncompiled"]["module"], backward["uncompiled"]["node"]) == ("1", "SqrtBackward0")
    assert "the logarithm of a negative number (-1)" in forward["message"]
    assert "the compiled code alone makes it" in compiled_only["message"]
