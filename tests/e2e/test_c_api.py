"""The C API, through the scenarios of programs/c_api.cpp and the example runtime."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from c_api import scenario
from harness import ROOT, errors

EXAMPLE_SOURCES = sorted((ROOT / "examples/graph_runtime").glob("*.c"))


def example(api, *words, **options):
    return api.run(api.build / "examples/graph_runtime", *words, **options)


def config_file(api, **keys):
    path = api.cwd / "config.json"
    path.write_text(json.dumps(keys))
    return path


def by_name(owner):
    return {tensor["name"]: tensor for tensor in owner["tensors"]}


def exported(api, folder, launch, tensor):
    target = api.new_folder()
    result = api("export", folder, "-o", target, "--launches", launch, "--tensor", tensor)
    assert result.returncode == 0, result.stderr
    (path,) = target.rglob("*.npy")
    return np.load(path)


def test_the_example_is_clean_and_its_launches_are_described(api):
    run = example(api, flags="--nonfinite --verbose")
    run.assert_clean()
    launches = run.report["launches"]
    assert [launch["launch"] for launch in launches] == list(range(56))
    assert {(launch["api"], launch["device"], launch["status"]) for launch in launches} == {
        ("c", "toy accelerator", "complete")
    }
    first, part = launches[14], launches[19]
    assert (first["op"], first["step"], first["range"], first["stream"]) == (
        "dense.affine",
        1,
        "inference",
        0,
    )
    assert first["described"]["originals"] == ["dense.mul", "dense.add"]
    assert Path(first["locations"][0]["file"]).name == "runtime.c"
    assert [(t["role"], t["dtype"], t["shape"], t["strides"], t["layout"]) for t in first["tensors"]] == [
        (role, "float32", [length], [1], "ND")
        for role, length in [("input", 64), ("output", 64), ("workspace", 16), ("parameter", 64)]
    ]
    # It was renumbered and given a new input.
    assert (launches[0]["described"]["key"]["task"], first["described"]["key"]["task"]) == (0, 4)
    address = first["tensors"][0]["address"]
    assert first["described"]["block"]["words"][0] == address != launches[0]["tensors"][0]["address"]
    assert (part["range"], part["described"]["key"]["thread"], part["described"]["model"]) == (
        "inference/epilogue",
        2,
        None,
    )
    assert "recorded norm.sqrt as task 1 on stream 1 of device 0, in model 2" in run.err
    assert "task 0 on stream 0 of device 0 is now task 4 on stream 0 of device 0" in run.err
    text = api("show", run.folder, "--launches").stdout
    assert re.search(r"14  dense.affine\(x=float32\[64\].*task 4 on stream 0.*step 1, in inference", text)


def test_the_examples_fault_shows_the_words_that_were_overwritten(api):
    run = example(api, "fault")
    fault, report = run.error, run.error["report"]
    assert (run.status, fault["kind"], fault["op"], fault["launch"]) == (1, "fault", "norm.sqrt", 8)
    assert (fault["error_code"], fault["device"], fault["stream"]) == (0x800000, "toy accelerator", 1)
    assert report["changed_words"] == [0]
    tensors = by_name(fault)
    assert tensors["x"]["address"] == report["block_after"]["words"][0] != report["block_before"]["words"][0]
    assert "failed with code 8388608" in tensors["x"]["problem"]
    assert (tensors["x"]["saved"], tensors["y"]["saved"], tensors["scratch"]["saved"]) == (False, True, True)
    assert Path(report["binary"]).read_bytes() == bytes([3, 0, 0, 0])
    assert [launch["op"] for launch in fault["before"]] == ["dense.affine"]
    assert (fault["capture"], fault["capture_problem"], fault["next"]) == (None, None, [])
    for fact in [
        "8388608 (0x800000)",
        "sqrt_f32, starts at 0x10000008, core type vector, 4 blocks",
        "key 16, 8 bytes",
        "0400000010000000",
        "CHANGED, address of x",
        f"thread {report['thread']}",
    ]:
        assert fact in run.err
    assert "task 1 on stream 1 (norm.sqrt)" in run.out


def test_the_examples_nan_is_traced_to_its_launch(api):
    run = example(api, "nan", flags="--nonfinite")
    error = run.error
    assert (run.status, error["kind"], error["op"], error["step"]) == (66, "nonfinite", "norm.sqrt", 2)
    assert (error["tensor"], error["first_index"], by_name(error)["x"]["min"]) == ("y", 37, -4)
    assert [later["op"] for later in error["consequences"]] == ["head.exp", "increment"]
    assert (error["next"], run.report["unchecked"]) == ([], [])
    # What a launch that was left out made is not said to come from the host.
    (ancestor,) = example(api, "nan", flags="--nonfinite --exclude Sqrt").error["ancestors"]
    assert ancestor["source"] == "uninspected"


@pytest.mark.parametrize("flags", ["", "--nonfinite --tensors"])
def test_the_examples_overflow_is_one_nonfinite_finding(api, flags):
    run = example(api, "overflow", flags=flags)
    error = run.error
    assert (run.status, error["kind"], error["source"], error["op"]) == (
        66,
        "nonfinite",
        "overflow",
        "head.exp",
    )
    assert by_name(error)["y"]["posinf"] == 1
    assert [later["op"] for later in error["consequences"]] == (["increment"] if flags else [])
    assert len(run.report["launches"][error["launch"]]["tensors"]) == 3


def test_the_example_switches_statistics_on_for_one_step(api):
    run = example(api, "stats")
    run.assert_clean()
    counted = {launch["step"] for launch in run.report["launches"] if launch["tensors"][0]["max"] is not None}
    assert counted == {2}
    assert re.findall("switches: (.*)", run.out) == ["recording", "recording stats", "recording"]


def test_the_example_starts_a_dump_by_itself(api):
    config = config_file(api, task="tensor", dump_path="dump", step=[2], tensor={"list": ["dense.mul"]})
    result = api.execute(api.build / "examples/graph_runtime", "dump", config)
    assert re.findall("switches: (.*)", result.stdout) == ["none", "recording tensors", "recording"]
    launches = api.show(api.cwd / "dump", "--launches")["launches"]
    assert [launch["launch"] for launch in launches if launch["tensors"][0]["saved"]] == [0, 7]
    assert api("export", api.cwd / "dump", "-o", "-", "--only", "dense.add").stdout.count("dense.affine") > 0
    assert np.array_equal(exported(api, api.cwd / "dump", 7, "y"), np.arange(2, 66, dtype="f") / 2 + 1)


@pytest.mark.foreign
def test_it_does_nothing_unless_asked(api):
    result = api.execute(api.build / "tests/c_api", "off", config_file(api, stats=True))
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    missing, no_folder = result.stdout.splitlines()
    assert "missing.json" in missing and "names no folder" in no_folder
    assert os.listdir(api.cwd) == ["config.json"]


def test_nonsense_gets_an_error_code(api):
    scenario(api, "nonsense", flags="--stats").assert_clean()


def test_older_and_newer_structs_work(api):
    (launch,) = scenario(api, "other_versions").report["launches"]
    assert (launch["op"], launch["described"]["model"]) == ("Older", None)
    assert [(t["name"], t["address"]) for t in launch["tensors"]] == [("input0", "0x40"), ("output0", "0x80")]


def test_a_task_comes_back_whole(api):
    run = scenario(api, "task_comes_back")
    assert run.out.splitlines() == [
        "FusedMatMul dense dense/MatMul dense/BiasAdd, mm_1 '' 12345678",
        "weight 5 10 [4] 'FRACTAL_NZ' at 256",
        "output0 2 10 [4] '' at 512",
    ]
    assert [tensor["address"] for tensor in run.report["launches"][0]["tensors"]] == ["0x100", "0x200"]


def test_the_live_task_wins_and_an_unknown_key_blames_nobody(api):
    aged, unlaunched, unloaded = scenario(api, "keys").errors
    for unknown, task in [(aged, 3), (unloaded, 2)]:
        assert (unknown["op"], unknown["launch"], unknown["culprit"], unknown["suspects"]) == (
            None,
            None,
            None,
            [],
        )
        assert unknown["report"]["key"]["task"] == task and "is unknown" in unknown["message"]
    assert (unlaunched["op"], unlaunched["launch"], unlaunched["report"]["key"]["context"]) == (
        "part",
        None,
        5,
    )


def test_a_launch_is_named_only_if_it_is_certain(api):
    vague, exact = scenario(api, "several_launches").errors
    assert (vague["op"], vague["launch"], vague["next"]) == ("looped", None, [])
    assert [suspect["launch"] for suspect in vague["suspects"]] == [1, 2]
    assert (exact["launch"], exact["error_code"], exact["count"]) == (2, -2, 3)


def test_a_launch_in_flight_wins_its_key(api):
    faults = scenario(api, "keys_in_flight").errors
    assert [(one["op"], one["launch"]) for one in faults] == [
        ("running", 0),
        ("unloaded", 1),
        ("misnamed", None),
    ]


def test_an_open_launch_of_a_killed_process_is_unchecked(api):
    (entry,) = scenario(api, "killed_with_open_launch", flags="--nonfinite").report["unchecked"]
    assert "ended before 1 of its launches" in entry["reason"]


def test_a_fault_prints_at_once_and_saves_what_can_be_read(api):
    folder = api.new_folder()
    process = api.start(
        api.command, "run", "-o", folder, "--", api.build / "tests/c_api", "fault_and_live_on"
    )
    first_line = process.stderr.readline()
    assert "failed with code 4294967297" in first_line and "(context 4, thread 9)" in first_line
    assert "\x1b" not in first_line + process.communicate()[1]
    (fault,) = errors(api.show(folder))
    assert (fault["report"]["changed_words"], fault["report"]["block_after"]["memory"]) == ([0], "host")
    assert "code -14" in by_name(fault)["output0"]["problem"]
    assert exported(api, folder, 0, "input0").tolist() == [[0, 3], [1, 4], [2, 5]]
    assert exported(api, folder, 0, "input1").tolist() == [9] * 4

    run = scenario(api, "fault_and_live_on", "no dumps")
    assert {tensor["problem"] for tensor in run.error["tensors"]} == {"fault dumps are off"}


def test_a_fault_prints_even_if_the_device_never_answers(api):
    process = api.start(
        api.command, "run", "-o", api.new_folder(), "--", api.build / "tests/c_api", "stuck_device"
    )
    assert "stuck failed with code 7" in process.stderr.readline()
    assert any("reading them had not ended" in line for line in process.stderr)


def test_unfinished_tensors_are_marked(api):
    result = api.execute(
        api.build / "tests/c_api", "unfinished", config_file(api, output="dump", tensors=True)
    )
    assert result.returncode == 0, result.stdout
    report = api.show(api.cwd / "dump", "--launches")
    seen = [
        (launch["step"], t["unfinished"], t["max"])
        for launch in report["launches"]
        for t in launch["tensors"]
    ]
    assert seen == [(5, True, 2)] * 3
    assert report["unchecked"] == [{"op": "cut", "reason": "output0: only 10 of its 16 bytes arrived"}]


@pytest.mark.foreign
def test_a_tensor_larger_than_the_allowed_memory_is_dumped(api):
    run = scenario(api, "larger_than_memory", flags="--tensors")
    assert run.report["unchecked"] == []
    ramp = np.arange(1024, dtype="f")
    for launch, name in enumerate(["output0", "workspace0"]):
        data = exported(api, run.folder, launch, name)
        assert data.nbytes == 192 << 20 and (data.reshape(-1, 1024) == np.roll(ramp, -launch)).all()


def test_nans_are_followed_by_address(api):
    run = scenario(api, "lineage", flags="--nonfinite")
    made, uploaded, again = run.errors
    assert (again["op"], again["ancestors"][0]["source"]) == ("after another", "upload")
    assert (made["op"], [later["op"] for later in made["consequences"]]) == ("maker", ["reverser"])
    assert (uploaded["op"], uploaded["ancestors"][0]["source"]) == ("after upload", "upload")
    assert {entry["op"] for entry in run.report["unchecked"]} == {"blind"}


def test_subscribers_hear_of_every_change(api):
    folder = api.new_folder()
    process = api.start(api.command, "run", "-o", folder, "--", api.build / "tests/c_api", "subscribers")
    assert process.stdout.readline() == "1\n"
    assert api("control", folder, "on", "--stats").returncode == 0
    assert process.stdout.readline() == "5\n"
    process.communicate()
    assert process.returncode == 0


def test_the_child_of_a_fork_records_its_own(api):
    launches = scenario(api, "forked").report["launches"]
    assert sorted((launch["op"], launch["launch"]) for launch in launches) == [
        ("child's", 0),
        ("parent's", 0),
    ]


@pytest.mark.parametrize(
    ("program", "word"),
    [("examples/graph_runtime", mode) for mode in ("fault", "nan", "overflow")]
    + [("tests/c_api", "threads")],
)
def test_threads_do_not_race(api, program, word):
    """With the thread sanitizer's build if there is one. Its programs find their own probe."""
    build = Path(os.environ.get("TSAN_BUILD", api.build))
    variables = {"KAUTOPSY_OUTPUT": "run", "KAUTOPSY_NONFINITE": "1", "KAUTOPSY_TENSORS": "1"}
    # libunwind is not instrumented, so its own synchronization cannot be seen.
    (api.cwd / "suppressions").write_text("called_from_lib:libunwind.so.8\n")
    variables["TSAN_OPTIONS"] = "halt_on_error=1:atexit_sleep_ms=0:suppressions=suppressions"
    result = api.execute(build / program, word, env=variables)
    assert (result.returncode, result.stderr) == (int(word == "fault"), ""), result.stdout + result.stderr
    assert len(errors(api.show(api.cwd / "run"))) == 1


def test_it_shares_a_journal_with_opencl(api):
    run = scenario(api, "with_opencl")
    run.assert_clean()
    assert len(run.report["processes"]) == 1
    assert [(x["api"], x["launch"], x["step"], x["range"]) for x in run.report["launches"]] == [
        ("opencl", 0, 3, "both"),
        ("c", 0, 3, "both"),
        ("opencl", 1, 3, None),
        ("c", 1, 3, None),
    ]


@pytest.mark.foreign
def test_an_installation_serves_c_programs_wherever_it_is_moved(api):
    def succeed(*command, **options):
        result = api.execute(*command, **options)
        assert result.returncode == 0, result.stdout
        return result.stdout

    succeed("cmake", "--install", api.build, "--prefix", api.scratch / "usr")
    prefix = shutil.move(api.scratch / "usr", api.scratch / "moved")
    library = prefix / "lib/libkautopsy.so"
    declared = set(
        re.findall(r"^\S.* (kautopsy_\w+)\(", (prefix / "include/kautopsy/kautopsy.h").read_text(), re.M)
    )
    assert set(succeed("nm", "-Dj", "--defined-only", library).split()) == declared
    assert "[libkautopsy.so.1]" in succeed("readelf", "-d", library)

    flags = succeed(
        "pkg-config", "--cflags", "--libs", "kautopsy", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    )
    succeed(
        "cc", "-std=c99", "-pedantic-errors", *EXAMPLE_SOURCES, *flags.split(), "-lm", "-o", "by_pkg_config"
    )
    sources = " ".join(f'"{path}"' for path in EXAMPLE_SOURCES)
    (api.cwd / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(user C)\nfind_package(kautopsy 0.1 REQUIRED)\n"
        f"add_executable(by_cmake {sources})\n"
        "target_link_libraries(by_cmake kautopsy::kautopsy m)\n"
    )
    succeed("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", ".")
    succeed("ninja")
    api.execute("./by_cmake", "fault", env={"KAUTOPSY_OUTPUT": "alone"})
    assert errors(api.show(api.cwd / "alone"))[0]["op"] == "norm.sqrt"

    # Under another installation's command, a program uses that one's probe.
    (prefix / "lib/kautopsy/libkautopsy-probe.so").write_text("of another release")
    run = api.run("./by_pkg_config", "fault", env={"LD_LIBRARY_PATH": f"{prefix}/lib"})
    assert run.error["op"] == "norm.sqrt"
    result = api.execute("./by_cmake", env={"KAUTOPSY_OUTPUT": "unused"})
    assert result.returncode == 0 and "nothing is recorded" in result.stderr
