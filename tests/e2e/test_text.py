"""What only the text does for its reader: joined findings, places in the host, short paths and colours."""

import contextlib
import os
import pty
import re

import pytest
from dumps import INF, NAN, entry, write_msprobe
from harness import PYTHON, ROOT

KERNEL = [
    "typedef REAL real;",
    "kernel void scale(global float* out, real by) {",
    "  int i = get_global_id(0);",
    "  out[i] *= by;",
    "}",
]
START = """import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
def zeros(size):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(size, np.uint8))
"""
LAUNCH = """program = cl.Program(context, source).build("-DREAL=float")
program.scale(queue, (9,), None, zeros(32), np.float32(2.5)).wait()
"""
C_START = """#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
static cl_device_id device;
static cl_context open_context(void) {
  cl_platform_id platform;
  clGetPlatformIDs(1, &platform, 0);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  return clCreateContext(0, 1, &device, 0, 0, 0);
}
#define WASTE clReleaseMemObject(clCreateBuffer(context, CL_MEM_READ_WRITE, 64, 0, 0));
"""


def write(tool, name, text):
    path = tool.cwd / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def build(tool, *arguments):
    assert tool.execute("cc", *arguments, "-lOpenCL").returncode == 0


def test_the_same_bug_on_many_ranks_is_one_finding_in_the_text(cli):
    for rank in range(320):
        op = "sqrt" if rank == 7 else "log"
        write_msprobe(cli.cwd / f"dump/step0/rank{rank}", {f"Torch.{op}.0.forward": entry([[1]], [[NAN]])})
    run = cli.imported("dump", launches=False)
    assert len(run.errors) == 320
    text = cli("show", run.folder).stdout
    assert text.count("kautopsy: error:") == 2 and "rank 7: Torch.sqrt" in text
    assert "  ranks     0-6, 8-319: 319 processes have this, and the details are those of rank 0\n" in text


def test_joined_ranks_tell_their_earliest_step(torch):
    script = """import os, torch
weight = torch.nn.Parameter(torch.ones(1))
optimizer = torch.optim.SGD([weight], 0)
for step in range(4):
    torch.full((2,), -1.0 if step >= [3, 1][int(os.environ["RANK"])] else 1.0).sqrt()
    optimizer.step()
"""
    write(torch, "main.py", script)
    both = f"for rank in 0 1; do RANK=$rank WORLD_SIZE=2 {torch.python} main.py; done"
    run = torch.run("sh", "-c", both, flags="--nonfinite", launches=False)
    assert "  earliest  step 1, on rank 1\n" in run.err


def test_ranks_whose_nans_have_different_causes_stay_apart(cli):
    def dump(step, rank, *inputs):
        entries = {f"Torch.{op}.0.forward": entry([[one]], [[made]]) for op, one, made in inputs}
        write_msprobe(cli.cwd / f"dump/step{step}/rank{rank}", entries)

    dump(0, 0, ("sin", 1, NAN))
    dump(0, 1, ("log", 0, -INF), ("sin", -INF, NAN))
    assert cli("show", "dump").stdout.count("kautopsy: error:") == 2


def test_ranks_that_crash_in_different_places_stay_apart(tool):
    for rank, scenario in enumerate([["guard_page"], ["deep", 3, 2], ["guard_page"]]):
        job = {"RANK": str(rank), "WORLD_SIZE": "3", "MASTER_PORT": "1"}
        tool("run", "-o", "job", "--", tool.scenarios, *scenario, env=job)
    text = tool("show", "job").stdout
    assert text.count("kautopsy: error:") == 2 and "  ranks     0, 2: 2 processes" in text


@pytest.mark.foreign
def test_unused_buffers_and_equal_failed_calls_are_tallied(tool):
    wrong_size = "clSetKernelArg(kernel, 1, 1, source);"
    main = f"""int main(void) {{
      cl_context context = open_context();
      const char* source = "kernel void k(global int* a, int count) {{}}";
      cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
      clBuildProgram(program, 1, &device, "", 0, 0);
      cl_kernel kernel = clCreateKernel(program, "k", 0);
      {wrong_size * 16}
      clSetKernelArg(kernel, 0, 1, source);
      {"WASTE " * 20}
      {"WASTE " * 10}
    }}"""
    build(tool, "-g", write(tool, "main.c", C_START + main))
    run = tool.check("./a.out")
    kinds = [finding["kind"] for finding in run.report["findings"]]
    assert (kinds.count("unused-memory"), len(kinds)) == (30, 47)
    assert run.err.count("kautopsy: warning:") == 1 and "30 allocations were never used" in run.err
    assert re.search(r"20 allocations at main.c:19, of 64 bytes\n +10 allocations at main.c:20", run.err)
    notes = re.findall(r"note: clSetKernelArg on k for parameter (\w+) failed .* at (.*)", run.err)
    assert notes == [("count", "main.c:17, 16 times"), ("a", "main.c:18")]


@pytest.mark.foreign
def test_a_library_between_a_stripped_program_and_the_driver_is_named(tool):
    library = write(
        tool, "filter.c", C_START + "void filter(void) { cl_context context = open_context(); WASTE }"
    )
    build(tool, "-shared", "-fPIC", "-s", library, "-o", "libfilter.so")
    main = write(tool, "main.c", "void filter(void); int main(void) { filter(); }")
    build(tool, "-s", main, "-L.", "-lfilter", "-Wl,-rpath,$ORIGIN")
    text = tool.check("./a.out").err
    assert re.search(r"  allocated a.out\+0x\w+, through libfilter.so\n", text)
    assert re.search(r"allocated from\n    libfilter.so\+0x\w+ in filter\n", text)


@pytest.mark.foreign
def test_a_kernel_in_a_string_is_found_in_the_hosts_source(tool):
    quoted = "".join(f'    "{line}\\n"\n' for line in KERNEL)
    write(tool, "kernels.py", f"# Far from the launch.\nsource = (\n{quoted})\n")
    # The same statement, in a comment that is no part of any kernel.
    script = write(tool, "main.py", f"{START}from kernels import source\n# out[i] *= by;\n{LAUNCH}")
    run = tool.check(PYTHON, script)
    assert "  at        <source>:4 in scale (the same text is at kernels.py:6)\n" in run.err
    assert run.error["locations"][0]["file"] == "<source>"
    assert re.search(r"\n    by +real +2.5\n", run.err)
    (tool.cwd / "kernels.py").unlink()
    assert "  at        <source>:4 in scale\n" in tool("show", run.folder).stdout


@pytest.mark.foreign
def test_a_kernel_in_a_format_is_found_there_and_not_in_an_old_copy(tool):
    source = "\n".join(KERNEL)
    write(tool, "old.py", f'source = """{source.replace("*= by", "= 7")}"""')
    form = source.replace("{", "{{").replace("}", "}}").replace("*= by", "= {3 + 4}")
    run = tool.check(PYTHON, write(tool, "main.py", f'{START}source = f"""{form}"""\n{LAUNCH}'))
    assert "  at        <source>:4 in scale (main.py:9)\n" in run.err


@pytest.mark.foreign
def test_paths_of_python_packages_are_short_in_the_text_and_whole_in_the_json(tool):
    source = "\n".join(KERNEL)
    package = write(tool, "env/lib/site-packages/scaler.py", f'{START}source = """{source}"""\n{LAUNCH}')
    script = write(tool, "main.py", "import scaler")
    run = tool.check(PYTHON, script, env={"PYTHONPATH": str(package.parent)})
    assert "\n    site-packages/scaler.py:12 in <module>\n" in run.err
    assert "<source>:4 in scale (site-packages/scaler.py:9)" in run.err
    assert str(package) in [frame["file"] for frame in run.error["origin"]["stack"]]


def shown_on_terminal(cli, folder, **env):
    terminal, its_end = pty.openpty()
    process = cli.start(
        cli.command, "show", folder, stdout=its_end, env={"TERM": "xterm", "NO_COLOR": ""} | env
    )
    os.close(its_end)
    output = b""
    with contextlib.suppress(OSError):
        while piece := os.read(terminal, 4096):
            output += piece
    os.close(terminal)
    assert process.wait() == 0
    return output.decode().replace("\r\n", "\n")


def test_a_terminal_gets_colours_and_the_users_text_stays_text(cli):
    dump = write_msprobe(cli.cwd / "dump", {"Torch.\x1b[5mlog.0.forward": entry([[1]], [[NAN]])})
    for folder in (dump, ROOT / "tests/samples/version-1"):
        plain = cli("show", folder).stdout
        coloured = shown_on_terminal(cli, folder)
        assert "\x1b" not in plain and "\x1b[1;31merror: " in coloured and "\x1b[5m" not in coloured
        assert re.sub("\x1b\\[[0-9;]+m", "", coloured) == plain
        assert (
            shown_on_terminal(cli, folder, NO_COLOR="1")
            == plain
            == shown_on_terminal(cli, folder, TERM="dumb")
        )
