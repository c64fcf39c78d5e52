"""`compare` on OpenCL, with programs/pipeline.py."""

import csv
import io
import shlex
import shutil

import numpy as np
import pytest
from comparing import compare, record, verdict
from harness import PYTHON, ROOT, TOOLS, Tool, clean_environment, marked_line, need

pytestmark = pytest.mark.foreign

PIPELINE = ROOT / "tests/programs/pipeline.py"


class Pipelines(Tool):
    """Records each variant once."""

    def pipeline(self, *changes, mode="--tensors", driver=None):
        key = (changes, mode, driver)
        if key not in self.recorded:
            env = {}
            if driver:
                prefix = TOOLS / "drivers" / driver
                need(prefix.is_dir(), f"conda-forge's {driver}")
                env = {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors", "LD_LIBRARY_PATH": f"{prefix}/lib"}
            self.recorded[key], _ = record(self, mode, PYTHON, PIPELINE, *changes, env=env)
        return self.recorded[key]


@pytest.fixture(scope="module")
def cl(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("compare")
    env = clean_environment()
    env["XDG_CACHE_HOME"] = str(scratch / "cache")
    made = Pipelines(request.config.getoption("--build").resolve(), scratch, env, "system")
    made.recorded = {}
    made.enter("warm")
    yield made
    made.kill_leftovers()


def refusal(cl, *arguments):
    result = cl("compare", *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


@pytest.mark.parametrize("mode", ["--stats", "--tensors"])
def test_two_drivers_agree_and_a_planted_bug_does_not(cl, mode):
    good = cl.pipeline(mode=mode)
    other = {"mode": mode, "driver": "intel-opencl-rt"}
    innocent = compare(cl, good, cl.pipeline(**other))
    assert (innocent["outcome"], innocent["matched"]) == ("agree", 14)
    assert innocent["counts"]["close"] > 0

    edge = compare(cl, good, cl.pipeline("edge", **other))
    assert verdict(edge) == ("blur", "computation", None, marked_line("the blur is enqueued"))
    assert (edge["first_divergence"]["launch"], edge["divergence_count"]) == (2, 1)
    gain = compare(cl, good, cl.pipeline("gain", **other))
    assert verdict(gain) == ("activate", "argument", None, marked_line("the activation is enqueued"))
    assert gain["first_divergence"]["launch"] == 7


def test_the_same_numbers_in_another_order_diverge(cl):
    report = compare(cl, cl.pipeline(mode="--stats"), cl.pipeline("transposed", mode="--stats"))
    assert verdict(report)[:2] == ("blur", "computation")
    assert "the same values in another order" in report["message"]


def test_garbage_beyond_the_work_is_no_divergence(cl):
    assert compare(cl, cl.pipeline(), cl.pipeline("garbage"))["first_divergence"] is None


def test_the_figures_are_those_of_numpy(cl):
    runs = cl.pipeline(), cl.pipeline("edge")
    arrays = []
    for run in runs:
        folder = cl.new_folder()
        assert cl("export", run, "-o", folder, "--launches", "2", "--sides", "outputs").returncode == 0
        (file,) = folder.rglob("*.npy")
        arrays.append(np.load(file).astype(np.float64))
    a, b = arrays
    error = np.abs(a - b)
    (row,) = [row for row in compare(cl, *runs)["first_divergence"]["tensors"] if row["role"] == "output"]
    worst = row["elements"].pop("worst")
    assert (worst["coordinates"], worst["a"]) == ([error.argmax()], a[error.argmax()])
    assert row["elements"].pop("first")["index"] == error.nonzero()[0][0]
    assert row["elements"] == pytest.approx(
        {
            "cosine": a @ b / np.linalg.norm(a) / np.linalg.norm(b),
            "max_absolute_error": error.max(),
            "max_relative_error": (error / np.abs(a)).max(),
            "max_ulps": (error / np.spacing(np.maximum(np.abs(a), np.abs(b)).astype(np.float32))).max(),
            "count": a.size,
            "differing": np.count_nonzero(error),
            "nonfinite_differing": 0,
            "share_beyond_0.001": (error > 0.001 * np.abs(a)).mean(),
            "share_beyond_0.005": (error > 0.005 * np.abs(a)).mean(),
        },
        rel=1e-6,
    )


def test_exact_finds_the_bit(cl):
    runs = cl.pipeline(), cl.pipeline("last-bit")
    assert compare(cl, *runs)["outcome"] == "agree"
    first = compare(cl, *runs, "--exact")["first_divergence"]
    assert (first["launch"], first["reason"], first["tensor"]) == (0, "input", "a")
    assert first["tensors"][0]["elements"]["first"]["index"] == 2 * 64 + 3
    assert compare(cl, cl.pipeline(mode="--stats"), runs[1], "--exact")["first_divergence"]["launch"] == 0
    assert compare(cl, cl.pipeline(mode="--stats"), runs[0], "--exact")["outcome"] == "identical"


def test_the_suggested_commands_record_just_those_tensors(cl):
    report = compare(cl, cl.pipeline(mode="--stats"), cl.pipeline("edge", mode="--stats"))
    *recordings, comparison = [shlex.split(command)[1:] for command in report["next"]]
    assert [cl(*words).returncode for words in recordings] == [0, 0]
    closer = compare(cl, *comparison[1:])
    assert (closer["matched"], verdict(closer)) == (1, verdict(report))
    assert closer["first_divergence"]["tensors"][-1]["elements"]["differing"] == 2 * 64


def test_text_and_csv(cl):
    runs = cl.pipeline(), cl.pipeline("edge")
    result = cl("compare", *runs, "--csv", "rows.csv")
    assert result.returncode == 66
    assert result.stdout.startswith("kautopsy: first divergence: launch 2 (blur) at ")
    assert "has the same inputs, but its blurred differs by" in result.stdout and "cosine" in result.stdout
    rows = list(csv.DictReader(io.StringIO((cl.cwd / "rows.csv").read_text("utf-8-sig"))))
    assert [row["verdict"] for row in rows] == 2 * ["identical"] + ["diverged"] + 11 * ["inherited"]
    assert (rows[2]["op_b"], rows[2]["tensor"], float(rows[2]["cosine"]) < 1) == ("blur", "blurred", True)
    assert "rows.csv" in refusal(cl, *runs, "--csv", "rows.csv")
    assert list(csv.DictReader(io.StringIO(cl("compare", *runs, "--csv", "-").stdout))) == rows
    pairs = compare(cl, *runs, "--launches")["pairs"]
    assert [pair["verdict"] for pair in pairs] == [row["verdict"] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        b"activate = squash\nnothing = nowhere\n",
        '\ufeff"A";"B";\r\n\r\n"activate";"squash";\r\n'.encode(),
        "# From the port\nactivate\tsquash".encode("utf-16"),
        b'{"activate": "squash"}',
        b"Renamed kernels\nRemarks,Name in B,Name in A\nported,squash,activate\n",
        b"A,B,Remarks\nblur,blur,same\nactivate,squash,\n",
    ],
)
def test_a_mapping_names_what_was_renamed(cl, text):
    (cl.cwd / "names").write_bytes(text)
    report = compare(cl, cl.pipeline(), cl.pipeline("renamed", "edge"), "--map", "names")
    assert (report["matched"], report["unmatched"], verdict(report)[0]) == (14, [], "blur")


def test_a_renamed_kernel_is_found_by_its_result(cl):
    report = compare(cl, cl.pipeline(), cl.pipeline("renamed"))
    assert (report["outcome"], report["matched"]) == ("identical", 14)


def test_what_one_run_lacks_is_no_all_clear(cl):
    runs = cl.pipeline(), cl.pipeline(mode="--stats --launches 0-5")
    report = compare(cl, *runs)
    assert (report["outcome"], report["matched"], report["unmatched_count"]) == ("undecided", 6, 8)
    assert "A ends with results that B does not have" in report["unchecked"][0]["reason"]
    assert cl("compare", *runs, "--fail-on-unchecked").returncode == 66


def test_a_damaged_tensor_is_named_and_its_statistics_stand_in(cl):
    damaged = shutil.copytree(cl.pipeline("edge"), cl.new_folder())
    for file in damaged.glob("*/tensors/*"):
        file.write_bytes(file.read_bytes()[:-3])
    report = compare(cl, cl.pipeline(), damaged)
    assert verdict(report)[0] == "blur"
    assert "is truncated or damaged, so only its statistics" in report["unchecked"][0]["reason"]


def test_bad_input_is_refused(cl):
    good = cl.pipeline()
    stranger, _ = record(cl, "--stats", cl.build / "bench/blas", "axpy", "1024", "3")
    assert "nothing in common" in refusal(cl, good, stranger)
    assert "record it with `kautopsy run --stats`" in refusal(cl, good, cl.pipeline(mode=""))
    assert "nowhere" in refusal(cl, good, "nowhere")
    assert "--tolerance" in refusal(cl, good, good, "--tolerance", "2")
    for text, cause in [
        ("a = b\nc = d = e\n", "names:2: expected two names"),
        ("a = b\na = c\n", "names:2: a is mapped to both b and c"),
        ("", "names maps no name"),
    ]:
        (cl.cwd / "names").write_text(text)
        assert cause in refusal(cl, good, good, "--map", "names")
