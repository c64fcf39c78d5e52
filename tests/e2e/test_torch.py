"""PyTorch, through the programs in programs/torch."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import PYTHON, SEGV, errors, marked_line, place_of
from pytorch import PROGRAMS, both_releases

pytestmark = pytest.mark.foreign

# For each story's marked line: the operator, the phase and the value.
STORIES = {
    "masked_row": ("aten::softmax", "forward", "NaN"),
    "where_and_sqrt": ("aten::div", "backward", "NaN"),
    "entropy": ("aten::mul", "forward", "NaN"),
    "deviation_of_one": ("aten::std", "forward", "NaN"),
    "angle": ("aten::acos", "forward", "NaN"),
    "half_variance": ("aten::pow", "forward", "+Inf"),
    "half_adam": ("aten::_foreach_addcdiv_", "optimizer", "NaN"),
    "all_labels_ignored": ("aten::cross_entropy_loss", "forward", "NaN"),
    "zero_vector": ("aten::div_", "forward", "NaN"),
    "log_variance": ("aten::exp", "forward", "+Inf"),
    "learning_rate": ("aten::square", "forward", "+Inf"),
    "missing_value": ("aten::linear", "forward", "NaN"),
    "spoiled_checkpoint": ("aten::linear", "forward", "NaN"),
    "custom_function": ("aten::div", "backward", "NaN"),
    "checkpointed": ("aten::div", "backward", "+Inf"),
    "autocast": ("aten::linear", "forward", "+Inf"),
    "running_statistics": ("aten::batch_norm", "forward", "+Inf"),
    "fused_optimizer": ("aten::_fused_adam_", "optimizer", "+Inf"),
    "other_thread": ("aten::log", "forward", "NaN"),
    "sparse_gradient": ("aten::mul", "forward", "+Inf"),
    "multiplied_mask": ("aten::mul", "forward", "NaN"),
    "listed_data": ("aten::mul", "forward", "NaN"),
    "listed_mask": ("aten::mul", "forward", "NaN"),
    "cross_entropy_by_hand": ("aten::neg", "forward", "+Inf"),
}
CAUSES = {
    "masked_row": "a whole row is -Inf",
    "entropy": "0 * Inf",
    "deviation_of_one": "too few elements",
    "angle": "outside the function's domain",
    "half_adam": "an eps of 1e-08 is zero in float16",
    "all_labels_ignored": "every label is ignored",
    "zero_vector": "0 / 0",
    "autocast": "overflowed float16",
    "other_thread": "the logarithm of a negative number",
}


def lines_of(finding):
    return [place_of(location) for location in finding["locations"]]


def told_stories(torch, flags, names=STORIES, has_counts=True):
    run = torch.stories("healthy", *names, flags=flags, launches=False)
    assert (run.status, run.out, run.report["unchecked"]) == (66, "done\n", [])
    assert [(lines_of(one)[0], one["op"], one["phase"], one["value"]) for one in run.errors] == [
        (marked_line(name), *STORIES[name]) for name in names
    ]
    found = dict(zip(names, run.errors, strict=True))
    assert [found[name]["origin"]["module"] for name in ("masked_row", "checkpointed", "angle")] == [
        "blocks.1.attn",
        "head.1",
        None,
    ]
    assert (found["masked_row"]["first_index"], found["masked_row"]["elements"]) == (
        (8, 4) if has_counts else (None, None)
    )
    for name, mark in [
        ("entropy", "log_of_zero"),
        ("missing_value", "missing_value_enters"),
        ("listed_data", "listed_data_enters"),
        ("spoiled_checkpoint", "checkpoint_enters"),
        ("custom_function", "custom_backward"),
    ]:
        assert lines_of(found[name])[1] == marked_line(mark)
    assert [name for name, cause in CAUSES.items() if cause not in found[name]["message"]] == []
    assert found["where_and_sqrt"]["backward"]["node"] == "SqrtBackward0"
    assert f"from the -Inf of aten::log at {PROGRAMS}/stories.py:{marked_line('log_of_zero')[1]}" in run.err
    growth = [sample["largest"] for sample in found["learning_rate"]["history"]]
    assert growth == sorted(growth) and growth[-1] > 1e30 > growth[0]
    assert [one for one in run.report["findings"] if one["severity"] == "warning"] == []
    return found


@both_releases
def test_each_story_names_its_line_and_its_fix_is_silent(torch):
    found = told_stories(torch, "--nonfinite")
    assert [(one["name"], one["min"]) for one in found["angle"]["tensors"]] == [
        ("self", pytest.approx(1 + 1e-6)),
        ("result", None),
    ]
    torch.stories("fixed", flags="--nonfinite", launches=False).assert_clean()


def test_computing_with_an_assigned_nan_is_only_a_warning(torch):
    script = "import torch; x = torch.zeros(3); x[1] = torch.nan; x * 2"
    run = torch.run(torch.python, "-c", script, flags="--nonfinite", launches=False)
    assert (run.status, [one["severity"] for one in run.report["findings"]]) == (0, ["note", "warning"])


def test_reductions_on_a_device_tell_the_same(torch):
    """The CPU stands in for one."""
    told_stories(torch, "--nonfinite --stats --reduce-on device")
    torch.stories("fixed", flags="--nonfinite --reduce-on device", launches=False).assert_clean()
    script = """if 1:
        import torch
        x = torch.tensor([[4, -1], [0, 9.0]])
        x.T.rsqrt()"""
    run = torch.run(torch.python, "-c", script, flags="--nonfinite --stats --reduce-on device --sync")
    result = run.error["tensors"][1]
    assert (run.error["op"], run.error["first_index"], result["nan"], result["posinf"]) == (
        "aten::rsqrt",
        2,
        1,
        1,
    )
    assert [result[name] for name in ("min", "max", "mean")] == pytest.approx([1 / 3, 1 / 2, 5 / 12])
    assert run.error["capture"]


def test_a_capture_replays_and_the_reference_tells_input_from_precision(torch):
    run = torch.stories("masked_row", "zero_vector", "autocast", flags="--nonfinite --snapshot")
    masked, in_place, narrow = run.errors
    for finding, verdict in [(masked, "the input is at fault"), (narrow, "too large for float16")]:
        again = torch.replay(finding["capture"], "--reference")
        assert (again.status, again.error["op"], again.error["launch"]) == (66, finding["op"], 0)
        assert verdict in again.err and "the outputs are the same bytes" in again.err
    assert torch.contents(in_place["capture"])["self"]["input_is"] == "original"
    refused = torch("replay", masked["capture"], "--python", PYTHON)
    assert refused.returncode == 2 and "has no torch" in refused.stderr


def test_training_is_recorded_unchanged_and_no_tensor_lingers(torch):
    plain = torch.execute(torch.python, PROGRAMS / "scenes.py", "training")
    run = torch.scene("training", flags="--nonfinite --tensors")
    run.assert_clean()
    assert run.out == plain.stdout != ""
    launches = run.report["launches"]
    linears = [one for one in launches if one["op"] == "aten::linear"]
    assert [(one["step"], one["origin"]["module"], one["api"]) for one in linears] == [
        (step, "0", "torch") for step in range(3)
    ]
    assert [(one["name"], one["role"], one["shape"]) for one in linears[0]["tensors"]][1:] == [
        ("weight", "input", [4, 4]),
        ("bias", "input", [4]),
        ("result", "output", [4, 4]),
    ]
    backward = next(one for one in launches if one["op"] == "aten::tanh_backward")
    assert (backward["origin"]["module"], backward["backward"]["op"]) == ("2", "aten::tanh")
    *_, weight_update, _ = [
        one for one in launches if one["phase"] == "optimizer" and one["op"] == "aten::add_"
    ]
    assert {one["name"]: one["value"] for one in weight_update["arguments"]} == {"alpha": -0.01}
    result = torch(
        "export", run.folder, "-o", "out", "--launches", weight_update["launch"], "--sides", "outputs"
    )
    (path,) = (torch.cwd / "out").glob("*.npy")
    assert np.load(path).tobytes() == (torch.cwd / "weight.bin").read_bytes(), result.stderr

    chosen = torch.scene("training", flags="--stats --only 2 --steps 1").report["launches"]
    assert [(one["op"], one["step"]) for one in chosen if any(t["hash"] for t in one["tensors"])] == [
        ("aten::tanh", 1)
    ]


def assert_scaling_is_understood(torch):
    run = torch.scene("scaled", flags="--nonfinite", launches=False)
    assert [(lines_of(one)[0], one["step"]) for one in run.errors] == [
        (marked_line("incurable"), 8),
        (marked_line("hopeless"), 9 + 3),
    ]
    assert run.report["findings"][0]["source"] == "loss-scaling"


def test_loss_scaling_excuses_overflows_while_the_scale_can_shrink(torch):
    assert_scaling_is_understood(torch)


def test_a_data_loaders_worker_is_blamed(torch):
    run = torch.scene("loader", flags="--nonfinite")
    assert (run.out, lines_of(run.error)[0], len(run.report["processes"])) == (
        "4\n",
        marked_line("in_worker"),
        3,
    )


def test_what_is_opaque_is_inspected_or_listed(torch):
    run = torch.scene("opaque", flags="--nonfinite", launches=False)
    assert [lines_of(one)[0] for one in run.errors] == [
        marked_line("under_vmap"),
        marked_line("python_operator"),
    ]
    assert run.errors[1]["op"] == "scenes::root"
    reasons = " ".join(entry["reason"] for entry in run.report["unchecked"])
    assert all(word in reasons for word in ("meta tensors", "nested tensors", "torch.func"))


def test_a_compiled_region_is_checked_without_recompiling(torch):
    run = torch.scene(
        "compiled", flags="--nonfinite", env={"TORCHINDUCTOR_CACHE_DIR": str(torch.build / "tests/inductor")}
    )
    assert (run.status, run.error["op"]) == (66, "compiled region")
    assert marked_line("compiled") in [place_of(frame) for frame in run.error["origin"]["stack"]]
    assert [entry["op"] for entry in run.report["unchecked"]] == ["compiled region"]
    assert [one["op"] for one in run.report["launches"]].count("compiled region") == 3


def test_poison_is_caught_when_used_and_traced_to_its_allocation(torch):
    run = torch.scene("poisoned", flags="--poison", env=torch.planted())
    assert [lines_of(one) for one in run.errors] == [
        [marked_line("uses_rows"), marked_line("allocates_rows")],
        [marked_line("uses_skipped"), marked_line("skips_last")],
    ]
    assert {one["ancestors"][0]["source"] for one in run.errors} == {"poison"}


@pytest.mark.parametrize(
    ("op", "flags", "kind", "status"), [("crash", "", "fault", SEGV), ("spin", "--timeout 1", "hang", 66)]
)
def test_a_crash_or_hang_names_the_operator(torch, op, flags, kind, status):
    run = torch.scene("planted", op, flags=flags, env=torch.planted())
    assert (run.status, run.error["kind"], run.error["op"]) == (status, kind, f"planted::{op}")
    assert lines_of(run.error) == [marked_line("planted")]
    assert [one["op"] for one in run.error["before"]][-2:] == ["aten::add", "aten::arange"]
    again = torch.replay(run.error["capture"], "--import", torch.planted()["PLANTED"])
    assert (again.error["kind"], again.error["op"]) == (kind, f"planted::{op}")


def test_a_late_device_error_has_suspects_until_sync_settles_it(torch):
    late = torch.scene("planted", "fail_later", flags="--reduce-on device --sync", env=torch.planted()).error
    assert (late["op"], lines_of(late)) == ("planted::fail_later", [marked_line("planted")])
    vague = torch.scene("planted", "fail_later", flags="--reduce-on device", env=torch.planted()).error
    assert vague["op"] is None and "planted::fail_later" in [one["op"] for one in vague["suspects"]]
    assert "device-side assert" in vague["message"]


def test_start_up_leaves_python_as_it_was(torch):
    (torch.cwd / "sitecustomize.py").write_text("greeting = 'hello'\n")
    script = (
        "import json, sitecustomize as s, sys; print(json.dumps([s.greeting, sys.path, sorted(sys.modules)]))"
    )
    env = {"PYTHONPATH": str(torch.cwd)}
    run = torch.run(PYTHON, "-c", script, env=env)
    assert json.loads(run.out) == json.loads(torch.execute(PYTHON, "-c", script, env=env).stdout)


def test_an_adapter_that_cannot_be_built_says_so(torch):
    env = {"XDG_CACHE_HOME": str(torch.cwd), "CXX": "no-such-compiler"}
    run = torch.run(
        torch.python, "-c", "import torch; print(torch.ones(1).item())", flags="--nonfinite", env=env
    )
    (entry,) = run.report["unchecked"]
    assert (run.status, run.out) == (0, "1.0\n")
    assert "NO PYTORCH OPERATOR IS RECORDED" in entry["reason"] and "apt install g++" in entry["reason"]


def test_a_damaged_bridge_is_rebuilt_and_a_home_that_cannot_be_written_is_no_obstacle(torch):
    (torch.cwd / "file").touch()
    env = {"XDG_CACHE_HOME": str(torch.cwd / "file"), "TMPDIR": str(torch.cwd)}
    script = """if 1:
        import torch
        from _kautopsy_torch import build
        print(build.built_bridge(torch))
        torch.tensor(-1.0).log()"""
    whole = Path(torch.run(torch.python, "-c", script, launches=False).out.strip())
    damaged = torch.cwd / f"kautopsy-torch-{os.getuid()}" / whole.name
    damaged.parent.mkdir(mode=0o700)
    damaged.write_bytes(whole.read_bytes()[:20_000])
    # Copying stands in for half a minute of compiling.
    compiler = torch.cwd / "compiler"
    compiler.write_text(f"#!/bin/sh\nhead -c -32 {shlex.quote(str(whole))} > bridge.so\n")
    compiler.chmod(0o755)
    run = torch.run(
        torch.python, "-c", script, flags="--nonfinite", env=env | {"CXX": shlex.quote(str(compiler))}
    )
    assert (run.error["op"], damaged.read_bytes()) == ("aten::log", whole.read_bytes())


def test_a_real_model_trains_and_generates_the_same_and_a_planted_bug_is_found(torch):
    program = PROGRAMS / "language_model.py"
    plain = torch.execute(torch.python, program)
    run = torch.run(torch.python, program, flags="--nonfinite", launches=False)
    run.assert_clean()
    assert run.out == plain.stdout != ""
    error = torch.run(torch.python, program, "bug", flags="--nonfinite", launches=False).error
    assert (error["op"], error["step"], error["origin"]["module"]) == (
        "aten::sqrt",
        1,
        "transformer.h.3.mlp.act",
    )
    assert lines_of(error) == [marked_line("planted_activation")]


def torchrun(torch, ranks=4):
    return [
        torch.python,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={ranks}",
    ]


def test_the_rank_where_a_nan_began_is_blamed(torch):
    run = torch.run(*torchrun(torch), PROGRAMS / "scenes.py", "ranks", "nan", flags="--nonfinite")
    assert (run.error["rank"], run.error["step"], lines_of(run.error)) == (
        2,
        2,
        [marked_line("rank_makes_nan")],
    )
    received = [one for one in run.report["findings"] if one["source"] == "received"]
    # As if rank 2 had been on a host of its own.
    (moved,) = run.folder.glob("process-*-rank2")
    apart = moved.rename(torch.cwd / moved.name)
    assert [one["severity"] for one in torch.show(run.folder)["findings"]] == ["warning"] * 3
    apart.rename(moved)
    assert [one["rank"] for one in errors(torch.show(run.folder))] == [2]
    assert {(one["rank"], one["severity"]) for one in received} == {(0, "note"), (1, "note"), (3, "note")}
    places = [one["collective"] for one in run.report["launches"] if one["rank"] == 1 and one["collective"]]
    assert [(one["sequence"], one["member"], one["size"]) for one in places] == [
        (n, 1, 4) for n in range(len(places))
    ]


def test_a_nan_on_one_rank_does_not_explain_an_infinity_from_a_sum(torch):
    script = torch.cwd / "two_bugs.py"
    script.write_text("""import torch, torch.distributed as dist
dist.init_process_group("gloo")
torch.tensor(-1.0 if dist.get_rank() == 1 else 1.0).sqrt()
large = torch.full((4,), 3e38)
dist.all_reduce(large)
large - large
""")
    run = torch.run(*torchrun(torch), script, flags="--nonfinite", launches=False)
    assert (run.error["rank"], run.error["op"]) == (1, "aten::sqrt")
    assert [one["severity"] for one in run.report["findings"] if one["source"] == "received"] == [
        "warning"
    ] * 4


def test_the_rank_that_is_missing_from_a_collective_is_found(torch):
    run = torch.run(
        *torchrun(torch), PROGRAMS / "scenes.py", "ranks", "absent", flags="--timeout 4", launches=False
    )
    hang = run.error
    assert (run.status, hang["kind"], hang["rank"], hang["op"]) == (66, "hang", 2, "c10d::allreduce_")
    assert (hang["collective"]["waiting"], lines_of(hang)) == ([0, 1, 3], [marked_line("rank_sleeps")])


def among_pairs(torch, trouble, timeout=4):
    return torch.scene("pairs", trouble, flags=f"--timeout {timeout}", launches=False)


@both_releases
def test_a_deadlock_of_receives_is_reported_as_its_cycle(torch):
    hang = among_pairs(torch, "ring").error
    assert (hang["kind"], hang["rank"], lines_of(hang)) == ("hang", None, [marked_line("ring_receives")])
    first = hang["collective"]["chain"][0]["rank"]
    assert [one["rank"] for one in hang["collective"]["chain"]] == [(first + step) % 3 for step in range(3)]
    assert hang["collective"]["cycle_start"] == 0 and hang["message"].startswith("a deadlock: rank")


def test_a_chain_of_receives_leads_to_the_rank_that_does_not_send(torch):
    hang = among_pairs(torch, "absent").error
    assert (hang["rank"], hang["collective"]["cycle_start"]) == (2, None)
    assert lines_of(hang) == [marked_line("sender_sleeps")]
    assert "rank 1" in hang["message"] and "waits in c10d::recv_ for rank 2" in hang["message"]


def test_a_deadlock_in_a_subgroup_has_the_jobs_ranks_and_spares_those_at_a_barrier(torch):
    collective = among_pairs(torch, "subgroup").error["collective"]
    assert (collective["waiting"], collective["cycle_start"]) == ([1, 2], 0)


@pytest.mark.parametrize("scene", ["busy", "polite"])
def test_a_rank_that_is_busy_with_others_has_not_ended(torch, scene):
    """The polite ones run their exit handlers when the hang ends the job."""
    (missing,) = among_pairs(torch, scene).error["collective"]["missing"]
    assert (missing["rank"], missing["ended"]) == (1, False)


def test_a_receive_in_place_of_a_collective_has_its_line(torch):
    assert "scenes.py:{1}".format(*marked_line("receives_instead")) in among_pairs(torch, "mixed").err


@pytest.mark.parametrize("scene", ["patient", "listener"])
def test_a_receive_that_does_not_hold_up_the_program_is_no_hang(torch, scene):
    among_pairs(torch, scene, timeout=2).assert_clean()


def test_a_mismatched_collective_is_found_from_inside_mpirun(torch):
    folder = torch.new_folder()
    ranks = 'RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=4 exec "$@"'
    command = [
        torch.command,
        "run",
        "-o",
        folder,
        "--timeout",
        "4",
        "--",
        "sh",
        "-c",
        ranks,
        "sh",
        torch.python,
    ]
    options = ["--allow-run-as-root", "--oversubscribe", "-n", "4", "--mca", "oob_tcp_if_include", "lo"]
    torch.execute(
        "mpirun",
        *options,
        *command,
        PROGRAMS / "scenes.py",
        "ranks",
        "other",
        f"file://{torch.cwd}/meeting",
        stdin=subprocess.DEVNULL,
    )
    (found,) = [one for one in errors(torch.show(folder)) if one["collective"]]
    assert (found["rank"], lines_of(found)) == (2, [marked_line("rank_broadcasts")])
    assert [(one["rank"], one["op"]) for one in found["collective"]["missing"]] == [(2, "c10d::broadcast_")]
