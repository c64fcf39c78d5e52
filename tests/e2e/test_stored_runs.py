"""What the command prints for the runs in tests/samples. With --refresh, it becomes the expected output."""

import json
import shutil

import numpy as np
import pytest
from harness import ROOT, strict_json

SAMPLES = ROOT / "tests/samples"
EXPECTED = ROOT / "tests/expected"
TEXTS = {
    "version-1": ["show version-1", "show --launches version-1"],
    "numbers-1": ["show numbers-1", "show --launches numbers-1", "export numbers-1 -o -"],
    "check-1": ["show check-1", "show --launches check-1"],
    "tools-1": ["show tools-1", "show --launches tools-1"],
    "import-1": ["show import-1", "show --launches import-1", "compare import-1 import-1"],
    "torch-1": ["show torch-1"],
    "fates-1": ["show fates-1"],
    "audit-1": ["show audit-1", "export audit-1 -o - --steps 2-3"],
    "triton-1": ["show triton-1"],
    "cuda-1": ["show cuda-1"],
    "port-1": ["compare port-1-good port-1-bad", "compare --launches port-1-good port-1-bad"],
}
JSONS = {name: commands[0] for name, commands in TEXTS.items()} | {"version-1": "show --launches version-1"}
# Their wording may change, and the expected texts have it.
PROSE = {"message", "text", "next", "remedy"}


def printed(cli, command):
    for name in command.split():
        if (SAMPLES / name).is_dir():
            shutil.copytree(SAMPLES / name, cli.cwd / name, dirs_exist_ok=True)
    result = cli(*command.split())
    assert result.returncode in (0, 66), result.stderr
    folder = f"{cli.cwd}/"
    return result.stdout.replace(folder, "").replace(json.dumps(folder)[1:-1], "")


def changes(old, new, path=""):
    """Where `new` does more than add fields to `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}.{key} is gone"
            elif key not in PROSE:
                yield from changes(value, new[key], f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(*pair, f"{path}[{index}]")
    elif old != new:
        yield f"{path} was {old!r} and is {new!r}"


@pytest.mark.parametrize("name", TEXTS)
def test_the_text_is_as_expected(cli, request, name):
    text = "\n".join(f"$ kautopsy {command}\n{printed(cli, command)}" for command in TEXTS[name])
    path = EXPECTED / f"{name}.txt"
    if request.config.getoption("--refresh"):
        path.write_text(text)
    assert text == path.read_text(), "if this is meant, run with --refresh"


def test_packed_tensors_can_still_be_read(cli):
    printed(cli, "export fates-1 -o arrays --launches 0-9")
    assert any(np.array_equal(np.load(path), [-1, 4]) for path in (cli.cwd / "arrays").glob("*.npy"))


@pytest.mark.parametrize("name", JSONS)
def test_the_json_only_gains_fields(cli, request, name):
    text = printed(cli, f"{JSONS[name]} --json")
    path = EXPECTED / f"{name}.json"
    refreshes = request.config.getoption("--refresh")
    if path.exists() or not refreshes:
        assert list(changes(strict_json(path.read_text()), strict_json(text))) == []
    if refreshes:
        path.write_text(text)
