"""`compare` on other tools' dumps."""

import json

import numpy as np
import pytest
from comparing import compare, verdict
from dumps import described, entry, frame, npy, put, scalar, stored, write_msprobe, write_operator


def write_network(folder, change="", prefix="layers", activation="Functional.tanh", seed=0):
    """Four layers, as msprobe dumps them at the level "mix". The change is in the third."""
    numbers = np.random.default_rng(seed)
    x = numbers.standard_normal((16, 32), np.float32)
    data, stacks, parents = {}, {}, {}
    for layer in range(4):
        wrong = change if layer == 2 else ""
        weight, bias = numbers.standard_normal((32, 32), np.float32) / 5, numbers.standard_normal(32) / 5
        product = x @ (weight if wrong == "transposed" else weight.T) + (0 if wrong == "no-bias" else bias)
        if change == "noise":
            product *= 1 + 1e-7 * np.random.default_rng(layer).standard_normal(product.shape)
        hidden = np.tanh(product) * (1.02 if wrong == "kernel" else 1)
        axis = 0 if wrong == "axis" else -1
        y = np.exp(hidden) / np.exp(hidden).sum(axis, keepdims=True)
        operands = [x.tolist(), weight.tolist(), None if wrong == "no-bias" else bias.tolist()]
        calls = {
            "Functional.linear": entry(operands, [product.tolist()]),
            activation: entry([product.tolist()], [hidden.tolist()]),
            "Functional.softmax": entry([hidden.tolist()], [y.tolist()], dim=scalar(axis)),
        }
        if change == "noise":
            calls["Tensor.clone"] = entry([y.tolist()], [y.tolist()])
        module = f"Module.{prefix}.{layer}.Layer.forward.0"
        for line, (name, call) in enumerate(calls.items(), 10):
            name = f"{name}.{layer}.forward"
            data[name], stacks[name], parents[name] = call, [frame(line)], module
        data[module] = entry([x.tolist()], [y.tolist()])
        x = y
    return write_msprobe(folder, data, stacks, parents)


@pytest.mark.parametrize(
    ("change", "op", "reason", "line"),
    [
        ("transposed", "Functional.linear", "computation", 10),
        ("no-bias", "Functional.linear", "operand", 10),
        ("kernel", "Functional.tanh", "computation", 11),
        ("axis", "Functional.softmax", "argument", 12),
    ],
)
def test_a_mistake_is_found_in_statistics(cli, change, op, reason, line):
    report = compare(cli, write_network(cli.cwd / "a"), write_network(cli.cwd / "b", change))
    assert verdict(report) == (f"{op}.2.forward", reason, "layers.2", ("model.py", line))
    assert report["divergence_count"] == 1


def test_exact_takes_unequal_statistics_for_other_bits(cli):
    dumps = write_network(cli.cwd / "a"), write_network(cli.cwd / "b")
    (file,) = (cli.cwd / "b").rglob("dump.json")
    dump = json.loads(file.read_text())
    dump["data"]["Functional.tanh.2.forward"]["output"][0]["Norm"] *= 1 + 2e-7
    file.write_text(json.dumps(dump))
    assert compare(cli, *dumps)["outcome"] == "agree"
    assert verdict(compare(cli, *dumps, "--exact"))[0] == "Functional.tanh.2.forward"


def test_rounding_and_extra_operators_are_no_divergence(cli):
    report = compare(cli, write_network(cli.cwd / "a"), write_network(cli.cwd / "b", "noise"))
    assert (report["outcome"], report["matched"], report["unmatched_count"]) == ("agree", 16, 4)
    assert "statistics cannot show" in report["message"]


def test_a_port_with_other_names(cli):
    port = write_network(cli.cwd / "b", "kernel", "net.blocks", "NPU.fast_tanh")
    dumps = write_network(cli.cwd / "a"), port
    assert verdict(compare(cli, *dumps))[:3] == ("NPU.fast_tanh.2.forward", "other-operator", "net.blocks.2")
    put(cli.cwd / "names.csv", "layers,net.blocks\nFunctional.tanh,NPU.fast_tanh\nheads,tails\n")
    report = compare(cli, *dumps, "--map", "names.csv")
    assert (verdict(report)[0], report["matched"]) == ("NPU.fast_tanh.2.forward", 16)
    assert (report["unmatched"], report["unused_names"]) == ([], ["heads"])


def test_steps_and_ranks_are_paired(cli):
    for step in range(3):
        for rank in range(3):
            place, seed = f"step{step}/rank{rank}", 10 * step + rank
            write_network(cli.cwd / "a" / place, seed=seed)
            change = {(1, 1): "axis", (2, 0): "kernel"}.get((step, rank), "")
            if step > 0 and rank < 2:
                write_network(cli.cwd / "b" / place, change, seed=seed)
    report = compare(cli, "a", "b")
    assert [(one["step"], one["rank"]) for one in report["divergences"]] == [(1, 1), (2, 0)]
    reasons = " ".join(one["reason"] for one in report["unchecked"])
    assert "only A has step 0" in reasons and "of rank 2" in reasons


@pytest.mark.parametrize("gain", [1, 1.1])
def test_a_fused_operator_stands_for_its_original(cli, gain):
    x = np.linspace(-1, 2, 64, dtype=np.float32)
    write_operator(cli.cwd / "a", 1, "double", [stored(x)], [stored(2 * x)], kind="Mul")
    write_operator(cli.cwd / "a", 2, "relu", [stored(2 * x)], [stored(2 * x.clip(0))], kind="Relu")
    write_operator(
        cli.cwd / "a", 3, "exp", [stored(2 * x.clip(0))], [stored(np.exp(2 * x.clip(0)))], kind="Exp"
    )
    half = (2 * gain * x.clip(0)).astype(np.float16)
    write_operator(cli.cwd / "b", 7, "fusion", [stored(x)], [stored(half, original="relu")], kind="Fused")
    write_operator(cli.cwd / "b", 8, "exp", [stored(half)], [stored(np.exp(half))], kind="Exp")
    report = compare(cli, "a", "b")
    assert (report["matched"], [one["op"] for one in report["unmatched"]]) == (2, ["double"])
    assert [one["op"] for one in report["divergences"]] == ([] if gain == 1 else ["fusion"])


def test_an_overflow_of_a_narrow_type_is_told_as_such(cli):
    x = np.linspace(0, 12, 64, dtype=np.float32)
    for side, values in (("a", x), ("b", x.astype(np.float16))):
        with np.errstate(over="ignore"):
            write_operator(cli.cwd / side, 1, "exp", [stored(values)], [stored(np.exp(values))], kind="Exp")
    report = compare(cli, "a", "b")
    assert report["first_divergence"]["reason"] == "dtype"
    assert "float32 in A and float16 in B" in report["message"] and "+Inf only in B" in report["message"]


def test_names_stay_text(cli):
    name = "=HYPERLINK(1),\x1b[2J"
    for side, result in (("a", [1, 2]), ("b", [1, 3])):
        write_msprobe(cli.cwd / side, {name: entry([[1, 1]], [result])})
    result = cli("compare", "a", "b", "--launches", "--csv", "-")
    assert result.returncode == 66 and "\x1b" not in result.stdout + result.stderr
    assert "'=HYPERLINK(1)," in result.stdout


@pytest.mark.foreign
def test_tensors_need_not_fit_in_memory(cli):
    limit = 160 * 2**20
    values = np.ones(limit // 4 + 2**20, np.float32)
    output = described([1], shape=[values.size], data_name="y.npy")
    for side in "ab":
        write_msprobe(cli.cwd / "dump", {"Torch.exp.0.forward": entry([], [output])})
        put(cli.cwd / "dump/dump_tensor_data/y.npy", npy(values))
        assert cli("import", "dump", "-o", side).returncode == 0
        values[-5] = 1.5
    result = cli.execute("prlimit", f"--as={limit}", cli.command, "compare", "a", "b", "--json")
    assert result.returncode == 66
    elements = json.loads(result.stdout)["first_divergence"]["tensors"][0]["elements"]
    assert (elements["differing"], elements["worst"]["index"]) == (1, values.size - 5)


LAYER_MAPPING = """\
# The port's names, and then the original's
TopLayer:
  net.body: model
Block: &both
    "left": first (a remark)
    right: second
Stage: *both
Act:
  fast_tanh: tanh
"""


def write_branches(folder, root, names, activation="tanh", scale=1):
    """Two branches that differ only in their numbers, in the order of `names`."""
    data, parents = {}, {}
    for number, (name, x) in enumerate(names.items()):
        y = np.tanh(x) * (scale if name == "right" else 1)
        call, module = f"Functional.{activation}.{number}.forward", f"Module.{root}.{name}.Act.forward.0"
        data[call], parents[call] = entry([x], [y.tolist()]), module
        data[module] = entry([x], [y.tolist()])
    data[f"Module.{root}.Block.forward.0"] = entry([[1.0]], [[1.0]])
    return write_msprobe(folder, data, {name: [frame(3 + len(root))] for name in data}, parents)


def test_msprobes_layer_mapping(cli):
    small, large = [0.1, 0.2, 0.3], [0.5, 1.5, 2.5]
    original = write_branches(cli.cwd / "gpu", "model", {"first": small, "second": large})
    port = write_branches(cli.cwd / "npu", "net.body", {"left": small, "right": large}, "fast_tanh", 1.5)
    put(cli.cwd / "map.yaml", LAYER_MAPPING.replace("\n", "\r\n").encode("utf-16"))
    for runs, module in [((original, port), "net.body.right"), ((port, original), "model.second")]:
        report = compare(cli, *runs, "--map", "map.yaml")
        first = report["first_divergence"]
        assert (first["op"].startswith("Functional."), first["reason"]) == (True, "other-operator")
        assert (first["origin"]["module"], report["unused_names"]) == (
            module,
            ["Stage: left", "Stage: right"],
        )
    assert "Stage: left, which B does not have" in cli("compare", original, port, "--map", "map.yaml").stdout
    for text, cause in [
        ("Block:\n  a: [b]\n", "map.yaml:2: expected a name"),
        ("Block:\n  a: b\n c: d\n", "map.yaml:3: this is not YAML"),
        ("Block:\n  a: b\nc: d\n", "map.yaml:3: c stands among the classes"),
        ("Block:\n  a: b\n  a: c\n", "map.yaml:3: a is mapped to both b and c"),
        ("Block: " + "{a: " * 200_000, "map.yaml:1: expected a name"),
    ]:
        result = cli("compare", original, port, "--map", put(cli.cwd / "map.yaml", text))
        assert (result.returncode, cause in result.stderr) == (2, True)
