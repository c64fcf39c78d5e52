"""The HTML page, in a real browser."""

import os
import pty
import re
import shlex
import shutil
import signal

import numpy as np
import pytest
from dumps import entry, frame, write_msprobe
from harness import PYTHON, ROOT, eventually, marked_line, strict_json
from pytorch import PROGRAMS

pytestmark = pytest.mark.once

ENTER, ESCAPE, END = "\ue007", "\ue00c", "\ue010"
MARKUP = "<img src=x onerror=alert(1)>&amp;{{data}}"
SAMPLES = ROOT / "tests/samples"


def report(tool, *words):
    path = tool.cwd / "page.html"
    result = tool("report", *words, "-o", path, "--force")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return path


def selected(page):
    return page.text("#list tr[aria-current=true]")


def check_verdict(page, error):
    assert page.text("h1") == error["message"] == page.driver.title.removeprefix("kautopsy: ")
    assert page.text("#finding .marked") == "return x.sqrt() # </script><script>alert(1)</script><!--"
    assert page.find("#finding .marked").get_attribute("data-number") == str(marked_line("drawn_root")[1])
    assert page.texts("#finding .command code") == error["next"]
    assert all(map(page.is_in_first_screen, ["h1", ".marked", ".facts dd", ".command"]))
    (stack,) = [
        one for one in page.driver.find_elements("css selector", "#finding dt") if one.text == "called from"
    ]
    assert page.find("#finding .map").rect["y"] < stack.rect["y"]
    assert f"module {MARKUP}" in page.text("#finding .chips")
    assert page.evaluate("[document.images.length, document.scripts.length]") == [0, 3]
    assert page.evaluate("performance.getEntriesByType('resource')") == []
    assert "Permission is hereby granted" in page.evaluate("document.querySelector('footer').textContent")


def check_pictures(page):
    x = np.linspace(0.01, 0.1, 128).reshape(8, 16) * 4
    x[4:6] *= 2
    finite = np.delete(np.sqrt(np.tanh(x)), range(108, 112))
    [values], [magnitudes] = page.series("#finding")
    assert values == np.histogram(finite, len(values))[0].tolist()
    assert magnitudes == [0, *np.unique(np.floor(np.log2(finite)), return_counts=True)[1]]
    assert page.hover("#finding .map", 12.5 / 16, 6.5 / 8) == "[6, 12]: 1 NaN"
    assert page.hover("#finding .map", 11.5 / 16, 6.5 / 8) == "[6, 11]: none"


def check_plots(page, launches, error):
    def largest(launch):
        results = [one for one in launch["tensors"] if one["role"] != "input" and one["max"] is not None]
        return max((abs(one[key]) for one in results for key in ("min", "max")), default=0)

    [[peaks, *_]] = page.series("#magnitude-panel")
    drawn = {int(point["x"]): point["y"] for point in peaks}
    expected = {one["launch"]: largest(one) for one in launches if largest(one) > 0}
    assert {number: drawn[number] for number in expected} == pytest.approx(expected, rel=0.002)
    [[forward, *_]] = page.series("#step-panel")
    assert [point["x"] for point in forward] == [0, 1, 2]
    page.click("#finding button", "Show in the timeline")
    assert page.hover("#timeline", 0.52, 0.55).startswith(f"launch {error['launch']} · aten::sqrt step 2")


def check_finding_launches(page, launches, error):
    assert selected(page).endswith("at fault")
    page.press("j")
    assert selected(page).startswith(f"{error['launch'] + 1} ")
    page.press("/", "TANH step:1 forward", ENTER)
    (tanh,) = [one for one in launches if (one["op"], one["step"]) == ("aten::tanh", 1)]
    assert page.texts("#list tbody tr") == [selected(page)]
    eventually(lambda: page.text("#inspector h2") == f"launch {tanh['launch']} · aten::tanh")
    assert sum(page.series("#inspector")[0][0]) == 128
    page.press(ESCAPE, END)
    assert selected(page).startswith(f"{len(launches) - 1} ")

    assert page.texts("#tree .node:has(.dot.error) .mono") == ["all modules", MARKUP]
    page.click("#tree .mono", "head")
    inside = sum((one["origin"]["module"] or "").startswith("head") for one in launches)
    assert page.text("#matches span") == f"{inside} of {len(launches)} in head"


def check_themes_and_widths(page, path):
    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.press("t")
    assert brightness() < 50
    page.press("?")
    assert page.find("#help").is_displayed()
    page.open(path, "dark")
    assert brightness() < 50
    page.driver.set_window_size(520, 900)
    try:
        eventually(lambda: page.evaluate("innerWidth < 600 && document.body.scrollWidth <= innerWidth"), 10)
    finally:
        page.driver.set_window_size(1400, 1000)


@pytest.mark.foreign
def test_a_training_run_from_the_verdict_down(torch, page):
    run = torch.run(torch.python, PROGRAMS / "drawn.py", "nan", "</title>", flags="--nonfinite --tensors")
    path = report(torch, run.folder)
    shutil.rmtree(run.folder)
    page.open(path)
    check_verdict(page, run.error)
    check_pictures(page)
    check_plots(page, run.report["launches"], run.error)
    check_finding_launches(page, run.report["launches"], run.error)
    check_themes_and_widths(page, path)


def compared(tool, *words):
    return strict_json(tool("compare", *words, "--json").stdout)


@pytest.mark.foreign
def test_a_comparison_from_the_first_divergence_down(torch, page):
    good, bad = (
        torch.run(torch.python, PROGRAMS / "drawn.py", how, flags="--tensors").folder
        for how in ("right", "wrong")
    )
    first = compared(torch, good, bad)["first_divergence"]
    page.open(report(torch, good, bad))
    assert page.text("h1") == first["message"]
    assert page.text("#finding .marked") == 'y[4:6] *= 3 if "wrong" in sys.argv else 2'
    assert all(map(page.is_in_first_screen, ["h1", ".marked", ".facts dd"]))
    assert selected(page).endswith("diverged")
    assert page.texts("#tree .node:has(.dot.error) .mono") == ["all modules", "head", "0"]

    page.press("/", "tanh step:0 forward", ENTER)
    assert selected(page).endswith("inherited")
    x = np.linspace(0.01, 0.1, 128).reshape(8, 16)
    a, b = (np.tanh(x * np.where(np.isin(range(8), [4, 5]), scale, 1)[:, None]) for scale in (2, 3))
    [[[point], *_]] = page.series("#error-panel")
    assert point["y"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(b), rel=0.01)

    page.open(report(torch, good, good, "--exact"))
    assert page.text("#finding.good .badge") == "identical"


SCALES = """
import sys, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''kernel void ramp(global float* y) {
  const int i = get_global_id(0);
  y[i] = i == %s ? -1 : i;
}
kernel void extra(global int* z) { z[0] = 1; }''' % sys.argv[1]).build()
y, z = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(64, "f")) for _ in range(2))
program.ramp(queue, (64,), None, y)
if sys.argv[1] == "64":
    program.extra(queue, (1,), None, z)
queue.finish()
"""


@pytest.mark.foreign
def test_a_comparison_maps_the_elements_or_says_how_to_get_them(tool, page):
    good, bad = (tool.run(PYTHON, "-c", SCALES, at, flags="--tensors").folder for at in ("64", "40"))
    page.open(report(tool, good, bad))
    assert page.texts("#finding .source .badge") == ["B", "A"]
    assert "i == 40" in page.texts("#finding .source")[0]
    assert "worst, at [40] 40 in A, -1 in B" in page.text("#finding .figures")
    assert page.hover("#finding .map", 40.5 / 64, 0.5) == "[40]: 1 off by over 10%"
    a, b = page.series("#finding")[0]
    assert a == np.histogram(range(64), len(a), (-1, 63))[0].tolist() != b
    assert "only in A extra" in page.text("#about")
    for command in page.texts(".command code"):
        assert tool(*shlex.split(command)[1:]).returncode == 0
    assert [np.load(next(tool.cwd.glob(f"launch-0-{run}/*.y.after.npy")))[40] for run in "ab"] == [40, -1]

    bad = tool.run(PYTHON, "-c", SCALES, "40", flags="--stats").folder
    page.open(report(tool, good, bad))
    commands = page.evaluate("[...document.querySelectorAll('.command code')].map((e) => e.textContent)")
    assert commands == compared(tool, good, bad)["next"] != []


ROOTS = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''#line 70 "<b>roots</b>.cl"
kernel void roots(global const float* x, global float* y, global int* few) {
  const int i = get_global_id(0);
  y[i] = sqrt(x[i]);
  few[i] = 1;  // </pre><script>alert(1)</script>
}''').build()
x = np.ones(4096, np.float32)
x[[5, 3000]] = -1
arrays = x, x * 0, np.zeros(4095, np.int32)
buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=one) for one in arrays]
program.roots(queue, x.shape, None, *buffers)
queue.finish()
"""


@pytest.mark.foreign
def test_each_finding_of_a_kernel_has_its_lines_and_its_captured_elements(tool, page):
    run = tool.check(PYTHON, "-c", ROOTS, flags="--tool memcheck --nonfinite")
    page.open(report(tool, run.folder))
    assert sorted(error["kind"] for error in run.errors) == ["nonfinite", "out-of-bounds"]
    for error in run.errors:
        assert page.text("h1") == error["message"]
        assert "few global int* buffer 2, 16380 bytes" in page.texts("#finding .facts")[0]
        if error["kind"] == "nonfinite":
            assert page.hover("#finding .map", 56.5 / 128, 23.5 / 32) == "[3000]: 1 NaN"
        else:
            assert page.text("#finding .source figcaption") == "<b>roots</b>.cl:73 in roots"
            assert page.text("#finding .marked") == "few[i] = 1; // </pre><script>alert(1)</script>"
            assert page.texts("#finding .line")[0].startswith("kernel void roots(")
        page.press("n")


SLOPPY = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, '''kernel void sloppy(global float* y, global const float* fresh) {
  const int i = get_local_id(0);
  local float tile[8];
  tile[i] = y[i];
  %s
  y[i] = tile[7 - i];
  y[8 + i] = log(y[8 + i] - 2);
  y[16 + i] = fresh[i] * 2;
  if (i < 4) barrier(CLK_LOCAL_MEM_FENCE);
}''' % (20 * "\\n")).build()
y = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(24, "f"))
program.sloppy(queue, (8,), (8,), y, cl.Buffer(context, 0, 32)).wait()
"""


@pytest.mark.foreign
def test_every_location_of_every_tool_is_marked(tool, page):
    run = tool.check(PYTHON, "-c", SLOPPY, flags="--tool all")
    assert {error["kind"] for error in run.errors} == {
        "race",
        "nonfinite",
        "uninitialized",
        "barrier-divergence",
    }
    page.open(report(tool, run.folder))
    for error in run.errors:
        page.click(".finding-row span:last-child", error["message"])
        lines = {place["text"] for place in error["locations"]}
        assert set(page.texts("#finding .marked, #finding .related")) == lines
        assert len(lines) == 2 or error["kind"] != "race"


def test_only_a_whole_and_healthy_run_looks_healthy(tool, page):
    job = tool.new_folder()
    for rank in "01":
        env = {"RANK": rank, "WORLD_SIZE": "2", "MASTER_PORT": "1"}
        assert tool("run", "-o", job, "--", tool.scenarios, "gates", env=env).returncode == 0
    page.open(report(tool, job))
    assert (page.text("#finding.good .badge"), page.text("h1")) == (
        "no error",
        "10 launches in 2 processes, no fault found",
    )
    assert page.evaluate("launches.lanes.map((lane) => lane.title)") == [
        f"rank {rank} queue {queue}" for rank in "01" for queue in "01"
    ]
    page.open(report(tool, tool.run("true").folder))
    assert page.texts("#finding.good") == []
    assert "NOTHING WAS RECORDED" in page.text("#finding")
    assert page.text("#summary a") == "1 thing not checked"


@pytest.mark.foreign
def test_a_file_that_has_changed_is_not_quoted(tool, page):
    script = tool.cwd / "fails.py"
    script.write_text("import pyopencl as cl\ncl.Program(cl.create_some_context(False), 'no').build()\n")
    os.utime(script, (1, 1))
    run = tool.run(PYTHON, script)
    page.open(report(tool, run.folder)).press("n")
    assert "'no'" in page.text("#finding .marked")
    script.write_text("secret\nsecret\n")
    path = report(tool, run.folder)
    assert "secret" not in path.read_text()
    page.open(path).press("n")
    assert "has changed since the run" in page.text("#finding .source")


def test_dumps_have_pages_without_an_import(cli, page):
    def dump(name, last):
        data = {
            "Tensor.add.0.forward": entry([[1.0, 2.0]], [[2.0, 3.0]]),
            "Torch.log.0.forward": entry([[2.0, 3.0]], [[0.5, last]]),
        }
        stacks = {"Torch.log.0.forward": [frame(7, "y = x.log()  # <b>")]}
        return write_msprobe(cli.cwd / name / "step0/rank0", data, stacks).parents[1]

    good, bad = dump("good", 1.0), dump("bad", np.nan)
    for words, kind, state in [
        ([bad], "nonfinite", "at fault"),
        ([good, bad], "first divergence", "diverged"),
    ]:
        page.open(report(cli, *words))
        assert page.text("#finding .chips .badge") == kind
        assert page.text("#finding .marked") == "y = x.log() # <b>"
        assert re.fullmatch(f"1 .*Torch.log.0.forward.*{state}", selected(page))
        assert "some" in page.texts("#finding td.bad")


def test_old_and_damaged_runs_have_pages(tool, page):
    for sample in sorted(SAMPLES.glob("*-[0-9]")):
        copy = shutil.copytree(sample, tool.cwd / sample.name)
        shown = tool.show(copy)
        page.open(report(tool, copy))
        assert (
            page.text("h1") == next(one for one in shown["findings"] if one["severity"] == "error")["message"]
        )
        assert page.text("#matches") == str(shown["launch_count"])
        for part in [
            *copy.glob("*/tensors/*"),
            *copy.glob("*/journal/segment-*"),
            *copy.glob("*/inspections/segment-*"),
            *copy.glob("*/captures/*/blobs/*"),
        ]:
            part.write_bytes(part.read_bytes()[:40])
        page.open(report(tool, copy))
        assert "not checked" in page.text("#summary")


def test_no_file_is_lost_or_left_half_written(tool):
    sample = SAMPLES / "version-1"
    for name in ("kautopsy-report.html", "kautopsy-report-2.html"):
        assert tool("report", sample).stderr == f"kautopsy: the report is in {name}\n"
    assert tool("report", sample, "-o", "-").stdout == (tool.cwd / name).read_text()
    for words, cause in [
        ([sample, "-o", name], "--force replaces it"),
        ([sample, "-o", "folder/"], "names a folder"),
        (["missing"], "missing"),
        ([sample, "--exact"], "need two runs"),
        ([sample, sample], "no statistics"),
        ([tool.show(sample)["findings"][0]["capture"]], "is a capture"),
    ]:
        result = tool("report", *words)
        assert (result.returncode, cause in result.stderr) == (2, True)
    assert len(os.listdir(tool.cwd)) == 2


def test_a_long_job_shows_progress_and_an_interrupted_one_leaves_nothing(tool):
    run = tool.scenario("count", 10_000, launches=False)
    (process_folder,) = run.folder.glob("process-*")
    for copy in range(100):
        shutil.copytree(process_folder, f"{process_folder}{copy}", copy_function=os.link)
    for verb, output in (("report", "out/page.html"), ("export", "out/trace.json")):
        terminal, its_end = pty.openpty()
        process = tool.start(
            tool.command, verb, run.folder, "-o", output, stderr=its_end, env={"TERM": "xterm"}
        )
        os.close(its_end)
        assert re.search(rb"kautopsy: .*, \d+ s, \d+%", os.read(terminal, 4096))
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        os.close(terminal)
        assert os.listdir(tool.cwd / "out") == []
