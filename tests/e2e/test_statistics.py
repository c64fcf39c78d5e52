import json
import math
import re
from fractions import Fraction

import numpy as np
import pytest
from harness import PYTHON, ROOT

PROGRAM = ROOT / "tests/programs/element_types.py"


def statistics_of(values):
    finite = values[np.isfinite(values)].tolist()
    return {
        "dtype": values.dtype.name,
        "shape": list(values.shape),
        "min": min(finite),
        "max": max(finite),
        "mean": pytest.approx(float(sum(map(Fraction, finite)) / len(finite)), rel=1e-9),
        "l2": pytest.approx(math.hypot(*finite), rel=1e-9),
        "nan": np.isnan(values).sum(),
        "posinf": np.isposinf(values).sum(),
        "neginf": np.isneginf(values).sum(),
    }


def check_statistics(tool, place):
    run = tool.run(PYTHON, PROGRAM, tool.cwd, flags=f"--stats --reduce-on {place}")
    run.assert_clean()
    (launch,) = run.report["launches"]
    tensors = {tensor["name"]: tensor for tensor in launch["tensors"]}
    assert tensors.pop("unused")["role"] == "workspace"
    expected = {name: statistics_of(values) for name, values in np.load(tool.cwd / "expected.npz").items()}
    assert {name: {key: tensors[name][key] for key in want} for name, want in expected.items()} == expected
    assert [tensors[name]["role"] for name in ("int_in", "int_out", "triples")] == [
        "input",
        "output",
        "inout",
    ]
    assert tensors["triples"]["before"]["max"] == tensors["triples"]["max"] - 1
    assert tensors["triples"]["strides"] == [4, 1]
    assert tensors["float_in"]["hash"] == tensors["float_out"]["hash"] != tensors["int_in"]["hash"]


@pytest.mark.all_drivers
@pytest.mark.foreign
@pytest.mark.cache_matters
def test_statistics_equal_the_exact_ones_wherever_they_are_made(tool):
    check_statistics(tool, "auto" if tool.caches == "cold" else "device")


@pytest.mark.all_drivers
@pytest.mark.foreign
def test_no_statistics_are_stale_whatever_writes_between_launches(tool):
    place = "auto" if tool.caches == "cold" else "host"
    run = tool.run(PYTHON, ROOT / "tests/programs/random_traffic.py", flags=f"--stats --reduce-on {place}")
    run.assert_clean()
    tensors = [launch["tensors"] for launch in run.report["launches"]]
    sums = [[round(256 * part["mean"]) for part in (x, y["before"], y)] for x, y in tensors]
    assert sums == json.loads(run.out)


@pytest.mark.foreign
def test_what_cannot_have_changed_is_read_and_stored_once_and_nothing_ages(tool):
    flags = "--tensors --verbose --journal-limit 1M --launches 0-2"
    run = tool.run(tool.build / "bench/blas", "axpy", 1024, 12000, flags=flags)
    run.assert_clean()
    reads = re.findall(r"has tensors read: (\d+) before it, (\d+) after it", run.err)
    assert reads == [("1", "2"), ("0", "1"), ("0", "1")]
    assert [launch["launch"] for launch in run.report["launches"][:3]] == [0, 1, 2]
    assert run.report["launches"][3]["launch"] > 3
    assert run.report["processes"][0]["launches_kept"] == len(run.report["launches"])
    # Ones, twos, threes and fours.
    files = list(run.folder.glob("*/tensors/*"))
    assert (len(files), all(file.stat().st_size < 100 for file in files)) == (4, True)


def test_an_inspected_launchs_event_behaves_as_the_launchs_own(tool):
    run = tool.scenario("event_queries", flags="--stats")
    run.assert_clean()
    assert (
        run.out == tool.execute(tool.scenarios, "event_queries").stdout == "in the callback: a timed launch\n"
    )


@pytest.mark.all_drivers
def test_what_waits_for_an_inspected_launch_fails_with_it(tool):
    plain = tool.execute(tool.scenarios, "failed_gate")
    run = tool.scenario("failed_gate", flags="--stats")
    assert (run.out, run.errors) == (plain.stdout, [])
    assert {tensor["hash"] for tensor in run.report["launches"][0]["tensors"]} == {None}


@pytest.mark.foreign
def test_a_kernel_without_source_is_inspected_by_guess_and_listed_as_unchecked(tool):
    program = ROOT / "tests/programs/from_binary.py"
    assert tool.execute(PYTHON, program, "save").returncode == 0
    run = tool.run(PYTHON, program, "load", flags="--nonfinite")
    assert (run.error["op"], run.error["first_index"]) == ("root", 0)
    assert [entry["op"] for entry in run.report["unchecked"]] == ["root"]
