"""PyPI's real torch-npu, on the stand-in for Ascend's runtime in programs/ascend."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, TOOLS, marked_line, need, place_of

RELEASE = "2.13.0"
PACKAGE = TOOLS / "torch-npu"
PROGRAMS = ROOT / "tests/programs/ascend"
LIBRARIES = [
    "ascendcl",
    "hccl",
    "acl_op_compiler",
    "ge_runner",
    "graph",
    "acl_tdt_channel",
    "opapi",
    "nnopbase",
]
# Besides those that it is linked to, torch-npu looks these up.
LOOKED_UP = [
    "aclrtGetSysParamOpt",
    "aclrtSetSysParamOpt",
    "aclrtCtxSetSysParamOpt",
    "aclrtSetDeviceSatMode",
    "aclSetCompileopt",
    "aclrtSetOpExecuteTimeOut",
    "aclrtDestroyStreamForce",
    "aclrtSetStreamAttribute",
    "aclmdlRIExecuteAsync",
    "aclmdlRIDestroy",
    "aclrtSetStreamOverflowSwitch",
]

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("torch", [RELEASE], indirect=True)]


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    """The functions that the stand-in does not have do nothing, and succeed."""
    need((PACKAGE / "installed").exists(), f"torch-npu {RELEASE}")
    folder = tmp_path_factory.mktemp("ascend")
    symbols = subprocess.check_output(["nm", "-Duj", *PACKAGE.glob("torch_npu/lib/*.so")], text=True)
    names = {*re.findall(r"^(?:acl|rt[A-Z]|Msprof)\w+", symbols, re.MULTILINE), *LOOKED_UP}
    idle = "".join(f'extern "C" [[gnu::weak]] int {name}() {{ return 0; }}\n' for name in names)
    (folder / "idle.cpp").write_text(idle)
    sources = [PROGRAMS / "runtime.cpp", folder / "idle.cpp"]
    subprocess.check_call(["c++", "-std=c++20", "-shared", "-fPIC", *sources, "-o", folder / "stand_in.so"])
    for name in LIBRARIES:
        (folder / f"lib{name}.so").symlink_to("stand_in.so")
    return folder


@pytest.fixture
def scene(torch, runtime):
    torch.env = {name: value for name, value in torch.env.items() if not name.startswith("ASCEND_")}
    torch.env |= {"PYTHONPATH": str(PACKAGE), "LD_LIBRARY_PATH": str(runtime), "HOME": str(torch.cwd)}
    torch.env |= {
        "STAND_IN_CHIP": "Ascend910B3",
        "PYTHONWARNINGS": "ignore",
    }
    return lambda name, **options: torch.run(torch.python, PROGRAMS / "scenes.py", name, **options)


def test_a_healthy_program_is_left_alone(scene):
    run = scene("healthy", flags="--nonfinite --reduce-on host")
    run.assert_clean()
    assert run.out.splitlines()[-1] == "[2.0, 4.0, 6.0, 8.0]"


@pytest.mark.parametrize("name", ["fault_at_copy", "fault_at_synchronize"])
def test_a_fault_has_the_line_the_kernel_and_the_dump(scene, name):
    run = scene(name)
    fault, logged = run.error, run.error["logged"]
    assert (logged["kernel"], logged["offset"]) == ("GatherV3_00ff_high_performance_1", 0xC8)
    accused = fault["culprit"] or fault["suspects"][0]
    assert (accused["op"], place_of(accused["locations"][0])) == (
        "aten::index_select",
        marked_line("npu_bad_row"),
    )
    assert all(Path(logged[key]).is_relative_to(run.folder) for key in ("file", "dump"))
    assert [tensor["shape"] for tensor in fault["tensors"]] == [[16], [16], [8]]
    assert "aten::index_select" in fault["message"] and fault["message"] in run.err


def test_sync_settles_it_and_the_text_does_without_a_log(scene):
    fault = scene("fault_at_copy", flags="--sync", env={"STAND_IN_HAS_NO_LOG": "1"}).error
    assert (fault["op"], fault["logged"]["file"]) == ("aten::index_select", None)
    assert "failed in kernel GatherV3_00ff_high_performance_1" in fault["message"] and fault["logged"]["dump"]


def test_a_nan(scene):
    error = scene("nan", flags="--nonfinite --reduce-on host").error
    assert (error["op"], place_of(error["locations"][0])) == ("aten::log", marked_line("npu_log"))


def test_a_graph_gets_none_of_our_work(scene):
    run = scene("graph", flags="--nonfinite --reduce-on host")
    assert (run.status, run.out.splitlines()[-1]) == (0, "3")


@pytest.mark.parametrize(("flags", "count"), [("--nonfinite --reduce-on host", 1), ("", 0)])
def test_a_chip_that_saturates_is_no_all_clear(scene, flags, count):
    run = scene("idle", flags=flags, env={"STAND_IN_CHIP": "Ascend910A"})
    assert (run.status, run.err.count("this Ascend chip saturates")) == (0, count)
