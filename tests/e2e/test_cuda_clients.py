"""`run --cuda` under NVIDIA's runtime and the libraries on top of it, which need a real driver."""

import shlex
import shutil
import subprocess
import sys

import pytest
from cuda_driver import PROGRAMS
from harness import marked_line, need, place_of

pytestmark = [pytest.mark.once, pytest.mark.needs_gpu]
SCALE = "model::scale<float>"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    need(shutil.which("nvcc"), "nvcc")
    path = tmp_path_factory.mktemp("nvcc") / "app"
    subprocess.run(["nvcc", "-g", "-arch=native", PROGRAMS / "app.cu", "-lcublas", "-o", path], check=True)
    return path


def client(cuda, scene, **options):
    return cuda.run(sys.executable, PROGRAMS / "libraries.py", scene, **options)


def kernels_of(run):
    return [launch for launch in run.report["launches"] if launch["api"] == "cuda"]


def fault_of(run):
    """The one finding about the device. A client may also abort over the error."""
    (finding,) = [one for one in run.errors if one["signal"] is None]
    assert finding["api"] == "cuda"
    return finding


def test_a_static_runtime_runs_unchanged(cuda, app):
    run = cuda.run(app, "healthy")
    run.assert_clean()
    assert run.out == "2.5, no error\n"
    assert [launch["op"] for launch in kernels_of(run)] == ["count_up", *[SCALE] * 51]


@pytest.mark.parametrize(("scene", "launch"), [("fault", 1), ("reset", 2)])
def test_a_static_runtimes_fault_has_the_line_of_its_launch(cuda, app, scene, launch):
    run = cuda.run(app, scene)
    assert "illegal memory access" in run.out
    assert (run.error["op"], run.error["launch"]) == (SCALE, launch)
    assert place_of(run.error["locations"][0]) == marked_line("nvcc-fault")
    assert [argument["value"] for argument in run.error["culprit"]["arguments"][1:]] == [1 << 36, 2.5]


def test_a_device_assert_keeps_its_text(cuda, app):
    run = cuda.run(app, "assert")
    assert (run.error["op"], run.error["error"]) == ("insist", "CUDA_ERROR_ASSERT")
    assert 'too many threads"` failed' in run.err


def test_a_fault_in_cublas_has_the_line_that_called_it(cuda, app):
    finding = cuda.run(app, "blas").error
    assert "axpy" in finding["op"]
    assert place_of(finding["locations"][0]) == marked_line("nvcc-blas")


def test_a_static_runtimes_launch_replays_with_the_same_bytes(cuda, app):
    replay = cuda.tool.replay(cuda.run(app, "healthy", flags="--capture 1").capture)
    replay.assert_clean()
    assert "same bytes" in replay.err


def test_the_sanitizer_finds_in_a_replay_the_overrun_that_a_pool_hides(cuda):
    need(shutil.which("compute-sanitizer"), "compute-sanitizer")
    run = client(cuda, "triton_overrun", flags="--capture 1")
    (note,) = [finding for finding in run.report["findings"] if finding["api"] == "cuda"]
    assert (run.status, note["op"]) == (0, "scatter")
    (command,) = [line for line in cuda.tool.replay(note["capture"]).err.splitlines() if "--padding" in line]
    assert "Invalid __global__ write" in cuda.tool.execute(*shlex.split(command)).stdout


def test_training_has_every_kernel_that_the_profiler_sees(cuda):
    run = client(cuda, "torch_training")
    assert (run.status, run.errors) == (0, [])
    profiled, loss = run.out.split()
    assert len(kernels_of(run)) == int(profiled)
    assert all(launch["symbol"] for launch in kernels_of(run))
    assert (
        loss
        == cuda.tool.execute(sys.executable, PROGRAMS / "libraries.py", "torch_training").stdout.split()[1]
    )


def test_an_index_out_of_range_names_the_kernel_and_its_line(cuda):
    run = client(cuda, "torch_index")
    finding = fault_of(run)
    assert finding["error"] == "CUDA_ERROR_ASSERT"
    assert place_of(finding["locations"][0]) == marked_line("torch-cuda-index")
    assert "Assertion" in run.err


@pytest.mark.parametrize("flags", ["", "--sync"])
def test_pytorchs_graphs_run_unchanged(cuda, flags):
    run = client(cuda, "torch_graph", flags=flags)
    assert (run.status, run.out, run.errors) == (0, "8.0\n", [])
    assert [launch["graph"]["replay"] for launch in kernels_of(run) if launch["graph"]] == [0, 1]


def test_sync_names_the_node_of_pytorchs_graph(cuda):
    finding = fault_of(client(cuda, "torch_graph_index", flags="--sync"))
    assert (finding["culprit"]["graph"]["node"], finding["culprit"]["graph"]["replay"]) == (1, 1)
    assert place_of(finding["locations"][0]) == marked_line("torch-cuda-node")


def test_nccl_runs_unchanged(cuda):
    run = client(cuda, "torch_collective")
    assert (run.status, run.out.split()[-1], run.errors) == (0, "1024.0", [])
    assert any("oneRankReduce" in launch["op"] for launch in kernels_of(run))


@pytest.mark.parametrize(("library", "kernel"), [("triton", "scatter"), ("cupy", "poke")])
def test_a_generated_kernel_is_blamed(cuda, library, kernel):
    finding = fault_of(client(cuda, f"{library}_fault"))
    assert finding["op"] == kernel
    assert place_of(finding["locations"][0]) == marked_line(f"{library}-fault")
