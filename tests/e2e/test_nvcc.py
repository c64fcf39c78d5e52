"""CUDA C++ on the simulator: `kautopsy nvcc`, its runtime, and its checks."""

import fcntl
import os
import re
import shutil
import subprocess

import pytest
from harness import ROOT, SEGV, TOOLS, marked_line, need, place_of

PROGRAMS = ROOT / "tests/programs/cuda_cpp"
HEADERS = {"CUDA_PATH": str(TOOLS / "cuda")}
FLAGS = ["-std=c++17", "-arch=sm_80", "--extended-lambda", "--expt-relaxed-constexpr"]
HEALTHY = ["language", "threads", "runtime", "libraries"]
pytestmark = [pytest.mark.once, pytest.mark.foreign]


@pytest.fixture
def built(tool, tmp_path_factory):
    """Builds each program once for all of pytest's workers."""
    need((tool.build / "lib/kautopsy/libkautopsy-cudart.so").exists(), "a build with CUDA's headers")
    tool.env |= HEADERS
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build(name):
        program = folder / f"cuda_cpp_{name}"
        with open(f"{program}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not program.exists():
                command = [tool.command, "nvcc", *FLAGS, PROGRAMS / f"{name}.cu", "-o", program]
                subprocess.run(command, env=tool.env, check=True)
        return program

    return build


def compile_text(tool, text, *flags):
    (tool.cwd / "app.cu").write_text(text)
    return tool("nvcc", "app.cu", *flags)


def verdicts(run):
    return [finding for finding in run.report["findings"] if finding["severity"] != "note"]


@pytest.mark.parametrize("name", HEALTHY)
def test_correct_programs_are_right_and_silent(tool, built, name):
    alone = tool.execute(built(name))
    scenes = re.findall(r"^SCENE\((\w+)\)", (PROGRAMS / f"{name}.cu").read_text(), re.MULTILINE)
    assert re.findall(r"(\w+): cudaSuccess", alone.stdout) == sorted(scenes), alone.stdout
    checked = tool.check(built(name))
    assert checked.out == alone.stdout
    assert verdicts(checked) == [], checked.err
    # One scene asks for a block that is too large.
    unchecked = [(entry["op"], "never ran" in entry["reason"]) for entry in checked.report["unchecked"]]
    assert unchecked == ([("add", True)] if name == "runtime" else [])
    assert checked.report["checks"]["launches_checked"] == checked.report["launch_count"] > 0


@pytest.mark.on_device
@pytest.mark.needs_gpu
@pytest.mark.parametrize("name", HEALTHY)
def test_nvidias_compiler_and_a_gpu_give_the_same_output(tool, built, name):
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if nvcc is None:
        pytest.skip("needs NVIDIA's nvcc")
    assert tool.execute(nvcc, *FLAGS, PROGRAMS / f"{name}.cu", "-o", "real").returncode == 0
    real = tool.execute("./real")
    assert real.returncode == 0, real.stdout
    if tool("nvcc", "--version").returncode != 0 or not (
        shutil.which("clang++-22") or shutil.which("clang-22")
    ):
        pytest.skip("the GPU passed the program's own checks, and the comparison needs Clang 22")
    assert real.stdout == tool.execute(built(name)).stdout


def test_printf_formats_as_c_does(tool, built):
    assert tool.execute(built("language"), "printing").stdout.startswith(
        "hello  2.50 -1099511627776 0xff k%\n"
    )


BUGS = [
    ("overrun", "out-of-bounds", "writes 4 bytes at data[64]; data holds 64 ints, allocated at"),
    ("overrun_into_another_allocation", "out-of-bounds", "data holds 64 ints"),
    ("shared_overrun", "out-of-bounds", "tile[8]; tile holds 8 ints, declared at"),
    ("dynamic_shared_overrun", "out-of-bounds", "the dynamic shared memory holds 16 bytes"),
    ("local_overrun", "out-of-bounds", "own[4]; own holds 4 ints"),
    ("misaligned", "misaligned", "not aligned to 16 bytes"),
    ("misaligned_shared", "misaligned", "tile[5], which is not aligned to 16 bytes"),
    ("wild_pointer", "out-of-bounds", "0x87654320; the pointer comes from no known object"),
    ("heap_after_free", "use-after-free", "which a kernel has freed"),
    ("race_in_warp", "race", "in shared memory; another lane of its warp writes it"),
    ("race_outside_mask", "race", "another lane of its warp"),
    ("race_between_warps", "race", "another warp of its block writes it"),
    ("race_on_half_of_a_long", "race", "reads 8 bytes"),
    ("race_between_blocks", "race", "a thread of another block updates it atomically"),
    ("narrow_atomic", "race", "has only the scope of a block"),
    ("narrow_fence:hand_over", "race", "has only the scope of a block"),
    ("no_release:hand_over", "race", "nothing orders the two"),
    ("race_between_streams:increment", "race", "launch 0 (increment)"),
    ("race_with_later_copy:increment", "race", "cudaMemcpy reads it"),
    ("race_in_graph:increment", "race", "node 0 of graph 0"),
    ("use_after_free:increment", "use-after-free", "which was released at"),
    ("free_on_another_stream:increment", "use-after-free", "another stream frees without waiting"),
    ("pageable_pointer:increment", "out-of-bounds", "no known object"),
    ("race_with_earlier_fill:increment", "race", "cudaMemset writes it"),
    ("barrier_in_branches", "barrier-divergence", "__syncthreads() with only 32 of 64 threads"),
    (
        "absent_lanes",
        "barrier-divergence",
        "__shfl_sync() with the mask 0xffffffff, but only 20 of the 32 lanes",
    ),
    ("unnamed_lane", "barrier-divergence", "in lane 16 with the mask 0x0000ffff"),
    ("unwritten_global", "uninitialized", "branches on an undefined value; it comes from fresh"),
    ("unwritten_half_of_a_double", "uninitialized", "branches on an undefined value"),
    ("unset_variable", "uninitialized", "makes an address from an undefined value; it comes from index"),
    ("unawaited_copy", "uninitialized", "it comes from tile"),
    ("shuffle_from_exited_lane", "uninitialized", "__shfl_down_sync, which read a lane that took no part"),
    ("zero_by_zero", "nonfinite", "makes NaN from 0 / 0"),
    ("half_overflow", "nonfinite", "makes +Inf from __hmul(300, 300)"),
    ("atomic_overflow", "nonfinite", "makes +Inf from atomicAdd(3e+38, 3e+38)"),
    ("assertion", "fault", "in threadIdx 2 in blockIdx 0: threadIdx.x != 2"),
]
DOUBTS = [
    ("no_acquire:hand_over", "race", "only the writer's side has a fence"),
    ("equal_writes", "race", "writes the same value"),
    ("lockstep", "race", "only lanes that move in step"),
    ("volatile_without_barrier", "race", "volatile does not order the two"),
    ("volatile_count", "race", "a thread of another block writes it"),
    ("volatile_reset", "race", "updates it atomically, and volatile does not"),
    ("loop_left_early", "barrier-divergence", "36 of 64 threads; others have gone round it or left its loop"),
    ("barrier_gone_round", "barrier-divergence", "only 40 of 64 threads"),
]


@pytest.mark.parametrize(("names", "kind", "words"), BUGS + DOUBTS)
def test_a_planted_bug_is_named_with_the_users_line(tool, built, names, kind, words):
    scene, _, mark = names.partition(":")
    run = tool.check(built("bugs"), scene)
    found = verdicts(run)
    severity = "error" if (names, kind, words) in BUGS else "warning"
    assert {(finding["kind"], finding["severity"]) for finding in found} == {(kind, severity)}, run.err
    assert (run.status == 66) == (severity == "error")
    (finding, *_) = [one for one in found if words in one["message"]]
    assert marked_line(f"cuda_{mark or scene}") in [place_of(place) for place in finding["locations"]]
    assert place_of(finding["locations"][0])[0] == "bugs.cu"


def test_lanes_that_rely_on_moving_in_step_do_also_when_values_repeat(tool, built):
    sums = " ".join(str(lane // 5 + 1) for lane in range(32))
    checked = tool.check(built("bugs"), "scan_in_step")
    for output in (tool.execute(built("bugs"), "scan_in_step").stdout, checked.out):
        assert output.startswith(f"{sums} {sums} ")
    assert checked.errors == []


def test_a_finding_speaks_cuda_and_is_the_same_on_every_run(tool, built):
    first, second = (tool.check(built("bugs"), "narrow_fence") for _ in range(2))
    assert "threadIdx 0 in blockIdx 1" in first.err
    assert first.error["circumstance"] == "narrow-scope"
    assert "__threadfence()" in first.error["remedy"]
    assert first.error["other_access"] == second.error["other_access"]


@pytest.mark.parametrize(
    ("scene", "kind"),
    [
        ("double_free", "invalid-free"),
        ("leak", "leak"),
        ("unwritten_readback", "uninitialized"),
        ("copied_garbage", "uninitialized"),
        ("transfer_overrun", "out-of-bounds"),
    ],
)
def test_the_hosts_misuse_is_found(tool, built, scene, kind):
    assert [finding["kind"] for finding in verdicts(tool.check(built("bugs"), scene))] == [kind]


def test_a_tool_or_a_launch_that_is_not_selected_accuses_nobody(tool, built):
    assert verdicts(tool.check(built("bugs"), "race_in_warp", flags="--tool memcheck")) == []
    run = tool.check(built("bugs"), "pipeline", flags="--launches 1-")
    assert (verdicts(run), run.report["checks"]["launches_checked"]) == ([], 2)


@pytest.mark.parametrize(
    ("scene", "error"), [("wild_pointer", "IllegalAddress"), ("endless_recursion", "HardwareStackError")]
)
def test_a_fault_fails_the_launch_and_is_blamed(tool, built, scene, error):
    assert tool.execute(built("bugs"), scene).stdout.startswith(f"cudaError{error}\n")
    fault = tool.run(built("bugs"), scene).error
    assert (fault["kind"], fault["op"]) == ("fault", scene)


def test_the_host_faults_on_device_memory_and_no_launch_is_blamed(tool, built):
    assert tool.execute(built("bugs"), "host_touches_device_memory").returncode == 128 - SEGV
    fault = tool.run(built("bugs"), "host_touches_device_memory").error
    assert fault["op"] is None


def test_a_hang_is_named_with_what_was_found_before_it(tool, built):
    run = tool.check(built("bugs"), "endless_wait", flags="--timeout 2")
    assert {(finding["kind"], finding["op"]) for finding in run.errors} == {
        ("hang", "endless_wait"),
        ("out-of-bounds", "endless_wait"),
    }


def test_nonfinite_and_compare_name_the_launch(tool, built):
    made = tool.run(built("bugs"), "pipeline", flags="--nonfinite", env={"FACTOR": "1e38"}).error
    assert (made["kind"], made["launch"]) == ("nonfinite", 1)
    assert place_of(made["locations"][0]) == marked_line("cuda_pipeline")
    good, bad = (
        tool.run(built("bugs"), "pipeline", flags="--tensors", env={"FACTOR": x}) for x in ("1", "2")
    )
    assert "launch 1 (scale)" in tool("compare", good.folder, bad.folder).stdout


def test_a_finding_and_a_requested_launch_replay_alone(tool, built):
    first = tool.check(built("bugs"), "overrun")
    again = tool.replay(first.capture)
    assert (again.error["message"].split(", allocated")[0], again.out) == (
        first.error["message"].split(", allocated")[0],
        "",
    )
    refused = tool("replay", first.capture, "--device", "1")
    assert (refused.returncode, "--device does not apply" in refused.stderr) == (2, True)
    # Its pointers lie in memory.
    asked = tool.run(built("language"), "pointers_in_memory", flags="--capture 0")
    replayed = tool.replay(asked.capture, "--check")
    assert (replayed.errors, replayed.report["checks"]["launches_checked"]) == ([], 1)


def test_a_replay_runs_no_other_program(tool, built):
    program = shutil.copy(built("bugs"), tool.cwd / "app")
    capture = tool.check(program, "overrun").capture
    shutil.copy("/bin/true", program)
    result = tool("replay", capture)
    assert (result.returncode, "as `kautopsy nvcc` builds it" in result.stderr) == (2, True)


@pytest.mark.usefixtures("built")
def test_doctor_says_what_builds_it_or_what_is_missing(tool):
    no_drivers = {"OCL_ICD_VENDORS": str(tool.cwd)}
    assert f"and the headers in {TOOLS}/cuda" in tool("doctor", env=no_drivers).stdout
    assert "cannot build: kautopsy nvcc needs Clang" in tool("doctor", env=no_drivers | {"PATH": ""}).stdout


@pytest.mark.usefixtures("built")
def test_make_and_separate_compilation(tool):
    project = shutil.copytree(PROGRAMS / "project", tool.scratch / "project")
    assert tool.execute("make", "-C", project, f"NVCC={tool.command} nvcc").returncode == 0
    assert (project / "kernel.d").read_text().startswith("kernel.o: kernel.cu")
    assert tool.execute(project / "app", "4").stdout == "23 13\n"
    runtime = tool("nvcc", "--help").stdout.split("-lcudart with: ")[1].split()
    assert tool.execute("c++", *project.glob("*.o"), *runtime, "-o", "linked").returncode == 0
    assert tool.execute("./linked", "4").stdout == "23 13\n"
    assert place_of(tool.check(project / "app", "5").error["locations"][0]) == marked_line("cuda_other_unit")


@pytest.mark.usefixtures("built")
def test_cmake_and_ctest(tool):
    toolchain = tool.build / "lib/kautopsy/nvcc/toolchain.cmake"
    assert str(toolchain) in tool("nvcc", "--help").stdout
    build = tool.scratch / "build"
    assert (
        tool.execute(
            "cmake", "-GNinja", "-S", PROGRAMS / "project", "-B", build, "--toolchain", toolchain
        ).returncode
        == 0
    )
    made = tool.execute("cmake", "--build", build)
    assert made.returncode == 0, made.stdout
    tool.check("ctest", "--test-dir", build, "-R", "inside").assert_clean()
    assert tool.check("ctest", "--test-dir", build).error["kind"] == "out-of-bounds"


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('asm("wgmma.fence.sync.aligned;");', "the PTX instruction wgmma.fence.sync.aligned"),
        ("*out = tex1Dfetch<int>(0, 1);", "the PTX instruction tex."),
        (
            "extern __device__ int elsewhere(); *out = elsewhere();",
            "elsewhere(), which this file does not define",
        ),
    ],
)
def test_what_cannot_be_simulated_fails_the_build_by_name(tool, body, words):
    result = compile_text(
        tool, f"__global__ void k(int* out) {{\n{body}\n}}\nint main() {{ k<<<1, 1>>>(0); }}"
    )
    assert result.returncode == 1
    assert "app.cu:2: error: the simulator does not support" in result.stderr
    assert words in result.stderr


@pytest.mark.usefixtures("built")
def test_the_dot_products_of_later_headers(tool):
    source = """#include <cstdio>
    __global__ void k() {
      printf("%d %u", __nv_idp4a_s_s_impl(0xff02, 0x0304, 10),
             __nv_idp2a_hi_u_u_impl(0x10002, 0xff030000, 1));
    }
    int main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); }"""
    assert compile_text(tool, source, "-run").stdout == "15 262"


@pytest.mark.usefixtures("built")
def test_a_closed_library_fails_the_link_by_name(tool):
    result = compile_text(
        tool, 'extern "C" int cublasCreate_v2(void*);\nint main() { cublasCreate_v2(0); }', "-lcublas"
    )
    assert result.returncode != 0
    assert "cublasCreate_v2" in result.stderr
    assert "cublas was left out" in result.stderr


@pytest.mark.usefixtures("built")
@pytest.mark.parametrize(
    "flags", [["-ptx"], ["--default-stream", "per-thread"], ["--no-such-flag"], ["kernel.cubin"]]
)
def test_a_flag_that_cannot_be_honoured_is_named(tool, flags):
    result = tool("nvcc", "app.cu", *flags)
    assert (result.returncode, flags[0] in result.stderr) == (2, True)


@pytest.mark.usefixtures("built")
def test_flags_in_their_usual_spellings(tool):
    (tool.cwd / "flags.rsp").write_bytes('\ufeff"-DNAME=\\"a b\\""\r\n--define-macro=TWO=2\r\n'.encode())
    source = '#include <cstdio>\nint main() { printf("%s %d %d", NAME, TWO, THREE); }'
    flags = "--options-file flags.rsp -D THREE=3 -O3 -G -Xptxas=-v -m64 -run"
    flags += " --generate-code=arch=compute_90,code=[sm_90]"
    assert compile_text(tool, source, *flags.split()).stdout == "a b 2 3"
