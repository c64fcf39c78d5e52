"""kautopsy gets in under every loader or names the one that keeps it out."""

import shutil

import pytest
from harness import PYTHON, ROOT, TOOLS, eventually, faulting, marked_line, need, place_of, with_instrumenter

pytestmark = [pytest.mark.once, pytest.mark.foreign]

LISTING = """
import ctypes, sys
count = ctypes.c_uint()
ctypes.CDLL(sys.argv[1]).clGetPlatformIDs(0, None, ctypes.byref(count))
print(count.value, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def nvidias():
    """The folder of a loader without layers."""
    folder = TOOLS / "nvidia-loader/nvidia/cuda_opencl/lib"
    need(folder.is_dir(), "NVIDIA's OpenCL loader")
    return folder


def test_a_loader_without_layers_gets_one_in_front(tool, nvidias):
    env = {"LD_LIBRARY_PATH": str(nvidias)}
    run = tool.check_scenario("overrun", env=env)
    assert (run.error["kind"], run.error["count"], run.report["unchecked"]) == ("out-of-bounds", 3, [])
    assert place_of(run.error["object"]["memory"]["allocated_at"]) == marked_line("allocate")
    assert "version information" not in run.err
    assert tool.replay(run.capture, "--check", env=env).error["kind"] == "out-of-bounds"

    beneath = tool.check_scenario("one_launch", env=env | faulting(tool, "picky", -1))
    assert "driver did not build" in beneath.report["unchecked"][0]["reason"]
    doctor = tool("doctor", env=env)
    assert (doctor.returncode, f"{nvidias}/libOpenCL.so.1 loads no layers" in doctor.stdout) == (0, True)


def test_the_loader_in_front_keeps_the_platforms_of_the_one_behind(tool, nvidias):
    # ocl-icd does not know this variable.
    env = {
        "LD_LIBRARY_PATH": str(nvidias),
        "OCL_ICD_VENDORS": str(tool.cwd),
        "OCL_ICD_FILENAMES": "libpocl.so.2",
    }
    for name in ("libOpenCL.so", "libOpenCL.so.1"):
        run = tool.run(PYTHON, "-c", LISTING, name, env=env)
        assert (run.out, len(run.report["processes"])) == ("1\n", 1)
    forgetful = ["sh", "-c", 'exec env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$@"', "sh"]
    assert tool.run(*forgetful, PYTHON, "-c", LISTING, "libOpenCL.so.1", env=env).out == "1\n"


def test_a_loader_that_keeps_kautopsy_out_is_named(tool, nvidias):
    loader = nvidias / "libOpenCL.so.1"

    # The command looks now and then, so the program must live for a while.
    def is_named():
        lingering = LISTING + "import time; time.sleep(1)"
        return f"chose the OpenCL loader {loader}" in tool.run(PYTHON, "-c", lingering, loader).err

    eventually(is_named)


def test_the_loader_in_pyopencls_wheel_takes_the_layer(tool):
    need((TOOLS / "pyopencl").is_dir(), "PyPI's pyopencl")
    source = tool.cwd / "over.cl"
    source.write_text("kernel void over(global int* a, int n) { a[n] = 1; }")
    runner = ROOT / "tests/programs/run_kernels.py"
    run = tool.check(PYTHON, runner, source, env={"PYTHONPATH": str(TOOLS / "pyopencl")})
    assert (run.error["kind"], run.error["op"]) == ("out-of-bounds", "over")


def test_nothing_is_loaded_from_the_current_folder(tool):
    for name in ("libstdc++.so.6", "libzstd.so.1", "libunwind.so.8", "libfmt.so.9"):
        (tool.cwd / name).write_text("no library")
    assert tool("doctor").returncode == 0


def test_doctor_tests_the_instrumenter_and_does_not_mind_its_absence(tool):
    command = with_instrumenter(tool, "exit 1")
    broken = tool.execute(command, "doctor")
    assert (broken.returncode, "PROBLEM: `check` does not work" in broken.stdout) == (66, True)

    instrumenter = command.parents[1] / "lib/kautopsy/kautopsy-instrument"
    (tool.cwd / "empty.c").write_text("int main(void) {}")
    for line in ("-shared -o libgone.so", f"-L. -Wl,--no-as-needed -lgone -o{instrumenter.name}"):
        assert tool.execute("cc", "empty.c", *line.split()).returncode == 0
    shutil.copy(tool.cwd / instrumenter.name, instrumenter)
    lacking = tool.execute(command, "doctor")
    assert (lacking.returncode, "the library libgone.so is missing" in lacking.stdout) == (66, True)

    instrumenter.unlink()
    absent = tool.execute(command, "doctor")
    assert (absent.returncode, "instrumenter is not installed" in absent.stdout) == (0, True)
    refused = tool.execute(command, "check", "--", tool.scenarios, "one_launch")
    assert (refused.returncode, "kautopsy[check]" in refused.stderr) == (2, True)
    assert not list(tool.cwd.glob("kautopsy-runs/*"))
    inspected = tool.execute(command, "run", "--nonfinite", "--", tool.scenarios, "one_launch")
    assert (inspected.returncode, "instrumenter is not installed" in inspected.stderr) == (0, True)


def test_doctor_builds_the_adapter_for_a_python_and_says_what_is_missing(torch):
    works = torch("doctor", "--python", torch.python)
    assert (works.returncode, "found the planted NaN" in works.stdout) == (0, True)
    fresh = {"XDG_CACHE_HOME": str(torch.scratch / "empty"), "CXX": "no-such-compiler"}
    for python, env, cause in (
        (torch.python, fresh, "there is no compiler `no-such-compiler`"),
        ("/usr/bin/python3", {}, "cannot import torch"),
    ):
        lacking = torch("doctor", "--python", python, env=env)
        assert (lacking.returncode, cause in lacking.stdout) == (66, True), lacking.stdout
    assert "no-such-python" in torch("doctor", "--python", "no-such-python").stderr
