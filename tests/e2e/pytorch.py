"""What the tests of PyTorch share: its releases, and a cache in which each one's adapter is built once."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest
from hardware import HAS_GPU
from harness import ROOT, TOOLS, Tool, clean_environment, need

NEWEST, OLDEST = "2.14.1", "2.5.1"
PROGRAMS = ROOT / "tests/programs/torch"
# The device suite tests the torch that the machine has.
OWN_PYTHON = os.environ.get("TEST_TORCH_PYTHON")
both_releases = pytest.mark.parametrize("torch", [NEWEST] if OWN_PYTHON else [NEWEST, OLDEST], indirect=True)
ASK_FOR_FLAGS = """if 1:
    import sys, torch
    for folder in (torch.__path__[0], sys.prefix, sys.base_prefix):
        print(f"-I{folder}/include", f"-L{folder}/lib", sep="\\n")
    print(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}")"""


def python_clients():
    """A folder with Jupyter and pytest for the newest release."""
    folder = TOOLS / "python-clients/site-packages"
    need(folder.is_dir(), "Jupyter and pytest for PyTorch's interpreter")
    return folder


def with_triton(tool, release="3.6.0"):
    """Lets the tool's interpreter import that release, and pytest. The device suite has its own."""
    if OWN_PYTHON:
        if tool.execute(tool.python, "-c", "import triton").returncode != 0:
            pytest.skip("this Python has no Triton")
        return tool
    torch_release = tool.python.parents[1].name
    folder = TOOLS / f"triton/{torch_release}-{release}/site-packages"
    need(folder.is_dir(), f"Triton {release}")
    tool.env["PYTHONPATH"] = f"{folder}:{python_clients()}" if torch_release == NEWEST else str(folder)
    return tool


class TorchTool(Tool):
    def scene(self, *words, **options):
        return self.run(self.python, PROGRAMS / "scenes.py", *words, **options)

    def late_scene(self, *words, **options):
        return self.run(self.python, PROGRAMS / "late_scenes.py", *words, **options)

    def stories(self, *words, **options):
        return self.run(self.python, PROGRAMS / "stories.py", *words, **options)

    def extension(self, name, *flags):
        source, library = PROGRAMS / f"{name}.cpp", self.build / f"tests/{name}.so"
        parts = [*PROGRAMS.glob("*.cpp"), *ROOT.glob("src/adapters/torch/cuda/scan*")]
        with open(f"{library}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists() or library.stat().st_mtime < max(part.stat().st_mtime for part in parts):
                flags += ("-std=c++20", "-shared", "-fPIC", "-w", "-o", library)
                flags += (*self.execute(self.python, "-c", ASK_FOR_FLAGS).stdout.splitlines(),)
                assert self.execute("c++", source, *flags, "-lc10", "-ltorch_cpu").returncode == 0
        return str(library)

    def late_cuda(self):
        """One library has all the functions, and two empty ones give it the other names that torch's have."""
        driver = self.extension("late_cuda", f"-I{ROOT}/src/adapters", "-Wl,-soname,libcuda.so.1")
        names = ["libtorch_cuda.so", "libcaffe2_nvrtc.so"]
        for name in names:
            self.execute("c++", "-shared", "-Wl,--no-as-needed", driver, f"-Wl,-soname,{name}", "-o", name)
        return ":".join([driver, *(str(self.cwd / name) for name in names)])

    def planted(self):
        """The variable that loads the broken extension."""
        return {"PLANTED": self.extension("planted")}


@pytest.fixture(scope="session")
def user_base(tmp_path_factory):
    """Where the interpreters of all releases find usercustomize.py."""
    base = tmp_path_factory.mktemp("user")
    for library in TOOLS.glob("torch/*/lib/python3.*"):
        packages = base / "lib" / library.name / "site-packages"
        packages.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROGRAMS / "usercustomize.py", packages)
    return base


@pytest.fixture
def torch(request, tmp_path, user_base):
    env = clean_environment()
    env |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "DEVICE": "cpu"}
    made = TorchTool(request.config.getoption("--build").resolve(), tmp_path, env, "system")
    if OWN_PYTHON is None:
        release = getattr(request, "param", NEWEST)
        made.python = TOOLS / "torch" / release / "bin/python"
        need(made.python.exists(), f"conda-forge's pytorch-cpu {release}")
        env |= {"XDG_CACHE_HOME": str(TOOLS / "torch/cache"), "PYTHONUSERBASE": str(user_base)}
    elif OWN_PYTHON:
        made.python = Path(OWN_PYTHON)
    else:
        pytest.skip("this Python has no torch")
    made.enter("warm")
    yield made
    made.kill_leftovers()


@pytest.fixture(params=["gpu"] if HAS_GPU else ["late"] if OWN_PYTHON else ["late", "late_cuda"])
def accelerated(request, torch):
    """PyTorch on a GPU, or else on the stand-ins of programs/torch/late_device.cpp and late_cuda.cpp."""
    torch.is_stand_in, torch.has_cuda = request.param != "gpu", request.param != "late"
    torch.env["DEVICE"] = "cuda" if torch.has_cuda else "late"
    if torch.is_stand_in:
        torch.env["LATE_DEVICE"] = torch.late_cuda() if torch.has_cuda else torch.extension("late_device")
    return torch


# The stand-in for CUDA is built from kautopsy's source, which the device suite does not have.
only_with_cuda = (
    pytest.mark.needs_gpu
    if OWN_PYTHON
    else pytest.mark.parametrize("accelerated", ["late_cuda"], indirect=True)
)
# A torch without CUDA has no backward pass for a device of that name.
with_autograd = pytest.mark.parametrize("accelerated", ["gpu" if HAS_GPU else "late"], indirect=True)
only_on_stand_in = (
    pytest.mark.skip(reason="it is about devices that are unlike a GPU")
    if HAS_GPU
    else pytest.mark.parametrize("accelerated", ["late"], indirect=True)
)
