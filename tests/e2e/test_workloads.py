"""Real libraries, from the folder ../shared/workloads where there is one."""

import subprocess

import pytest
from harness import PYTHON, ROOT, SEGV, TOOLS, need

WORKLOADS = ROOT.parent / "shared/workloads"
# An optional input is no missing dependency: without it there is nothing to collect.
__test__ = WORKLOADS.is_dir()
pytestmark = [pytest.mark.all_drivers, pytest.mark.foreign]

OPENCV = {"OPENCV_OPENCL_DEVICE": ":CPU:0", "OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES": "1"}
VIENNACL = "-DCL_TARGET_OPENCL_VERSION=120 -DVIENNACL_WITH_OPENCL"
MODES = ["--nonfinite", "--stats", "--tensors"]
COMPILERS = {".c": "cc -g -O1 -w", ".cpp": f"c++ -w {VIENNACL}"}


@pytest.fixture(scope="session")
def command_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")

    def command(name):
        source = WORKLOADS / name
        if name.startswith("tinygrad"):
            python = TOOLS / "venv/bin/python"
            need(python.exists(), "tinygrad")
            return [python, source]
        if source.suffix == ".py":
            return [PYTHON, source]
        program = folder / source.stem
        if not program.exists():
            compiler = COMPILERS[source.suffix].split()
            subprocess.run([*compiler, source, "-o", program, "-lclblast", "-lOpenCL", "-lm"], check=True)
        return [program]

    return command


@pytest.mark.parametrize(
    ("name", "arguments", "env"),
    [
        ("clblast_blas.c", "gemm 64 3", {}),
        ("clblast_blas.c", "axpy 1024 2000", {}),
        ("viennacl_cg.cpp", "32 1", {}),
        ("pyopencl_algos.py", "5000 1", {}),
        ("pyopencl_features.py", "", {}),
        ("opencv_dnn.py", "32 2", OPENCV),
        ("tinygrad_train.py", "10", {"DEV": "CL", "PARALLEL": "0"}),
    ],
)
@pytest.mark.slow
def test_a_library_passes_with_no_error_and_all_its_sources(tool, command_for, name, arguments, env):
    command = [*command_for(name), *arguments.split()]
    run = tool.run(*command, env=env)
    assert (run.errors, run.report["unchecked"]) == ([], [])
    if run.status == 0:
        assert run.out.splitlines()[-1].startswith("PASS")
    else:  # Intel's runtime gives OpenCV wrong numbers by itself.
        alone = tool.execute(*command, env=env)
        assert (tool.driver, run.status, run.out) == ("intel-opencl-rt", alone.returncode, alone.stdout)
    assert run.report["launch_count"] > 0
    assert all(unit["source"] for program in run.report["programs"] for unit in program["units"])
    assert all(one["type"] for launch in run.report["launches"] for one in launch["arguments"])
    if tool.caches == "cold":
        return
    # Elsewhere OpenCV tunes for minutes, or its softmax really overruns with wide sub-groups.
    if tool.driver == "system" or name in ("clblast_blas.c", "pyopencl_features.py"):
        checked = tool.check(*command, env=env)
        # pyopencl's scan reads global memory behind a barrier that fences only local memory.
        real = {("scan_lev1", "race", "psc_partial_scan_buffer")} if name == "pyopencl_algos.py" else set()
        assert {(one["op"], one["kind"], one["object"]["name"]) for one in checked.errors} == real
        assert (checked.status, checked.report["unchecked"]) == (66 if real else run.status, [])
        assert checked.report["checks"]["launches_checked"] == checked.report["launch_count"]
    for flags in MODES if tool.driver == "system" else ["--nonfinite --tensors"]:
        inspected = tool.run(*command, flags=flags, env=env)
        assert (inspected.status, inspected.errors, inspected.report["unchecked"]) == (run.status, [], [])
        tensors = [tensor for launch in inspected.report["launches"] for tensor in launch["tensors"]]
        assert all(one["hash"] for one in tensors if one["role"] != "workspace") == (flags != "--nonfinite")


@pytest.mark.slow
def test_planted_wild_is_blamed_on_launch_1_every_time(tool, command_for):
    if tool.execute(*command_for("planted.c"), "good").returncode != 0:
        # Intel's compiler crashes on this source by itself, which must blame no kernel.
        assert (tool.driver, tool.run(*command_for("planted.c"), "wild").error["op"]) == (
            "intel-opencl-rt",
            None,
        )
        return
    for _ in range(10):
        run = tool.run(*command_for("planted.c"), "wild")
        assert (run.status, run.error["op"], run.error["launch"]) == (SEGV, "wild", 1)


@pytest.mark.parametrize(("kernel", "value"), [("mknan", "NaN"), ("mkinf", "+Inf")])
def test_planted_values_are_blamed_on_launch_1(tool, command_for, kernel, value):
    run = tool.run(*command_for("planted.c"), kernel, flags="--nonfinite")
    if tool.driver == "intel-opencl-rt" and run.report["launch_count"] == 0:
        assert tool.execute(*command_for("planted.c"), kernel).returncode != 0
        return
    assert (run.status, run.error["op"], run.error["launch"], run.error["value"]) == (66, kernel, 1, value)


@pytest.mark.slow
def test_the_cases_about_values_score_right(tool):
    if tool.caches == "cold":
        kinds = "nonfinite,clean" if tool.driver == "system" else "nonfinite"
        score = [PYTHON, WORKLOADS.parent / "cases/score.py", "--kautopsy", tool.command, "--kinds", kinds]
        result = tool.execute(*score, "--verb", "run --nonfinite")
        assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_all_the_cases_score_right(tool):
    if tool.caches == "cold":
        result = tool.execute(
            PYTHON, WORKLOADS.parent / "cases/score.py", "--kautopsy", tool.command, timeout=900
        )
        assert result.returncode == 0, result.stdout
