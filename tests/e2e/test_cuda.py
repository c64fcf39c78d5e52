"""`run --cuda`. What is marked `on_device` runs on the stand-in driver and on a GPU alike."""

import json
import sys
from pathlib import Path

import pytest
from cuda_driver import PROGRAMS
from harness import TOOLS, marked_line, need, place_of

pytestmark = pytest.mark.once
on_device = pytest.mark.on_device
STORE = "store<int>"


def values_of(task):
    return [argument["value"] for argument in task["arguments"] if argument["kind"] == "value"]


def reasons(run):
    return " ".join(entry["reason"] for entry in run.report["unchecked"])


@on_device
def test_launches_are_recorded_in_all_their_forms(cuda):
    run = cuda.scene("forms")
    run.assert_clean()
    assert run.out == cuda.tool.execute(cuda.scenes, "forms").stdout == "6\n"
    launches = run.report["launches"]
    assert [values_of(launch) for launch in launches] == [[value, 256] for value in range(1, 7)]
    assert {(one["op"], one["symbol"], one["api"], one["status"]) for one in launches} == {
        ("fill", "_Z4fillPiii", "cuda", "complete")
    }
    first = launches[0]
    assert (first["global_size"], first["local_size"], first["scratch_size"]) == (
        [256, 3, 2],
        [128, 1, 2],
        512,
    )
    assert [argument["type"] for argument in first["arguments"]] == ["int*", "int", "int"]
    assert place_of(first["locations"][0]) == marked_line("cuda-first")
    # Only the last was looked up with a default stream for each thread.
    assert [launch["stream"] for launch in launches] == [0, 0, 0, 0, 0, 1]


@on_device
def test_pointers_are_found_in_memory_of_each_kind_and_inside_structs(cuda):
    run = cuda.scene("memory")
    run.assert_clean()
    assert run.out == "42\n"
    first, second = (
        [(one["at"], one["memory"]["size"], one["offset"]) for one in pointers]
        for pointers in (launch["arguments"][0]["pointers"] for launch in run.report["launches"])
    )
    assert first == [(8, 1536, 8), (16, 400, 4)]
    assert second == [(8, 1200, 0), (16, 1536, 8)]
    fill, copy = run.report["transfers"]
    assert (fill["op"], fill["arguments"][0]["size"]) == ("cuMemsetD32Async", 1024)
    assert [(side["memory"]["size"], side["offset"]) for side in copy["arguments"]] == [(400, 4), (1024, 0)]


@on_device
@pytest.mark.parametrize("flags", ["", "--sync"])
def test_a_fault_deep_in_a_queue_is_blamed(cuda, flags):
    run = cuda.scene("deep", flags=flags)
    finding = run.error
    assert (run.status, run.out) == (3, "CUDA_ERROR_ILLEGAL_ADDRESS\n")
    assert (finding["kind"], finding["op"], finding["launch"]) == ("fault", STORE, 151)
    assert finding["error"] == "CUDA_ERROR_ILLEGAL_ADDRESS"
    assert place_of(finding["locations"][0]) == marked_line("cuda-deep")
    buffer = finding["culprit"]["arguments"][0]
    assert (buffer["offset"], place_of(buffer["memory"]["allocated_at"])) == (16, marked_line("cuda-buffer"))
    assert values_of(finding["culprit"]) == [1 << 40, 7]
    assert "grid 4 x 1 x 1, block 64 x 1 x 1" in run.err
    assert finding["next"][0].startswith("compute-sanitizer --kernel-name kne=_Z5store")


@on_device
def test_blocking_launches_are_blamed_too(cuda):
    finding = cuda.scene("deep", env={"CUDA_LAUNCH_BLOCKING": "1"}).error
    assert (finding["op"], finding["launch"]) == (STORE, 151)


@on_device
def test_two_busy_streams_give_two_suspects_and_sync_settles_it(cuda):
    finding = cuda.scene("busy-stream").error
    assert finding["culprit"] is None
    assert sorted(suspect["op"] for suspect in finding["suspects"]) == ["linger", STORE]
    assert "--cuda --sync" in finding["next"][0]
    assert cuda.scene("busy-stream", flags="--sync").error["op"] == STORE


@on_device
@pytest.mark.parametrize(
    "scene", ["waiting-stream", "blocking-stream", "unawaited", "reset", "during-reset", "during-exit"]
)
def test_only_the_launch_that_could_run_is_blamed(cuda, scene):
    finding = cuda.scene(scene).error
    assert (finding["op"], finding["suspects"]) == (STORE, [])


@on_device
def test_threads_that_share_a_stream_never_get_another_launch_blamed(cuda):
    finding = cuda.scene("threads").error
    assert STORE in [task["op"] for task in finding["suspects"] or [finding["culprit"]]]


@on_device
def test_the_report_shows_the_pointers_in_a_struct(cuda):
    run = cuda.scene("struct")
    assert run.error["op"] == "add"
    assert "32 bytes with 1 pointer" in run.err
    assert "at byte 8: buffer 0" in run.err


@on_device
def test_a_hang_is_named(cuda):
    finding = cuda.scene("hang", flags="--timeout 0.5").error
    assert (finding["kind"], finding["op"], finding["launch"]) == ("hang", "wait_for", 1)
    assert place_of(finding["locations"][0]) == marked_line("cuda-hang")


@on_device
def test_a_launch_that_waits_its_turn_is_no_hang(cuda):
    cuda.scene("long-queue", flags="--timeout 1").assert_clean()


@on_device
@pytest.mark.parametrize("flags", ["", "--sync --wait-limit 0.2"])
def test_kernels_that_wait_for_each_other_still_end(cuda, flags):
    run = cuda.scene("handshake", flags=flags, timeout=60)
    assert (run.status, run.out, run.errors) == (0, "9\n", [])


@on_device
def test_a_refused_launch_is_a_note_and_gets_no_number(cuda):
    run = cuda.scene("refused")
    run.assert_clean()
    (note,) = run.report["findings"]
    assert (note["kind"], note["op"], note["error_code"]) == ("api-error", "linger", int(run.out))
    assert [(launch["launch"], launch["status"]) for launch in run.report["launches"]] == [(0, "complete")]


@on_device
def test_a_fault_in_a_graph_is_blamed_on_the_replay_and_sync_finds_the_node(cuda):
    finding = cuda.scene("graph").error
    assert (finding["op"], finding["launch"], finding["culprit"]["graph"]["node"]) == ("graph 0", 1, None)
    assert place_of(finding["locations"][0]) == marked_line("cuda-replay")
    assert "--sync" in finding["next"][0]
    finding = cuda.scene("graph", flags="--sync").error
    place = finding["culprit"]["graph"]
    assert (finding["op"], finding["launch"], place["node"]) == (STORE, 1, 6)
    assert place_of(finding["locations"][0]) == marked_line("cuda-node")
    assert place_of(place["replayed_at"]) == marked_line("cuda-replay")


@on_device
def test_a_graphs_stale_pointer_is_found_at_replay(cuda):
    run = cuda.scene("graph-stale")
    (finding,) = [one for one in run.errors if one["kind"] == "use-after-free"]
    place = finding["culprit"]["graph"]
    assert (finding["op"], place["node"], place["replay"]) == ("fill", 1, 1)
    assert [place_of(location) for location in finding["locations"]] == [
        marked_line(name) for name in ("cuda-stale", "cuda-free", "cuda-buffer")
    ]


@on_device
def test_a_stale_word_in_a_struct_counts_only_if_the_replay_faults(cuda):
    cuda.scene("graph-stale-unused").assert_clean()
    found = {finding["kind"]: finding["op"] for finding in cuda.scene("graph-stale-in-struct").errors}
    assert found == {"fault": "graph 0", "use-after-free": "add"}


@on_device
@pytest.mark.parametrize("flags", ["", "--sync"])
def test_updates_of_a_graph_are_followed(cuda, flags):
    run = cuda.scene("graph-updates", flags=flags)
    run.assert_clean()
    assert run.out.splitlines() == ["2 nodes", "2", "3", "4"]


@on_device
def test_recording_does_not_ruin_a_capture(cuda):
    run = cuda.scene("beside-capture")
    run.assert_clean()
    assert (run.out, [launch["op"] for launch in run.report["launches"]]) == (
        "5\n",
        ["fill", "linger", "graph 0"],
    )


@on_device
@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "flags", "accused"),
    [
        ("deep", "", [STORE]),
        ("busy-stream", "", ["linger", STORE]),
        ("waiting-stream", "", [STORE]),
        ("graph", "--sync", [STORE]),
        ("hang", "--timeout 0.3", ["wait_for"]),
    ],
)
def test_blame_is_the_same_twenty_times(cuda, scene, flags, accused):
    for _ in range(20):
        finding = cuda.scene(scene, flags=flags, launches=False).error
        assert sorted(task["op"] for task in finding["suspects"] or [finding["culprit"]]) == accused


@on_device
@pytest.mark.parametrize(
    ("flags", "reason"), [("--nonfinite", "not inspected"), ("--snapshot", "does not copy")]
)
def test_what_cuda_cannot_do_is_listed_as_unchecked(cuda, flags, reason):
    run = cuda.scene("forms", flags=flags)
    assert (run.out, run.errors) == ("6\n", [])
    assert reason in reasons(run)


@on_device
@pytest.mark.parametrize(("scene", "launch"), [("forms", 2), ("forms", 5), ("memory", 1)])
def test_a_capture_replays_with_the_same_bytes(cuda, scene, launch):
    run = cuda.scene(scene, flags=f"--capture {launch}")
    run.assert_clean()
    written = cuda.tool.show(run.capture)["contents"][0]
    assert Path(written["input"]).read_bytes()[:4] != Path(written["output"]).read_bytes()[:4]
    replay = cuda.tool.replay(run.capture)
    replay.assert_clean()
    assert "same bytes" in replay.err
    assert "compute-sanitizer" in replay.err


@on_device
@pytest.mark.parametrize(
    ("scene", "flags", "kind"),
    [("deep", "--capture 151", "fault"), ("hang", "--capture 1 --timeout 0.5", "hang")],
)
def test_a_captured_launch_fails_again_alone(cuda, scene, flags, kind):
    run = cuda.scene(scene, flags=flags)
    assert run.error["capture"] == run.capture
    again = cuda.tool.replay(run.capture).error
    assert (again["kind"], again["op"], again["launch"]) == (kind, run.error["op"], 0)


@on_device
def test_a_replay_says_when_memory_holds_pointers(cuda):
    run = cuda.scene("table", flags="--capture 0")
    assert "seems to hold pointers" in run.err
    assert "arg0 makes the replay unsafe" in reasons(cuda.tool.replay(run.capture))


@on_device
def test_a_graph_is_not_captured(cuda):
    (note,) = cuda.scene("beside-capture", flags="--capture 2").report["findings"]
    assert (note["capture"], note["capture_problem"]) == (None, "a graph is not captured")


@on_device
def test_without_the_flag_the_user_is_told_of_it(cuda):
    run = cuda.tool.run(cuda.scenes, "deep")
    assert run.report["launch_count"] == 0
    assert "--cuda" in reasons(run)


@pytest.mark.parametrize("is_on", [True, False])
def test_env_follows_a_config_file(cuda, is_on):
    (cuda.tool.cwd / "config.json").write_text(json.dumps({"cuda": is_on}))
    exports = cuda.tool("env", "--config", "config.json").stdout
    assert ("kautopsy/cuda" in exports) == is_on


def test_a_fault_is_found_behind_the_abort_that_it_causes(cuda):
    assert [one["op"] for one in cuda.scene("abort").errors if one["signal"] is None] == [STORE]


def test_the_programs_own_write_to_a_stream_is_blamed_with_its_size(cuda):
    run = cuda.scene("stream-write")
    assert run.error["culprit"]["op"] == "cuStreamWriteValue32"
    assert "size      4 bytes" in run.err and "source" not in run.err


def test_a_replay_says_when_a_pointer_leads_into_no_buffer(cuda):
    run = cuda.scene("before-buffer", flags="--capture 0")
    assert "arg0 makes the replay unsafe" in reasons(cuda.tool.replay(run.capture))


def test_work_that_outlasts_the_program_is_unchecked(cuda):
    run = cuda.scene("hang-at-exit")
    assert (run.status, run.errors) == (0, []) and "had not finished its work" in reasons(run)


def test_doctor_says_how_far_cuda_has_been_tested(cuda):
    assert "only on a stand-in driver" in cuda.tool("doctor").stdout


def test_a_driver_without_marks_gets_nothing_blamed(cuda):
    run = cuda.scene("deep", env={"STAND_IN_WITHOUT_STREAM_WRITES": "1"})
    assert (run.error["culprit"], run.error["suspects"]) == (None, [])
    assert "refused to mark" in reasons(run)


@on_device
@pytest.mark.foreign
def test_cuda_python_runs_unchanged(cuda):
    env = {"PYTHONPATH": str(TOOLS / "cuda")}
    need(
        cuda.tool.execute(sys.executable, "-c", "import cuda.bindings.driver", env=env).returncode == 0,
        "cuda-python",
    )
    run = cuda.run(sys.executable, PROGRAMS / "bindings.py", env=env)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in run.err.splitlines()
    assert (run.error["op"], run.error["launch"]) == (STORE, 2)
    assert place_of(run.error["locations"][0]) == marked_line("cuda-python")


@pytest.mark.foreign
def test_tinygrad_runs_unchanged(cuda):
    python = TOOLS / "venv/bin/python"
    need(python.exists(), "tinygrad")
    run = cuda.run(python, PROGRAMS / "tiny.py", env={"DEV": "CUDA:PTX"})
    run.assert_clean()
    (launch,) = run.report["launches"]
    assert (run.out, launch["op"]) == ("CUDA\n", "E_4")
    assert [argument["memory"]["size"] for argument in launch["arguments"]] == [16, 16]


@pytest.mark.foreign
def test_triton_runs_unchanged(cuda, tmp_path):
    need((TOOLS / "cuda/triton").is_dir(), "Triton")
    env = {
        "PYTHONPATH": str(TOOLS / "cuda"),
        "TRITON_HOME": str(tmp_path),
        "TRITON_LIBCUDA_PATH": str(cuda.tool.build / "lib/kautopsy/cuda"),
    }
    run = cuda.run(sys.executable, PROGRAMS / "triton_alone.py", env=env)
    assert run.out == "CUDA_ERROR_ILLEGAL_ADDRESS\n"
    assert (run.error["op"], run.error["launch"]) == ("triton_store", 1)
    assert run.error["culprit"]["arguments"][0]["memory"]["size"] == 1024
