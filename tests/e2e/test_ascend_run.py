"""`run` collects the log and the dump of Ascend's runtime. test_torch_npu.py has the real torch-npu."""

import shutil
from pathlib import Path

import pytest
from ascend_text import exception_dump, plog
from harness import PYTHON, ROOT, errors, marked_line, place_of
from pytorch import PROGRAMS, only_on_stand_in

FAILING = ROOT / "tests/programs/ascend/failing.py"


def at_home(tool, kernel="GatherV3_00ff_1"):
    tool.env = {name: value for name, value in tool.env.items() if not name.startswith(("ASCEND_", "NPU_"))}
    tool.env |= {"HOME": str(tool.cwd), "LOG": plog("PID", time="TIME", kernel=kernel)}
    tool.env["DUMP"] = exception_dump().hex()
    return tool


@pytest.mark.parametrize(
    "folders",
    [{}, {"ASCEND_WORK_PATH": "work"}, {"ASCEND_PROCESS_LOG_PATH": "logs", "ASCEND_DUMP_PATH": "dumps"}],
)
def test_the_log_and_the_dump_are_collected(cli, folders):
    run = at_home(cli).run(PYTHON, FAILING, env=folders)
    assert (run.status, run.out, run.error["op"]) == (66, "aic_err_brief_dump\n", "GatherV3_00ff_1")
    assert "min 1, max 99" in run.err
    moved = shutil.move(run.folder, cli.scratch / "moved")
    shutil.rmtree(cli.cwd)
    cli.cwd.mkdir()
    (fault,) = errors(cli.show(moved))
    assert Path(fault["logged"]["dump"]).read_bytes() == exception_dump()
    (again,) = cli.imported(next(moved.glob("ascend-*"))).errors
    assert (again["op"], len(again["tensors"])) == ("GatherV3_00ff_1", 4)


def test_a_child_in_another_folder(cli):
    script = f"mkdir below && cd below && {PYTHON} {FAILING} ../wait.py; true"
    (cli.cwd / "wait.py").write_text("import time; time.sleep(2)")
    assert at_home(cli).run("sh", "-c", script).error["logged"]["dump"] is not None


def test_the_users_choices_stand(cli):
    at_home(cli)
    assert (
        cli.run(PYTHON, FAILING, env={"ASCEND_DUMP_SCENE": "aic_err_norm_dump"}).out == "aic_err_norm_dump\n"
    )
    run = cli.run(PYTHON, FAILING, flags="--fault-dumps off")
    assert (run.out, run.error["logged"]["dump"]) == ("None\n", None)
    large = cli.run(PYTHON, FAILING, flags="--capture-limit 100").error
    assert Path(large["logged"]["dump"]).is_relative_to(cli.cwd / "extra-info") and len(large["tensors"]) == 4


def test_the_files_of_other_programs_accuse_nobody(cli):
    at_home(cli).execute(PYTHON, FAILING, env={"ASCEND_DUMP_SCENE": "aic_err_brief_dump"})
    # They are written a moment before the run begins.
    script = f"find . -type f -exec touch {{}} + && exec '{cli.command}' run -o after -- false"
    just_after = cli.execute("sh", "-c", script).stderr
    assert "NOTHING WAS RECORDED" in just_after and "Ascend" not in just_after
    run = cli.run("sh", "-c", f"{PYTHON} {FAILING}; false", env={"LOGGED_PID": "999999999"})
    assert (run.status, run.errors) == (1, [])
    assert "dumped a failed task meanwhile" in run.err and "plog-999999999_1.log" in run.err


@only_on_stand_in
@pytest.mark.parametrize(("kernel", "likely"), [("GatherV3_00ff_1", 1), ("IndexPutV2_00ff_1", 0)])
def test_the_kernels_name_ranks_the_suspects_and_blames_nobody(accelerated, kernel, likely):
    command = [accelerated.python, FAILING, PROGRAMS / "late_scenes.py", "device_runs_on"]
    fault = at_home(accelerated, kernel).run(*command).error
    first = fault["suspects"][0]
    assert (fault["culprit"], fault["logged"]["likely_suspects"], len(fault["tensors"])) == (None, likely, 4)
    assert f"failed in kernel {kernel}" in fault["message"] and fault["suspect_count"] > 10
    assert (place_of(first["locations"][0]) == marked_line("bad_index")) == bool(likely)
    assert ("name fits step 0: aten::index_select" in fault["message"]) == bool(likely)
