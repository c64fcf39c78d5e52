"""What `check` finds where data passes between the host and a device."""

import pytest
from harness import PYTHON, ROOT
from test_tools import START

pytestmark = [pytest.mark.foreign, pytest.mark.all_drivers, pytest.mark.once]

PROGRAMS = ROOT / "tests/programs"


def by_scene(run, kind):
    """The findings of that kind, by the function that the script's own code had called."""
    found = {}
    for finding in run.report["findings"]:
        if finding["kind"] == kind:
            functions = [frame["function"] for frame in finding["origin"]["stack"]]
            found.setdefault(functions[functions.index("<module>") - 1], []).append(finding)
    return found


def test_host_memory_that_changes_under_an_upload_is_a_race(tool):
    run = tool.check(PYTHON, PROGRAMS / "uploads.py")
    races = by_scene(run, "race")
    assert set(races) == {name for name in run.out.split() if name.startswith("bad_")}
    assert (run.status, len(run.errors), run.report["unchecked"]) == (66, len(races), [])
    assert {(one["message"].split()[0], one["access"]["size"]) for one in run.errors} == {
        ("clEnqueueWriteBuffer", 256),
        ("clEnqueueWriteBufferRect", 24),
        ("clEnqueueWriteImage", 64),
        ("clEnqueueSVMMemcpy", 256),
    }
    (race,) = races["bad_refilled"]
    assert (race["circumstance"], race["locations"][0]["function"]) == ("pending-upload", "copy")
    assert "changed before the program had waited" in race["message"]


def test_one_helper_that_reads_back_for_two_kernels_gives_two_warnings(tool):
    script = f"""{START}
source = "".join(f"kernel void k{{n}}(global int* a) {{{{ a[{{n}}] = 1; }}}}" for n in range(2))
for kernel in cl.Program(context, source).build().all_kernels():
    fresh = cl.Buffer(context, cl.mem_flags.READ_WRITE, 8)
    kernel(queue, (1,), None, fresh)
    cl.enqueue_copy(queue, np.empty(2, np.int32), fresh)
"""
    findings = tool.check(PYTHON, "-c", script).report["findings"]
    assert sorted(one["other_access"]["op"] for one in findings) == ["k0", "k1"]


def test_undefined_bytes_that_reach_the_host_are_one_warning_for_each_buffer(tool):
    run = tool.check(PYTHON, PROGRAMS / "readbacks.py")
    warnings = {name: one for name, (one,) in by_scene(run, "uninitialized").items()}
    assert {name: (one["access"]["size"], one["access"]["offset"]) for name, one in warnings.items()} == {
        "unset_never_written": (256, 0),
        "unset_tail_read_three_times": (32, 224),
        "unset_from_local_memory": (32, 28),
        "unset_mapped": (224, 32),
        "unset_in_a_sub_buffer": (96, 32),
        "unset_column": (16, 40),
        "unset_member": (64, 8),
    }
    assert {(one["severity"], one["count"]) for one in warnings.values()} == {("warning", 1)}
    assert "(shifted) was the last to write" in warnings["unset_from_local_memory"]["message"]
    run.assert_clean()
