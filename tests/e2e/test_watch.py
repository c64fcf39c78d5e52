"""`kautopsy.watch()` in scripts and notebooks, and the plug-in for pytest."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from harness import PYTHON, ROOT, SEGV, eventually
from pytorch import OWN_PYTHON, PROGRAMS, both_releases, python_clients

pytestmark = [
    pytest.mark.foreign,
    pytest.mark.skipif(OWN_PYTHON is not None, reason="the device suite has no source of the package"),
]

SCENES = PROGRAMS / "watching.py"


def with_package(tool, *folders):
    """As a build from source has it, with the command in PATH."""
    return {
        "PYTHONPATH": ":".join(map(str, [ROOT / "python", *folders])),
        "PATH": f"{tool.command.parent}:{tool.env['PATH']}",
    }


def play(torch, *scenes):
    return torch.execute(torch.python, SCENES, *scenes, env=with_package(torch))


@both_releases
def test_blocks_work_in_a_process_that_was_not_started_under_kautopsy(torch):
    scenes = "marks bad_arguments default_device each_block_has_its_verdict nested nothing_outside"
    scenes += " threads raising discarding children"
    result = play(torch, *scenes.split())
    assert result.returncode == 0
    assert "kautopsy: error: nonfinite" in result.stderr
    eventually(lambda: not os.path.exists(result.stdout.strip()))


def test_a_block_sees_a_later_import_and_other_programs_and_can_be_compared(torch):
    assert play(torch, "import_inside", "program", "passes", "steps").returncode == 0
    assert json.loads(torch("compare", "a", "b", "--json").stdout)["outcome"] == "identical"
    assert "setting: torch.initial_seed()" in torch("compare", "a", "b").stdout


def test_a_recorded_process_has_the_verdicts_of_its_blocks_too(torch):
    scenes = ["import_inside", "each_block_has_its_verdict", "raising"]
    run = torch.run(torch.python, SCENES, *scenes, env=with_package(torch))
    assert run.status == 66
    assert [error["op"] for error in run.errors] == ["aten::sqrt"] * 7
    assert not (torch.cwd / "kautopsy-runs").exists()


def test_the_debugger_opens_in_the_users_frame_and_a_crash_has_a_verdict(torch):
    process = torch.start(torch.python, SCENES, "debugging", "crash", env=with_package(torch))
    out, err = process.communicate("p 'has torch', 'torch' in locals()\ncontinue\n", timeout=300)
    assert "broken()\n-> " in out and "('has torch', True)" in out, out + err
    assert process.returncode == 128 - SEGV
    assert "the program ended inside the watched block" in err and "SIGSEGV" in err


def test_a_block_waits_for_the_results_of_a_device(accelerated):
    assert play(accelerated, "on_device").returncode == 0


def test_opencl_is_seen_only_if_it_starts_in_a_block(tool):
    command = [PYTHON, ROOT / "tests/programs/watching_opencl.py"]
    assert "1 launch, 1 error" in tool.execute(*command, env=with_package(tool)).stderr
    late = tool.execute(*command, "late", env=with_package(tool)).stderr
    assert "unchecked: OpenCL is loaded" in late and "NOTHING WAS RECORDED" in late


def test_a_jupyter_kernel_runs_the_example(torch):
    notebook = shutil.copy(ROOT / "examples/watch.ipynb", torch.cwd)
    env = with_package(torch, python_clients()) | {
        name: str(torch.scratch) for name in ("JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    }
    client = """if 1:
        import nbclient, nbformat, sys
        notebook = nbformat.read(sys.argv[1], 4)
        print(nbformat.writes(nbclient.NotebookClient(notebook, startup_timeout=300).execute()))"""
    result = torch.execute(torch.python, "-c", client, notebook, env=env)
    assert result.returncode == 0
    outputs = {cell["id"]: cell.get("outputs") for cell in json.loads(result.stdout)["cells"]}
    broken, mended = ("".join(outputs[cell][-1]["data"]["text/html"]) for cell in ("broken", "mended"))
    assert "aten::div" in broken and "Cell In[1]:13" in broken and "unit_rows = batch /" in broken, broken
    assert "1 error" in broken and "<module>" not in broken and "IPython" not in broken
    assert outputs["raising"][-1]["text"] == ["aten::div in step 0\n"]
    assert "no fault found;" in mended


@pytest.mark.parametrize("flags", ["", "--kautopsy", "--kautopsy -n 2"])
def test_the_plugin_fails_the_tests_that_cause_errors(torch, flags):
    shutil.copy(PROGRAMS / "watched_suite.py", torch.cwd / "test_suite.py")
    command = ["-m", "pytest", "-p", "kautopsy.pytest_plugin", "--junitxml=junit.xml", *flags.split()]
    out = torch.execute(torch.python, *command, env=with_package(torch, python_clients())).stdout
    cases = ElementTree.parse(torch.cwd / "junit.xml").iter("testcase")
    failed = {case.get("name"): case[0] for case in cases if len(case)}
    if not flags:
        assert "7 passed" in out and not (torch.cwd / "kautopsy-runs").exists(), out
        return
    assert {name: outcome.tag for name, outcome in failed.items()} == {
        "test_broken[1]": "failure",
        "test_broken[2]": "failure",
        "test_teardown": "error",
    }, out
    assert all(
        "aten::log" in outcome.text and "test_suite.py:8" in outcome.text for outcome in failed.values()
    )
    assert "meta tensors" in out and "(in test_suite.py::test_unseen)" in out
    assert len(list(torch.cwd.glob("kautopsy-runs/2*"))) == 3


def test_the_plugin_fails_each_test_that_a_check_objects_to(tool):
    shutil.copy(ROOT / "tests/programs/watched_kernels.py", tool.cwd / "test_kernels.py")
    run = tool.check(
        PYTHON, "-m", "pytest", "-p", "kautopsy.pytest_plugin", "--kautopsy", env=with_package(tool)
    )
    assert re.findall(r"^FAILED \S+::(\S+)", run.out, re.MULTILINE) == ["test_fill[3]", "test_fill[4]"], (
        run.out
    )


def test_an_operators_exception_that_ends_a_block_is_its_verdict(torch):
    script = "import kautopsy, torch\nwith kautopsy.watch(): torch.ones(3).take(torch.tensor([3]))"
    result = torch.execute(torch.python, "-c", script, env=with_package(torch))
    assert result.returncode == 1 and result.stderr.count("failed on index 3 in 3 elements") == 1
