"""Config files, and how they rank with variables and flags."""

import json

from stepping import Stepped, inspected, stepper, unchecked

OWN = """\
// Größen: what to watch
{
  "Stats": "Yes",
  "maxFindings": "3",  /* not more */
  "DISK_BUDGET": "1.5 GiB",
  "launches": [5.0, 1e2, "10 - 20",],
  "only": ["größe,1", "re:\\\\d"],
  "steps": null,
}"""

MSPROBE = {
    "task": "tensor",
    "dump_path": "dump folder",
    "rank": [0],
    "step": [],
    "level": "L2",
    "async_dump": False,
    "seed": 1234,
    "tensor": {"scope": [], "list": ["cal", "name-regex(hif|r.+)"], "data_mode": ["output"], "lists": []},
    "statistics": {"list": ["shift"], "summary_mode": "md5"},
}


def settings_from(tool, content, *flags, env=None):
    """What the program is given, and what kautopsy says."""
    (tool.cwd / "c.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    result = tool("run", "-o", tool.new_folder(), "--config", "c.json", *flags, "--", "env", env=env)
    pairs = (line.split("=", 1) for line in result.stdout.splitlines() if line.startswith("KAUTOPSY_"))
    given = {name.removeprefix("KAUTOPSY_").lower(): value for name, value in pairs if value}
    given.pop("probe", None)
    return {name: given[name] for name in given.keys() - {"output", "supervisor"}}, result


def test_a_file_is_read_however_it_was_saved(tool):
    expected = {
        "stats": "Yes",
        "max_findings": "3",
        "disk_budget": "1.5 GiB",
        "launches": "5.0,1e2,10 - 20",
        "only": '["größe,1","re:\\\\d"]',
    }
    for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]:
        for ending in ["\n", "\r\n", "\r"]:
            given, result = settings_from(tool, OWN.replace("\n", ending).encode(encoding))
            assert (given, "honoured" in result.stderr) == (expected, False)
    assert settings_from(tool, '{"every": 2} // 每两次'.encode("gbk"))[0] == {"every": "2"}


def test_flags_beat_variables_which_beat_the_file(tool):
    file = {"nonfinite": True, "stats": True, "tensors": True, "every": 2, "only": "a", "exclude": "a"}
    env = {"KAUTOPSY_EVERY": "3", "KAUTOPSY_ONLY": "b", "KAUTOPSY_STATS": "1"}
    given, _ = settings_from(tool, file, "--no-stats", "--tensors=off", "--only", "c", env=env)
    assert given == {
        "nonfinite": "true",
        "stats": "0",
        "tensors": "0",
        "every": "3",
        "only": "c",
        "exclude": "a",
    }


def test_acl_json(tool):
    layers = [{"layer": ["conv1", "a[0]"]}, {"model_name": "resnet", "layer": ["fc"]}]
    dump = {
        "dump_list": layers,
        "dump_path": "out",
        "dump_mode": "All",
        "dump_step": "0|3-5",
        "dump_data": "stats",
    }
    given, result = settings_from(
        tool, {"dump": dump | {"dump_stats": ["Max"], "dump_modes": ""}, "profiler": {}}
    )
    assert given == {"stats": "1", "sides": "both", "steps": "0,3-5", "only": r'["conv1","a\\[0]","fc"]'}
    assert all(f'"{key}" is not honoured' in result.stderr for key in ("model_name", "profiler"))
    for dump, expected in [
        ({"dump_list": [{}, {"layer": ["fc"]}]}, {"tensors": "1", "sides": "outputs"}),
        ({"dump_debug": "on", "dump_op_switch": "off", "dump_list": []}, {"nonfinite": "1"}),
        ({"dump_scene": "lite_exception"}, {"fault_dumps": "on"}),
    ]:
        given, result = settings_from(tool, {"dump": dump})
        assert (given, "honoured" in result.stderr) == (expected, False)
    result = settings_from(tool, {"dump": {"dump_mode": "both"}})[1]
    assert result.returncode == 2 and '"dump_mode": expected input or output or all' in result.stderr


def test_a_bad_file_is_refused_with_its_line(tool):
    for content, cause in [
        (b"", "c.json:1: it is empty"),
        (b"[]", "c.json:1: expected an object"),
        (b'{\r\n"stats": true\r\n"every": 2}', "c.json:3: it is not valid JSON: missing a comma"),
        (b'{\n"stats": true', "c.json:2: it is truncated: the JSON ends too early"),
        (b'{\n\n"every": 0}', 'c.json:3: "every" is "0": expected a whole number from 1'),
        (b'{"every": 2,\n"Every": 3}', 'c.json:2: "Every": this key comes twice'),
        (b'{"every": [2]}', "expected one value"),
        (b'{"only": "gr\xf6\xdfe"}', "save the file as UTF-8"),
        (b'{"output": "C:\\dump"}', "a single backslash"),
        (b'{"task": "statistic"}', 'did you mean "statistics"?'),
        (b'{"step": ["6-4"]}', "ends before it starts"),
        (b"[" * 100_000, "limit of 16 levels"),
        (b" " * 2**21, "limit of 1M"),
    ]:
        _, result = settings_from(tool, content)
        assert (result.returncode, result.stdout, cause in result.stderr) == (2, "", True)
    for path, cause in [("missing", "No such file"), (".", "Is a directory"), ("/dev/zero", "limit of 1M")]:
        result = tool("run", "--config", path, "--", "true")
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_msprobes_tasks_become_modes(tool):
    for file, expected in [
        ({"dump_path": "x", "step": [1, "4-6"]}, {"stats": "1", "steps": "1,4-6"}),
        ({"task": "overflow_check"}, {"nonfinite": "1", "max_findings": "1"}),
        (
            {"task": "overflow_check", "overflow_check": {"overflow_nums": -1, "check_mode": "all"}},
            {"nonfinite": "1", "max_findings": "none"},
        ),
        ({"task": "nan_check", "dump_enable": False}, {"nonfinite": "1", "paused": "1"}),
    ]:
        given, result = settings_from(tool, file)
        assert (given, "honoured" in result.stderr) == (expected, False)
    given, result = settings_from(tool, {"task": "acc_check", "level": "L0", "nonfinit": 1, "\x1b[2J": 1})
    assert (given, "\x1b" in result.stderr) == ({}, False)
    for words in ['"task" is not honoured', '"level" is not honoured', 'did you mean "nonfinite"?']:
        assert words in result.stderr


def test_msprobes_file_works_with_a_supervisor_and_without(tool):
    (tool.cwd / "config.json").write_text(json.dumps(MSPROBE, indent=2))
    layers = {"OPENCL_LAYERS": str(tool.build / "lib/kautopsy/libkautopsy-opencl.so")}
    for command, env in [
        ([tool.command, "run", "--config", "config.json", "--"], {}),
        ([], {"KAUTOPSY_CONFIG": "config.json"} | layers),
    ]:
        program = Stepped(tool, *command, stepper(tool), env=env)
        program.launch("shift scale root")
        err = program.end()
        folder = (tool.cwd / "dump folder").rename(tool.new_folder())
        assert inspected(tool, folder) == {1: ["out"], 2: ["out"]}
        assert list(folder.glob("process-*/tensors/*"))
        reasons = sorted(unchecked(tool, folder))
        assert [reason.split('"')[1] for reason in reasons] == ["seed", "lists"]
        assert all(f"kautopsy: {reason}" in err for reason in reasons)
