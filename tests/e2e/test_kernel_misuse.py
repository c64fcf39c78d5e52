"""Members, write-only memory, arithmetic, asynchronous copies, program-scope variables and spinning loops."""

import pytest
from harness import PYTHON
from test_tools import PROGRAMS, RUNNER, START, assert_finds_the_marked, finding_in, marks_in

pytestmark = pytest.mark.foreign

SPINNING = f"""{START}
source = '''kernel void settle(global float* values, global const float2* steps, float goal) {{
  float value = 0;
  for (int warm = 0; values[0] < 1 && warm != 5000; ++warm) value += values[1];
  do {{
    for (int part = 0; part != 3000 + values[0]; ++part) value += steps[get_global_id(0)].y;
  }} while (!(value >= goal));
  values[2 + get_global_id(0)] = value;
}}'''
steps = np.ones(8, np.float32)
steps[5] = np.nan
steps = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=steps)
cl.Program(context, source).build().settle(queue, (4,), (1,), zeros(64), steps, np.float32(9)).wait()
"""


@pytest.mark.all_drivers
@pytest.mark.once
@pytest.mark.parametrize("tools", ["memcheck", pytest.param("all", marks=pytest.mark.slow)])
def test_overruns_of_members_and_reads_of_write_only_memory_are_found_and_still_made(tool, tools):
    source = PROGRAMS / "member_bugs.cl"
    run = tool.check(*RUNNER, source, flags=f"--tool {tools}")
    found = {(one["locations"][0]["line"], one["kind"]) for one in run.errors}
    assert found == {(line, kind) for line, _, kind in marks_in(source, False)}, run.err
    assert run.report["unchecked"] == []
    first = finding_in(run, "overruns")
    assert "writes 4 bytes at Bucket.slots[4]; that member holds 4 ints" in first["message"]
    assert first["access"]["offset"] == first["object"]["member"]["end"]
    assert "which kernels may only write" in finding_in(run, "reads_write_only")["message"]
    results = {name: words for name, *words in map(str.split, run.out.splitlines())}
    assert (results["overruns"][5], results["reads_write_only"][7:9]) == ("7", ["5", "1"])


@pytest.mark.all_drivers
@pytest.mark.once
def test_undefined_arithmetic_is_a_warning_where_it_decides_something(tool):
    source = PROGRAMS / "arithmetic_bugs.cl"
    run = tool.check(*RUNNER, source)
    assert_finds_the_marked(run, source, status=0)
    messages = "\n".join(one["message"] for one in run.report["findings"])
    assert (
        "integer of 8 bits that cannot hold it, with convert_uchar4_rte; the value decides a branch"
        in messages
    )
    assert "by zero, or the least one by -1, with %; the value decides an address" in messages
    assert "overflows a signed 64-bit integer with *; the value decides a stored result" in messages
    assert [one["op"] for one in run.report["findings"]].count("signed_hash") == 1


@pytest.mark.all_drivers
@pytest.mark.once
def test_a_copy_needs_equal_arguments_and_a_wait(tool):
    source = PROGRAMS / "copy_bugs.cl"
    run = tool.check(*RUNNER, source)
    assert_finds_the_marked(run, source)
    assert "with a source that differs" in finding_in(run, "own_source")["message"]
    assert "with a stride that differs" in finding_in(run, "own_stride")["message"]
    assert finding_in(run, "never_waits")["circumstance"] == "unawaited-copy"
    assert f"double_buffers {'4 ' * 8}0" in run.out and f"source_is_short {'3 ' * 8}0" in run.out
    assert finding_in(run, "copies_on_without_waiting")["circumstance"] == "pending-copy"


@pytest.mark.all_drivers
@pytest.mark.once
def test_literals_of_long_long_are_checked_where_64_bits_give_the_same(tool):
    (tool.cwd / "wide.cl").write_text("""
kernel void narrow(global ulong* a, int n) {
  const int i = get_global_id(0);
  ulong state = i - 3;
  for (int round = 0; round < n / 16; ++round)
    state = state * 6364136223846793005ULL + (round % 2 ? 11400714819323198485 : 1LL - n);
  a[i] = state ^ 1ULL << 10 * i ^ (state & 0xffffULL) >> i ^ state % 1000ULL ^ (state < 1ULL << 63);
  a[8 + i] = (float)(state / 3ULL) > 3e18f;
  a[25 + i] |= 1ULL;
}
kernel void wide(global ulong* a, int n) { a[get_global_id(0)] = (ulong)-n * 0x9E3779B97F4A7C15ULL >> 7; }
""")
    run = tool.check(*RUNNER, "wide.cl", flags="--no-proofs")
    assert (run.error["kind"], run.error["locations"][0]["line"]) == ("out-of-bounds", 9)
    assert ["write L or UL" in one["reason"] for one in run.report["unchecked"]] == [True]
    source = tool.cwd / "wide.cl"
    source.write_text(source.read_text().replace("25 + i", "min(25 + i, 31)"))
    assert run.out == tool.execute(*RUNNER, source).stdout


# The system's PoCL has no such variables.
@pytest.mark.parametrize("tool", ["pocl", "intel-opencl-rt"], indirect=True)
@pytest.mark.once
def test_twins_and_originals_share_program_scope_variables(tool):
    command = [PYTHON, PROGRAMS / "program_variables.py"]
    for flags, checked in (("", 3), ("--launches 1", 1)):
        run = tool.check(*command, 3, flags=flags)
        run.assert_clean()
        assert (run.out, run.report["checks"]["launches_checked"]) == ("add collide tell 116 24\n", checked)
    run = tool.check(*command, 4)
    found = {(one["op"], one["kind"], one["object"]["name"]) for one in run.errors}
    assert found == {("add", "out-of-bounds", "table"), ("collide", "race", "total")}
    assert (run.out, run.report["unchecked"]) == ("add collide tell 116 4\n", [])


@pytest.mark.all_drivers
@pytest.mark.once
def test_a_hang_names_the_loop_that_spins_and_the_input_that_is_not_finite(tool):
    (tool.cwd / "spinning.py").write_text(SPINNING)
    hang = tool.check(PYTHON, "spinning.py", flags="--timeout 1").error
    assert (hang["kind"], hang["locations"][0]["line"], hang["access"]["work_item"]) == ("hang", 6, [2])
    assert hang["nonfinite_inputs"] == [{"name": "steps[2]", "value": "NaN", "count": 1}]
    assert "steps[2] holds NaN" in hang["message"]
