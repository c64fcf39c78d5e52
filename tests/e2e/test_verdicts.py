"""Every runtime gives the verdicts of nonfinite_verdicts.txt, for each row that it can express."""

import re
import runpy

import pytest
from dumps import described, entry, npy, put, scalar, write_msprobe
from harness import PYTHON, ROOT

PROGRAM = ROOT / "tests/programs/verdict_rows.py"
ROWS = runpy.run_path(str(PROGRAM))


def row_of(launch):
    """An operator of PyTorch's has the row's name as its file, and any other launch in its own name."""
    found = re.search(
        r"row(\d+)", " ".join([launch["op"], *(one["file"] or "" for one in launch["locations"][:1])])
    )
    return found and int(found[1])


def assert_verdicts(run, runtime, exchanges=False):
    assert run.status in (0, 66) and run.report["unchecked"] == [], run.err
    rows = {(one["rank"], one["launch"]): row_of(one) for one in run.report["launches"]}
    verdicts = {row: [] for row in rows.values()}
    for finding in run.report["findings"]:
        # That note is about an input's way in, and no verdict on a result.
        if " was given " not in finding["message"]:
            verdicts[rows[finding["rank"], finding["launch"]]].append(
                f"{finding['severity']} {finding['source']}"
            )
        for later in finding["consequences"]:
            verdicts[rows[finding["rank"], later["launch"]]].append("listed")
    expected = ROWS["rows_for"](runtime, exchanges)
    assert expected
    assert {row.case: ", ".join(verdicts[row.number]) or "none" for row in expected} == {
        row.case: row.verdict for row in expected
    }


@pytest.mark.foreign
def test_pytorch_gives_the_verdicts_of_the_table(torch):
    assert_verdicts(torch.run(torch.python, PROGRAM, "torch", flags="--nonfinite"), "torch")


@pytest.mark.foreign
def test_opencl_gives_the_verdicts_of_the_table(tool):
    assert_verdicts(tool.run(PYTHON, PROGRAM, "opencl", flags="--nonfinite"), "opencl")


@pytest.mark.foreign
def test_the_c_api_gives_the_verdicts_of_the_table(api):
    assert_verdicts(api.run(PYTHON, PROGRAM, "api", flags="--nonfinite"), "api")
    assert_verdicts(api.run(PYTHON, PROGRAM, "api", "exchanges", flags="--nonfinite"), "api", True)


class Dump(ROWS["Described"]):
    """One rank, with its tensors' contents."""

    def __init__(self, folder):
        self.folder = folder
        self.entries = {}
        self.files = 0

    def saved(self, values):
        self.files += 1
        put(self.folder / f"dump_tensor_data/{self.files}.npy", npy(values))
        return described(values, data_name=f"{self.files}.npy")

    def submit(self, op, inputs, a, result, name, circumstances):
        arguments = [*map(self.saved, inputs), *([] if a is None else [scalar(float(a))])]
        made = entry(arguments, [self.saved(result)])
        if circumstances == "lacks-inputs":
            made = {"output": made["output"]}
        if circumstances == "signalled":
            made["is_nan"] = True
        kind = "Distributed" if circumstances == "exchange" else "Torch"
        self.entries[f"{kind}.{name}.{op}.{len(self.entries)}.forward"] = made
        return result


@pytest.mark.parametrize("exchanges", [False, True])
def test_a_dump_gives_the_verdicts_of_the_table(cli, exchanges):
    for row in ROWS["rows_for"]("dump", exchanges):
        dump = Dump(cli.cwd / f"dump/rank{row.number}")
        ROWS["run_row"](dump, row)
        write_msprobe(dump.folder, dump.entries)
    assert_verdicts(cli.imported("dump"), "dump", exchanges)
