"""What the C API must bear from the program that it runs in, and from that program's file system."""

import re

import pytest
from c_api import scenario

pytestmark = pytest.mark.foreign

NO_LOCKS = "#include <errno.h>\nint flock(int file, int how) { errno = ENOSYS; return -1; }"


def test_a_child_that_is_forked_during_a_call_records_its_own(api):
    for _ in range(5):
        run = scenario(api, "forks_during_calls", launches=False)
        assert (run.status, len(run.report["processes"]), run.report["unchecked"]) == (0, 21, [])


def test_a_thread_is_cancelled_after_the_call(api):
    run = scenario(api, "cancelled", flags="--tensors")
    assert (run.status, run.report["launch_count"], run.report["unchecked"]) == (0, 2, [])


def test_floating_point_traps_stay_the_programs_own(api):
    assert scenario(api, "with_traps", flags="--nonfinite --stats").error["kind"] == "nonfinite"


def test_calls_take_little_stack(api):
    run = scenario(api, "stack_use", flags="--nonfinite --tensors")
    assert (len(run.errors), int(run.out) <= 12 * 1024) == (2, True), run.out


def test_an_error_that_cannot_be_written_is_printed_and_counted(api):
    run = scenario(api, "errors_on_a_full_disk", launches=False)
    assert (run.status, len(run.errors) < 148, ", 148 errors" in run.err) == (66, True, True)
    assert re.search(r"error: fault: launch 148 \(.*149\): the details could not be written", run.err)


def test_life_and_death_are_told_without_file_locks(api):
    (api.cwd / "no_locks.c").write_text(NO_LOCKS)
    assert api.execute("cc", "-shared", "-fPIC", "no_locks.c", "-o", "no_locks.so").returncode == 0
    api.env["LD_PRELOAD"] = str(api.cwd / "no_locks.so")
    program = api.start(api.build / "tests/c_api", "waits_for_input", env={"KAUTOPSY_OUTPUT": "run"})
    assert program.stdout.readline() == "waiting\n"
    assert "1 process still running" in api("show", "run").stdout
    program.kill()
    program.wait()
    assert "still running" not in api("show", "run").stdout


def test_findings_without_a_record_are_no_all_clear(api):
    run = scenario(api, "cancelled")
    (segment,) = run.folder.glob("process-*/findings/segment-*")
    # As after a crash of the host, when only the header has reached the disk. Its words are the magic, the
    # version, its own size, and the end of the records.
    header = bytearray(segment.read_bytes())
    header[24:32] = header[16:24]
    segment.write_bytes(header)
    assert "which is empty" in api.show(run.folder)["unchecked"][0]["reason"]
