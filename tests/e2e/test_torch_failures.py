"""Exceptions of PyTorch's operators, through programs/torch/failures.py."""

import pytest
from harness import marked_line, place_of
from pytorch import PROGRAMS, both_releases

pytestmark = pytest.mark.foreign

# For each way to fail: the operator, and the cause in its message.
FAILURES = {
    "bad_label": ("aten::cross_entropy_loss", "on index 5 in 5 classes: IndexError"),
    "bad_column": ("aten::index", "on index -9 in dimension 1 of size 8: IndexError"),
    "unequal_shapes": ("aten::matmul", "failed: RuntimeError: mat1 and mat2 shapes"),
    "nan_probabilities": ("aten::multinomial", "on NaN in self: RuntimeError"),
    "wrapped": ("aten::embedding", "on index 101 in 100 rows: IndexError"),
    "from_thread": ("aten::embedding", "on index 102 in 100 rows"),
    "in_backward": ("aten::gather", "on index 7 in dimension 0 of size 2"),
    "in_formula": ("aten::index_select_backward", "index 3 is out of bounds"),
    "in_custom_operator": ("demo::refuse", "KeyError"),
    "in_loader": ("aten::embedding", "on index 100 in 100 rows"),
    "in_spawned_rank": ("aten::embedding", "on index 103 in 100 rows"),
    "in_pool": ("aten::embedding", "on index 103 in 100 rows"),
}


def fail(torch, *names, **options):
    return torch.run(torch.python, PROGRAMS / "failures.py", *names, **options)


def test_an_exception_that_ends_the_program_names_the_value_and_its_origin(torch):
    run = fail(torch, "shifted_tokens")
    (error,) = run.errors
    assert (run.status, error["kind"], error["op"]) == (1, "failed-operator", "aten::embedding")
    assert error["message"].endswith("on index 100 in 100 rows: IndexError: index out of range in self")
    assert [place_of(one) for one in error["locations"]] == [
        marked_line("look_up"),
        marked_line("shift_tokens"),
    ]
    bad = error["bad_value"]
    assert (bad["tensor"], bad["first_index"], bad["value"], bad["limit"]) == ("indices", 2, 100, 100)
    assert bad["writer"]["op"] == "aten::add" and "(aten::add)" in run.err
    assert "_kautopsy_torch" not in run.err
    assert [one["message"].partition(" failed ")[2] for one in torch.replay(error["capture"]).errors] == [
        error["message"].partition(" failed ")[2]
    ]


@both_releases
def test_an_exception_is_followed_to_its_operator(torch):
    run = fail(torch, *FAILURES, launches=False)
    assert [one["kind"] for one in run.errors] == ["failed-operator"] * len(FAILURES)
    for error, (op, cause) in zip(run.errors, FAILURES.values(), strict=True):
        assert error["op"] == op and cause in error["message"], error["message"]
    found = dict(zip(FAILURES, run.errors, strict=True))
    assert place_of(found["in_backward"]["locations"][0]) == marked_line("forward_of_failure")
    assert "--nonfinite" in found["nan_probabilities"]["next"][-1]
    assert {process["state"] for process in run.report["processes"]} == {"exited"}


@both_releases
def test_an_exception_that_is_caught_is_no_finding(torch):
    run = fail(torch, "caught", "handler_fails", "same_line_fails_otherwise", "loader_caught", "checkpointed")
    assert (run.status, run.out, run.report["findings"], run.report["unchecked"]) == (0, "caught\n", [], [])
    assert {launch["op"] for launch in run.report["launches"] if launch["status"] == "failed"} == {
        "aten::embedding"
    }
    assert {process["state"] for process in run.report["processes"]} == {"exited"}


def test_a_nan_behind_an_exception_is_its_cause(torch):
    nan, failure = fail(torch, "nan_probabilities", flags="--nonfinite").errors
    assert place_of(nan["locations"][0]) == marked_line("logits_of_nothing")
    assert (failure["kind"], failure["likely_cause"]) == ("failed-operator", nan["message"])
