"""The wheel, installed outside the checkout."""

import os
import shutil

import pytest
from harness import ROOT, TOOLS
from pytorch import PROGRAMS, python_clients

pytestmark = pytest.mark.foreign

READER = """
import kautopsy, sys
run = kautopsy.open_run(sys.argv[1])
(error,) = run.errors
assert (error.op, error.step, error.locations[0].line) == ("aten::sqrt", 7, 12), error
_, doubled, paused, *_ = run.launches
assert (doubled.range, doubled.tensors["result"].max, paused.tensors["result"].max) == ("outer", 6, None)
print(doubled.tensors["result"].numpy().tolist())
"""


def test_the_wheel_gives_the_command_and_the_package(torch, request):
    def succeed(*command, **options):
        result = torch.execute(*command, **options)
        assert result.returncode == 0, result.stdout
        return result.stdout

    # With the compilers, the flags and the layout of the main build, so that ccache has every file.
    settings = [f"-Cbuild-dir={ROOT}/build-wheel", "-Ccmake.define.KAUTOPSY_WERROR=ON"]
    if not request.config.getoption("--all"):
        # pip would fetch them into a folder with a new name.
        settings.append(f"-Ccmake.define.CUDA_HEADERS={TOOLS}/cuda/nvidia/cu13/include")
    cache = {"XDG_CACHE_HOME": str(TOOLS.parent), "CCACHE_BASEDIR": str(ROOT), "CCACHE_NOHASHDIR": "1"}
    cache |= {"CC": os.environ.get("CC", "cc"), "CXX": os.environ.get("CXX", "c++")}
    succeed(torch.python, "-m", "venv", "--system-site-packages", "venv")
    python, command = (torch.cwd / "venv/bin" / name for name in ("python", "kautopsy"))
    succeed(python, "-m", "pip", "wheel", "-q", "--no-deps", *settings, ROOT, env=cache, timeout=1500)
    (wheel,) = torch.cwd.glob("*.whl")
    succeed(python, "-m", "pip", "install", "-q", "--no-deps", wheel)
    assert list(torch.cwd.glob("venv/lib/*/site-packages/kautopsy/py.typed"))
    assert list(torch.cwd.glob("venv/lib/*/site-packages/kautopsy/native/lib/kautopsy/libkautopsy-cudart.so"))

    succeed(python, PROGRAMS / "marked.py")
    result = torch.execute(command, "run", "-o", "run", "--nonfinite", "--", python, PROGRAMS / "marked.py")
    assert result.returncode == 66
    assert succeed(python, "-c", READER, "run") == "[0.0, 2.0, 4.0, 6.0]\n"
    shutil.copy(PROGRAMS / "watched_suite.py", torch.cwd / "test_suite.py")
    tests = [python, "-m", "pytest", "--kautopsy", "-k", "healthy or broken", "test_suite.py"]
    assert "2 failed, 1 passed" in torch.execute(*tests, env={"PYTHONPATH": str(python_clients())}).stdout
    in_c_locale = ["env", "-u", "LC_ALL", "-u", "LC_CTYPE", "LANG=C", command]
    assert "LC_CTYPE" not in succeed(*in_c_locale, "run", "--", "printenv")
    assert "Recording works" in succeed(command, "doctor")
