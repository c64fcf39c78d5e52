"""Every test drives the real command on a real driver.

With --all, each runs with cold caches and then with warm ones, and on every driver that it is marked for.
Without it, only those do for which a cache or a driver matters, and the slow ones are left out.
"""

from pathlib import Path

import pytest
from browser import chromium, page  # noqa: F401
from c_api import api  # noqa: F401
from cuda_driver import cuda  # noqa: F401
from dumps import cli  # noqa: F401
from harness import ROOT, TOOLS, Tool, clean_environment, need
from pytorch import accelerated, torch, user_base  # noqa: F401

pytest_plugins = ["hardware"]

EXTRA_DRIVERS = ["pocl", "intel-opencl-rt"]


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build")
    parser.addoption("--all", action="store_true", help="also the slow tests, warm caches and extra drivers")
    parser.addoption("--refresh", action="store_true", help="write tests/expected again")


def pytest_generate_tests(metafunc):
    chosen = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    has_chosen = any("tool" in ([names] if isinstance(names, str) else names) for names in chosen)
    if "tool" in metafunc.fixturenames and not has_chosen:
        marked = metafunc.definition.get_closest_marker
        everywhere = marked("driver_matters") or (
            marked("all_drivers") and metafunc.config.getoption("--all")
        )
        metafunc.parametrize("tool", ["system", *(EXTRA_DRIVERS if everywhere else [])], indirect=True)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def tests_caches(item):
    return item.config.getoption("--all") or item.get_closest_marker("cache_matters")


@pytest.fixture
def tool(request, tmp_path, tmp_path_factory):
    env = clean_environment()
    env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    if not tests_caches(request.node):
        # Most of a small test's time goes into compiling the kernels that the one before has compiled too.
        env["POCL_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "pocl")
    # For sanitized builds: the programs' own crashes are kautopsy's to report, and drivers leak and race.
    quiet = ":".join(f"handle_{name}=0" for name in ("segv", "sigbus", "sigfpe", "sigill", "abort"))
    env["ASAN_OPTIONS"] = f"{quiet}:detect_leaks=0:use_sigaltstack=0:alloc_dealloc_mismatch=0"
    env["TSAN_OPTIONS"] = (
        f"{quiet}:halt_on_error=1:exitcode=99:ignore_noninstrumented_modules=1:report_signal_unsafe=0"
    )
    if request.param != "system":
        prefix = TOOLS / "drivers" / request.param
        need(prefix.is_dir(), f"the driver {request.param}")
        env |= {"OCL_ICD_VENDORS": f"{prefix}/etc/OpenCL/vendors", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    if request.param == "rusticl":
        env["RUSTICL_ENABLE"] = "llvmpipe"
    made = Tool(request.config.getoption("--build").resolve(), tmp_path, env, request.param)
    yield made
    made.kill_leftovers()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    tool = pyfuncitem.funcargs.get("tool")
    if tool is None:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    twice = tests_caches(pyfuncitem) and not pyfuncitem.get_closest_marker("once")
    for caches in ("cold", "warm") if twice else ("cold",):
        print(f"--- with {caches} caches")
        tool.enter(caches)
        pyfuncitem.obj(**arguments)
    return True
