"""msprobe's dumps: their entries and tensors, and where their first NaN came from."""

import json
import pickle

import numpy as np
import pytest
from dump_seeds import tensor_pickle, torch_archive
from dumps import INF, NAN, described, dump_json, entry, frame, npy, ops, put, reasons, scalar, write_msprobe
from harness import TOOLS, need
from pytorch import NEWEST

GOOD, BAD = [1, 2], [1, NAN]
LINEAR = "Module.blocks.7.mlp.Linear"


def saved(name, shape, dtype="torch.float32"):
    return {"type": "torch.Tensor", "dtype": dtype, "shape": list(shape), "data_name": name}


def blamed(run):
    return [(error["rank"], error["step"], error["op"]) for error in run.errors]


@pytest.mark.parametrize("form", ["by entry", "by stack"])
def test_an_entry_is_a_launch_with_its_values_line_and_module(cli, form):
    name = "Functional.linear.0.forward"
    weight = described([[1, 2], [3, 4]], md5="0A1B2C3D")
    data = {
        name: entry([[3, -4], None, scalar(2)], [[5]], extra=[[described([7])]], mode=scalar("fast")),
        f"{LINEAR}.forward.0": entry([[3, -4]], [[5]]) | {"parameters": {"weight": weight}},
        f"{LINEAR}.backward.0": {"input": [described([1])], "output": [described([2, 2])]},
        f"{LINEAR}.parameters_grad.0": {"weight": [weight]},
    }
    frames = [frame(9, file="/usr/lib/python3/site-packages/torch/nn/linear.py"), frame(12)]
    stacks = {name: frames} if form == "by entry" else {"0": [[name], frames]}
    parent = f"{LINEAR}.forward.0"
    parents = {name: parent} if form == "by entry" else {name: [parent, 0], "megatron_micro_step_number": 1}
    run = cli.imported(write_msprobe(cli.cwd / "dump", data, stacks, parents))
    run.assert_clean()
    assert ops(run) == list(data)
    call, module, backward, gradients = run.report["launches"]
    keys = ("name", "role", "dtype", "shape", "min", "max", "mean", "l2", "nan")
    assert [call["tensors"][0][key] for key in keys] == [
        "input.0",
        "input",
        "float32",
        [2],
        -4,
        3,
        -0.5,
        5,
        0,
    ]
    assert [one["name"] for one in call["tensors"][1:]] == ["input.extra.0.0", "output.0"]
    assert {one["name"]: one["value"] for one in call["arguments"]} == {"input.2": 2, "input.mode": "fast"}
    assert [(one["file"], one["line"]) for one in call["locations"]] == [("/home/user/model.py", 12)]
    assert {one["origin"]["module"] for one in run.report["launches"]} == {"blocks.7.mlp"}
    assert [module["tensors"][1][key] for key in ("role", "hash")] == ["parameter", "crc32:0a1b2c3d"]
    assert (backward["phase"], gradients["tensors"][0]["role"]) == ("backward", "output")


def test_mindspore_names_exact_integers_and_missing_statistics(cli):
    def tensor(dtype, **facts):
        return {"type": "mindspore.Tensor", "dtype": dtype, "shape": [2]} | facts

    values = [
        tensor("Int64", Max=2**62 + 1, Min=0, Mean=None, Norm=None),
        tensor("Bool", Max=True, Min=False),
        tensor("BFloat16", md5="0x00000000000000ff"),
    ]
    data = {"Primitive.norm.RmsNorm.0.forward": entry(values, []), "Cell.net.Dense.forward.0": entry([], [])}
    run = cli.imported(write_msprobe(cli.cwd / "dump", data, framework="mindspore"))
    first, second = run.report["launches"]
    assert [(one["dtype"], one["max"], one["mean"], one["hash"]) for one in first["tensors"]] == [
        ("int64", 2**62 + 1, None, None),
        ("bool", 1, None, None),
        ("bfloat16", None, None, "xor:00000000000000ff"),
    ]
    assert (first["device"], second["origin"]["module"]) == ("mindspore", "net")
    assert "neither the statistics nor the contents" in reasons(run)[0]


def test_a_tree_has_ranks_and_steps_in_order(cli):
    for place in ("step10/rank1", "step2/rank1", "step10/rank", "step2/rank"):
        write_msprobe(cli.cwd / "dump" / place, {"Torch.abs.0.forward": entry([GOOD], [GOOD])})
    launches = cli.imported("dump").report["launches"]
    assert [(one["rank"], one["step"], one["launch"]) for one in launches] == [
        (0, 2, 0),
        (0, 10, 1),
        (1, 2, 0),
        (1, 10, 1),
    ]
    (alone,) = cli.imported("dump/step2/rank1/dump.json").report["launches"]
    assert (alone["rank"], alone["step"]) == (1, 2)


def test_npy_files_give_the_values(cli):
    values = np.arange(6).reshape(2, 3)
    arrays = [values.astype(name) for name in ("f2", "f8", "i1", "u4", "c8", "?", ">f4", ">i8")]
    arrays += [np.asfortranarray(values), np.float32(7), np.zeros((0, 2), "f")]
    for index, array in enumerate(arrays):
        put(cli.cwd / f"dump/dump_tensor_data/{index}.npy", npy(array))
    inputs = [saved(f"{index}.npy", array.shape, array.dtype.name) for index, array in enumerate(arrays)]
    run = cli.imported(write_msprobe(cli.cwd / "dump", {"Mint.cat.0.forward": entry(inputs, [])}))
    run.assert_clean()
    found = cli.arrays(run)
    for index, array in enumerate(arrays):
        np.testing.assert_array_equal(found[0, f"input.{index}"], array)
        assert run.report["launches"][0]["tensors"][index]["dtype"] == array.dtype.name


TORCH_FILES = """
import json, numpy, torch
x = torch.arange(24.0).reshape(2, 3, 4)
tensors = [x, x.permute(2, 0, 1), x[1, 1:, ::2], x[0, 0].expand(2, 4), x[1, 2, 3], x[:0]]
tensors += [torch.nn.Parameter(x), x.bfloat16(), x.half(), x.long(), x.bool(), x.to(torch.float8_e4m3fn)]
for index, tensor in enumerate([*tensors, x.T]):
    torch.save(tensor, f"{index}.pt", _use_new_zipfile_serialization=index < len(tensors))
    print(json.dumps([str(tensor.dtype), tensor.shape, tensor.double().flatten().tolist()]))
"""


def test_files_of_torch_save_give_the_values(cli):
    python = TOOLS / "torch" / NEWEST / "bin/python"
    need(python.exists(), f"conda-forge's pytorch-cpu {NEWEST}")
    folder = cli.cwd / "dump/dump_tensor_data"
    folder.mkdir(parents=True)
    facts = list(map(json.loads, cli.execute(python, "-c", TORCH_FILES, cwd=folder).stdout.splitlines()))
    inputs = [saved(f"{index}.pt", shape, dtype) for index, (dtype, shape, _) in enumerate(facts)]
    run = cli.imported(write_msprobe(folder.parent, {"Torch.cat.0.forward": entry(inputs, [])}))
    run.assert_clean()
    found = cli.arrays(run)
    assert len(found) == 13
    for index, (dtype, shape, values) in enumerate(facts):
        tensor = run.report["launches"][0]["tensors"][index]
        assert ("torch." + tensor["dtype"], tensor["max"]) == (dtype, max(values, default=None))
        if "float8" not in dtype:
            np.testing.assert_array_equal(found[0, f"input.{index}"], np.reshape(values, shape))


def test_tensor_files_run_no_code_and_never_lead_outside(cli):
    dump, marker = cli.cwd / "dump", cli.cwd / "ran"

    class Trap:
        def __reduce__(self):
            return open, (str(marker), "w")

    secret = put(cli.cwd / "secret.npy", npy(np.full((2, 3), 777, "f")))
    files = {
        "trap.pt": (torch_archive(pickle.dumps(Trap(), 2)), "which is not run"),
        "trap.npy": (npy(np.array([Trap()])), "pickled objects"),
        "cut.pt": (torch_archive(tensor_pickle())[:-30], "truncated"),
        "beyond.pt": (torch_archive(tensor_pickle(strides=(2**40, 1))), "too few"),
        "cut.npy": (secret.read_bytes()[:-1], "truncated"),
        "other.npy": (npy(np.ones(5)), "its shape is [5], and dump.json says [2, 3]"),
    }
    for name, (contents, _) in files.items():
        put(dump / "dump_tensor_data" / name, contents)
    (dump / "dump_tensor_data/link.npy").symlink_to(secret)
    (dump / "linked").symlink_to(write_msprobe(cli.cwd / "outside", {"A.b.0.forward": entry([], [])}))
    causes = {name: cause for name, (_, cause) in files.items()} | {"absent.npy": "it is missing"}
    causes |= dict.fromkeys(["link.npy", "../../secret.npy", "/etc/x.npy"], "outside")
    inputs = [described(np.ones((2, 3)), data_name=name) for name in causes]
    run = cli.imported(write_msprobe(dump, {"Torch.cat.0.forward": entry(inputs, [])}))
    for (name, cause), reason in zip([*causes.items(), ("linked", "outside")], reasons(run), strict=True):
        assert name in reason and cause in reason
    (launch,) = run.report["launches"]
    assert {(one["max"], one["saved"]) for one in launch["tensors"]} == {(1, False)}
    assert not marker.exists()


STORY = {"Torch.abs.0.forward": entry([GOOD], [GOOD]), "Torch.log.0.forward": entry([GOOD], [BAD])}


@pytest.mark.parametrize(
    "contents",
    [
        "\ufeff" + dump_json(STORY).replace("\n", "\r\n"),
        dump_json(STORY).encode("utf-16"),
        dump_json(STORY).encode("utf-16-be"),
        "// Mine.\n" + dump_json(STORY).replace("\n }\n}", ",\n },\n}\n\n"),
        dump_json(STORY).replace("NaN", '"nan"'),
    ],
    ids=["windows", "utf-16", "no mark", "edited", "strict"],
)
def test_json_reads_the_same_however_it_was_saved(cli, contents):
    run = cli.imported(put(cli.cwd / "dump/dump.json", contents).parent)
    assert (ops(run), reasons(run), run.error["op"]) == (list(STORY), [], "Torch.log.0.forward")


def test_bad_json_is_named_with_its_cause_and_the_rest_imports(cli):
    cases = {
        "truncated: the JSON ends too early; the first 1 of its entries are imported": dump_json(STORY)[:-60],
        "line 2: it is not valid JSON": dump_json(STORY).replace('"task"', "task"),
        "nested deeper than the limit of 64": '{"data": {"a": ' + "[" * 100_000,
        "it is empty": "",
        'no object "data"': "{}",
        "no JSON object": "[]",
        "its keys were sorted": json.dumps({"data": {op: {} for op in STORY}, "task": "statistics"}),
        'its shape has the length "-1"': dump_json({"A.b.0.forward": entry([saved(None, [-1], "int8")], [])}),
    }
    for step, contents in enumerate(cases.values()):
        put(cli.cwd / f"dump/step{step}/rank0/dump.json", contents)
    put(write_msprobe(cli.cwd / "dump/step9/rank0", STORY) / "stack.json", '{"0": [')
    run = cli.imported("dump")
    assert (run.status, blamed(run)) == (0, [(0, 9, "Torch.log.0.forward")])
    for step, cause in enumerate(cases):
        assert f"step{step}/rank0/dump.json" in reasons(run)[step] and cause in reasons(run)[step]
    assert "stack.json" in reasons(run)[-1] and "truncated" in reasons(run)[-1]


def test_the_first_nan_is_one_error_and_masks_and_fresh_memory_are_none(cli):
    masked, softmax, module = [1, -INF], "Functional.softmax.0.forward", "Module.attn.Attention.forward.0"
    data = {
        "Torch.empty.0.forward": entry([scalar(3)], [[NAN] * 3]),
        "Tensor.copy_.0.forward": entry([[NAN] * 3, [1] * 3], [[1] * 3]),
        "Torch.full.0.forward": entry([scalar(INF)], [[INF]]),
        "Tensor.masked_fill.0.forward": entry([GOOD, scalar(-INF)], [masked]),
        softmax: entry([masked], [BAD]),
        "Torch.matmul.0.forward": entry([BAD], [[NAN] * 4]),
        module: entry([GOOD], [[NAN] * 4]),
        "Functional.softmax.0.backward": {"input": [described(GOOD)], "output": [described(BAD)]},
    }
    stacks = {softmax: [frame(15, "p = scores.softmax(-1)\x1b[2J")]}
    dump = write_msprobe(cli.cwd / "dump", data, stacks, dict.fromkeys(list(data)[3:6], module))
    run = cli.imported(dump)
    error = run.error
    assert (error["op"], error["origin"]["module"], error["locations"][0]["line"]) == (softmax, "attn", 15)
    assert [(one["value"], one["task"]["op"]) for one in error["ancestors"]] == [
        ("-Inf", "Tensor.masked_fill.0.forward")
    ]
    assert error["consequences"][0]["op"] == "Torch.matmul.0.forward"
    assert "15 | p = scores.softmax(-1)\\x1b[2J" in run.err
    assert [error["tensors"][1][key] for key in ("nan", "counts_exact", "max")] == [1, False, None]

    before = dict(list(data.items())[:4])
    cli.imported(write_msprobe(cli.cwd / "before", before)).assert_clean()


def test_an_aten_entry_is_judged_by_its_operator_and_not_its_overload(cli):
    entries = {
        "Aten.full.default.0.forward": entry([], [[-INF]]),
        "Aten.neg.default.0.forward": entry([[-INF]], [[INF]]),
        "Aten.div.Tensor.0.forward": entry([[0, 1], [0, 1]], [[NAN, 1]]),
    }
    run = cli.imported(write_msprobe(cli.cwd / "dump", entries))
    assert run.error["op"] == "Aten.div.Tensor.0.forward"


def test_a_backward_entry_has_the_line_and_module_of_its_forward_call(cli):
    forward, backward = "Torch.sqrt.3.forward", "Torch.sqrt.3.backward"
    data = {
        forward: entry([GOOD], [GOOD]),
        backward: {"input": [described(GOOD)], "output": [described(BAD)]},
    }
    dump = write_msprobe(cli.cwd / "dump", data, {forward: [frame(8)]}, {forward: f"{LINEAR}.forward.0"})
    error = cli.imported(dump).error
    assert (error["op"], error["locations"][0]["line"], error["origin"]["module"]) == (
        backward,
        8,
        "blocks.7.mlp",
    )


def test_a_dump_of_modules_alone_blames_the_innermost(cli):
    data = {
        "Module.a.norm.LayerNorm.forward.0": entry([GOOD], [[1, INF]]),
        "Module.a.out.Linear.forward.0": entry([[1, INF]], [BAD]),
        "Module.a.Block.forward.0": entry([GOOD], [BAD]),
    }
    error = cli.imported(write_msprobe(cli.cwd / "dump", data)).error
    assert (error["origin"]["module"], error["value"]) == ("a.norm", "+Inf")


def exchange(name, sent, received, **keywords):
    return {f"Distributed.{name}.0.forward": entry([sent], [received] if received else [], **keywords)}


def computed(name, source, result):
    return {f"Torch.{name}.0.forward": entry([source], [result])}


@pytest.mark.parametrize(
    ("ranks", "culprit"),
    [
        (
            [
                exchange("all_reduce", GOOD, BAD) | computed("mul", BAD, BAD),
                computed("abs", GOOD, GOOD) | computed("sqrt", GOOD, BAD) | exchange("all_reduce", BAD, BAD),
                exchange("all_reduce", GOOD, BAD),
            ],
            (1, 0, "Torch.sqrt.0.forward"),
        ),
        (
            [
                exchange("recv", GOOD, BAD, src=scalar(1)) | computed("mul", BAD, BAD),
                exchange("recv", GOOD, BAD, src=scalar(2)) | exchange("send", BAD, None, dst=scalar(0)),
                computed("sqrt", GOOD, BAD) | exchange("send", BAD, None, dst=scalar(1)),
            ],
            (2, 0, "Torch.sqrt.0.forward"),
        ),
        (
            [
                exchange("broadcast", GOOD, BAD, src=scalar(1)),
                computed("sqrt", GOOD, BAD) | exchange("broadcast", BAD, BAD, src=scalar(1)),
            ],
            (1, 0, "Torch.sqrt.0.forward"),
        ),
        ([exchange("all_reduce", GOOD, [1, INF])] * 2, (0, 0, "Distributed.all_reduce.0.forward")),
    ],
    ids=["all_reduce", "pipeline", "broadcast", "the sum overflows"],
)
def test_the_rank_that_made_the_nan_is_blamed_and_not_those_that_received_it(cli, ranks, culprit):
    for rank, data in enumerate(ranks):
        write_msprobe(cli.cwd / f"dump/step0/rank{rank}", data)
        write_msprobe(cli.cwd / f"dump/step1/rank{rank}", computed("matmul", BAD, BAD))
    run = cli.imported("dump")
    assert blamed(run) == [culprit]
    assert run.report["findings"][0] == run.error


def test_one_rank_alone_is_not_blamed_for_what_it_received(cli):
    run = cli.imported(write_msprobe(cli.cwd / "rank0", exchange("all_reduce", GOOD, BAD)))
    (finding,) = run.report["findings"]
    assert (finding["severity"], finding["source"]) == ("warning", "received")
    assert "import all ranks together" in finding["log"]
