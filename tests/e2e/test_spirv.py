"""Programs that come as SPIR-V are inspected like those that come as source."""

import os
import shutil

import pytest
from harness import PYTHON, ROOT, need
from test_nonfinite import EXPECTED, FIELDS

pytestmark = [
    pytest.mark.foreign,
    pytest.mark.once,
    pytest.mark.parametrize("tool", ["intel-opencl-rt"], indirect=True),
]

PROGRAMS = ROOT / "tests/programs"
# Runs a script of pyopencl's, whose program reaches the driver as SPIR-V.
THROUGH_SPIRV = """
import pathlib, runpy, subprocess, sys, pyopencl as cl
class Program(cl.Program):
    def __init__(self, context, source):
        clang = "clang-15 -x cl -cl-std=CL1.2 -fno-discard-value-names -target spir64"
        clang += " -Xclang -no-opaque-pointers"
        subprocess.run(f"{clang} -O0 -emit-llvm -c - -o k.bc".split(), input=source.encode(), check=True)
        subprocess.run(["llvm-spirv-15", "k.bc"], check=True)
        super().__init__(cl._cl._create_program_with_il(context, pathlib.Path("k.spv").read_bytes()))
cl.Program = Program
sys.argv.pop(0)
runpy.run_path(sys.argv[0])
"""


@pytest.fixture(autouse=True)
def translator():
    need(all(map(shutil.which, ["clang-15", "llvm-spirv-15", "spirv-as"])), "the tools for SPIR-V")


def run_sycl_style(tool, entry, **options):
    source = PROGRAMS / "sycl_style.spvasm"
    assert tool.execute("spirv-as", "--target-env", "spv1.2", source, "-o", "k.spv").returncode == 0
    return tool.run(
        PYTHON, PROGRAMS / "from_spirv.py", "k.spv", entry, flags="--nonfinite --stats", **options
    )


def test_each_nonfinite_value_is_judged_as_with_the_source(tool):
    run = tool.run(
        PYTHON, "-c", THROUGH_SPIRV, PROGRAMS / "nonfinite.py", flags="--nonfinite", launches=False
    )
    assert (run.status, run.out, run.report["unchecked"]) == (66, "done\n", [])
    found = {one["op"]: tuple(one[field] for field in FIELDS) for one in run.report["findings"]}
    # Nothing orders these two, so either or both may be named.
    found = {op: fields for op, fields in found.items() if op not in (None, "upper", "lower")}
    # SPIR-V does not name members.
    assert found == EXPECTED | {"items": ("error", "+Inf", "computed", "item.member1", 7, 1)}


@pytest.mark.parametrize("entry", ["core", "KHR"])
def test_a_kernel_in_sycls_style_has_roles_and_follows_its_specialization(tool, entry):
    run = run_sycl_style(tool, entry)
    assert (run.error["launch"], run.error["value"], run.error["first_index"]) == (0, "NaN", 5)
    assert [(one["severity"], one["source"]) for one in run.report["findings"] if one["launch"] == 1] == [
        ("note", "constant")
    ]
    tensors = run.report["launches"][0]["tensors"]
    assert {(one["role"], one["dtype"], one["max"]) for one in tensors} == {
        ("output", "float32", 2),
        ("input", "float32", 4),
    }
    assert run.report["unchecked"] == []


def test_a_translator_that_fails_is_named(tool):
    broken = tool.cwd / "llvm-spirv-19"
    broken.write_text("#!/bin/sh\necho out of order >&2; exit 1")
    broken.chmod(0o755)
    run = run_sycl_style(tool, "core", env={"PATH": f"{tool.cwd}:{os.environ['PATH']}"})
    assert f"{broken} failed: out of order" in run.report["unchecked"][0]["reason"]
