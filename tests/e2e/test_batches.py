"""Drivers that tell nothing of a task until its whole batch has ended, as ROCm's and Mesa's."""

import pytest
from harness import PYTHON, faulting

pytestmark = [pytest.mark.once, pytest.mark.foreign]

PROGRAM = """
import ctypes, sys, numpy, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "kernel void spin(volatile global int* a, int stops) { while (!*a && !stops); }"
spin = cl.Program(context, source).build().spin
flag = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numpy.zeros(1, numpy.int32))
if sys.argv[1] == "launch":
    spin(queue, (1,), None, flag, numpy.int32(1))
else:
    cl.enqueue_fill_buffer(queue, flag, numpy.int32(0), 0, 4)
spin(queue, (1,), None, flag, numpy.int32(0))
if sys.argv[2:]:
    ctypes.CDLL(sys.argv[2]).report_fault()
queue.finish()
"""
RUNTIME = """
#include <pthread.h>
#include <stdlib.h>
static void* handle_fault(void* unused) { abort(); }
void report_fault(void) { pthread_t thread; pthread_create(&thread, 0, handle_fault, 0); }
"""


def run_in_batches(tool, *arguments, flags=""):
    return tool.run(PYTHON, "-c", PROGRAM, *arguments, flags=flags, env=faulting(tool, "batches", -1))


def test_a_hang_has_the_launches_of_its_batch_as_suspects(tool):
    hang = run_in_batches(tool, "launch", flags="--timeout 1").error
    assert (hang["kind"], hang["launch"], [one["launch"] for one in hang["suspects"]]) == (
        "hang",
        None,
        [0, 1],
    )


def test_a_hang_is_found_behind_a_transfer(tool):
    hang = run_in_batches(tool, "fill", flags="--timeout 1").error
    assert (hang["kind"], hang["op"]) == ("hang", "spin")


def test_an_abort_from_rocms_runtime_is_not_put_down_to_the_host(tool):
    (tool.cwd / "runtime.c").write_text(RUNTIME)
    runtime = tool.cwd / "libhsa-runtime64.so.1"
    assert tool.execute("cc", "-shared", "-fPIC", "runtime.c", "-o", runtime).returncode == 0
    fault = run_in_batches(tool, "launch", runtime).error
    assert [one["launch"] for one in fault["suspects"]] == [0, 1]


@pytest.mark.parametrize("tool", ["rusticl"], indirect=True)
def test_doctor_takes_true_suspects_for_a_limit_of_the_driver(tool):
    doctor = tool("doctor")
    assert (doctor.returncode, "was among the suspects" in doctor.stdout) == (0, True), doctor.stdout
