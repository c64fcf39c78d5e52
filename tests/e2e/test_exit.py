"""Inspections and checks that are pending when the program ends."""

import pytest
from harness import PYTHON, ROOT

pytestmark = [pytest.mark.foreign, pytest.mark.once]

PROGRAM = ROOT / "tests/programs/leaves_early.py"


def assert_finds_the_nan(run):
    assert (run.error["kind"], run.error["op"], run.report["unchecked"]) == ("nonfinite", "root", [])


@pytest.mark.parametrize("verb", ["run --nonfinite", "check"])
def test_they_get_their_time_before_any_exit_handler_runs(tool, verb):
    assert_finds_the_nan(tool.record(*verb.split(), "--", PYTHON, PROGRAM, "torn-down"))


@pytest.mark.parametrize("tool", ["rusticl"], indirect=True)
def test_a_driver_that_still_compiles_is_waited_for(tool):
    assert_finds_the_nan(tool.run(PYTHON, PROGRAM, flags="--nonfinite"))
