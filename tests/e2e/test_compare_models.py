"""`compare` on the ways in which one model is run, with programs/torch/generation.py and batches.py."""

import re

import numpy as np
import pytest
from comparing import compare, record, record_variants, verdict
from harness import marked_line, need
from pytorch import OWN_PYTHON, PROGRAMS
from test_watch import with_package

pytestmark = pytest.mark.foreign

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WAYS = ["again", "bfloat16", "eager", "no-cache", "padded"]
MISTAKES = {"eps": "post_attention_layernorm", "scale": "self_attn", "activation": "mlp"}
EVERY_PAIR = [f"{way}+{mistake}" for way in WAYS for mistake in MISTAKES]
SOME_PAIRS = ["bfloat16+scale", "eager+eps", "no-cache+activation", "padded+scale", "int8+activation"]


def generations(torch, flags, names):
    return record_variants(torch, flags, torch.python, PROGRAMS / "generation.py", "plain", *names)


def check_ways(torch, runs):
    """The reports, of which those with a mistake must name it, and the others agree."""
    reports = {name: compare(torch, runs["plain"], run) for name, run in runs.items() if name != "plain"}
    for name, report in reports.items():
        if mistake := name.partition("+")[2]:
            assert verdict(report)[2].startswith(f"model.layers.2.{MISTAKES[mistake]}"), name
        else:
            assert report["outcome"] in ("identical", "agree"), name
    return reports


def test_ways_to_generate_agree_and_a_mistake_in_one_layer_is_named(torch):
    runs = generations(torch, "--tensors", [*WAYS, "int8", *SOME_PAIRS, "padded+unmasked"])
    assert compare(torch, runs["plain"], runs.pop("padded+unmasked"))["outcome"] == "diverged"
    reports = check_ways(torch, runs)
    assert (reports["again"]["outcome"], reports["again"]["shapes"]) == ("identical", [])
    assert [note["cause"] for note in reports["no-cache"]["shapes"]] == ["cache"]
    padding = [(note["cause"], note["first"], note["last"]) for note in reports["padded"]["shapes"]]
    assert padding == [("rows", 1, 1), ("padding", 2, 7)]
    assert reports["padded+scale"]["first_divergence"]["arguments"][0]["name"] == "scale"
    assert compare(torch, runs["no-cache"], runs["padded"])["outcome"] == "agree"
    for name in ("no-cache", "bfloat16"):
        assert "statistics" not in torch("compare", runs["plain"], runs[name]).stdout
    assert torch("report", runs["plain"], runs["padded+scale"], "-o", "page.html").returncode == 0


def test_statistics_show_another_constant_and_say_what_they_cannot_compare(torch):
    runs = generations(torch, "--stats", ["bfloat16+scale", "no-cache", "padded", "seeded"])
    seeded = torch("compare", runs["plain"], runs["seeded"]).stdout.splitlines()
    assert seeded[0] == "kautopsy: setting: MKL_CBWR is not set in A and AUTO in B"
    assert [one["name"] for one in compare(torch, runs["plain"], runs["seeded"])["settings"][1:]] == [
        "torch.are_deterministic_algorithms_enabled()",
        "torch.initial_seed()",
    ]
    assert not any(b"a secret" in file.read_bytes() for file in runs["seeded"].rglob("segment-*"))
    assert verdict(compare(torch, runs["plain"], runs["bfloat16+scale"]))[1] == "argument"
    uncached = compare(torch, runs["plain"], runs["no-cache"])
    assert (uncached["outcome"], "only --tensors" in uncached["unchecked"][0]["reason"]) == (
        "undecided",
        True,
    )
    assert torch("compare", runs["plain"], runs["no-cache"], "--fail-on-undecided").returncode == 66
    padded = torch("compare", runs["plain"], runs["padded"])
    assert padded.returncode == 66
    assert "if a batch, padding or a cache explains the shapes" in padded.stdout
    assert not re.search(r"\binf\b", padded.stdout)


def test_the_modules_alone_name_the_same_layer(torch):
    others = ["encoded", "encoded+no-cache", "other-token", "bfloat16+other-token"]
    runs = generations(torch, "--tensors --level module", [*WAYS[1:], *SOME_PAIRS[:4], *others])
    cached, uncached, other_token, flipped = map(runs.pop, others)
    encoded = compare(torch, cached, uncached)
    assert (encoded["first_divergence"], [note["cause"] for note in encoded["shapes"]]) == (None, ["cache"])
    assert verdict(compare(torch, runs["plain"], other_token))[:2] == ("module::Embedding", "input")
    assert compare(torch, runs["plain"], flipped)["outcome"] == "undecided"
    check_ways(torch, runs)
    pairs = compare(torch, runs["plain"], runs["eager"], "--launches")["pairs"]
    assert all(pair["a"]["op"].startswith("module::") for pair in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--tensors", "--tensors --level module"])
def test_the_same_holds_for_a_real_model(torch, flags):
    download = f"""if 1:
        import huggingface_hub as hub
        print(hub.snapshot_download("{REAL_MODEL}", allow_patterns=["*.json", "model.safetensors"]))"""
    found = torch.execute(torch.python, "-c", download)
    need(found.returncode == 0, REAL_MODEL)
    torch.env["MODEL"] = found.stdout.strip()
    check_ways(
        torch, generations(torch, flags, [*WAYS, *(EVERY_PAIR if "module" in flags else SOME_PAIRS[:4])])
    )


def test_a_batch_is_compared_with_its_rows_and_with_ranks(torch):
    program = torch.python, PROGRAMS / "batches.py"
    names = ["plain", "row", "other-row", "centred", "centred+row", "train", "train+row"]
    runs = record_variants(torch, "--tensors", *program, *names, "train+clipped", "train+clipped+louder")
    row = compare(torch, runs["plain"], runs["row"])
    assert row["outcome"] == "agree" and "B has only row 2 of A" in row["shapes"][0]["message"]
    assert "combines rows" in row["notes"][0]["message"]
    other = compare(torch, runs["plain"], runs["other-row"])
    assert (other["outcome"], other["shapes"]) == ("diverged", [])
    mixed = compare(torch, runs["centred"], runs["centred+row"])
    assert verdict(mixed) == ("aten::mean", "shape", "1", marked_line("the rows are mixed"))
    assert compare(torch, runs["train"], runs["train+row"])["first_divergence"]["phase"] == "optimizer"
    louder = compare(torch, runs["train+clipped"], runs["train+clipped+louder"])
    assert verdict(louder)[3] == marked_line("the loss is scaled")

    ranks = compare(torch, runs["train"], record(torch, "--tensors", *program, "train+ranks")[0])
    assert (ranks["outcome"], [note["rank"] for note in ranks["shapes"]]) == ("agree", [0, 1])

    exported = torch.new_folder()
    assert torch("export", runs["train"], "-o", exported).returncode == 0
    small_tensors = {np.load(file).tobytes() for file in exported.glob("*.npy")}
    (pack,) = runs["train"].glob("*/tensors/*")
    assert len(small_tensors) > 50 and 512 * pack.stat().st_blocks <= 2 * sum(map(len, small_tensors))


def test_what_has_no_counterpart_is_judged_by_the_results(torch):
    program = torch.python, PROGRAMS / "batches.py"
    routed = ["routed", "routed+row", "routed+row+unsorted"]
    others = ["plain", "bare", "softmax", "stateful", "stateful+row", "normed", "eps"]
    runs = record_variants(torch, "--tensors", *program, *routed, *others)
    assert compare(torch, runs["plain"], runs["bare"])["outcome"] == "identical"
    forgotten = compare(torch, runs["softmax"], runs["bare"])
    assert forgotten["outcome"] == "undecided"
    assert "A ends with results that B does not have" in forgotten["unchecked"][0]["reason"]
    assert compare(torch, runs["stateful"], runs["stateful+row"])["outcome"] == "agree"
    assert verdict(compare(torch, runs["normed"], runs["eps"]))[:2] == ("aten::layer_norm", "argument")
    for level in (runs, record_variants(torch, "--tensors --level module", *program, *routed)):
        outcomes = [compare(torch, level["routed"], level[name])["outcome"] for name in routed[1:]]
        assert outcomes == ["agree", "diverged"]


@pytest.mark.skipif(OWN_PYTHON is not None, reason="the device suite has no source of the package")
def test_a_watched_block_leaves_out_nothing_inside_a_model(torch):
    program = """if 1:
        import sys, torch, kautopsy
        class Scaled(torch.nn.Linear):
            def forward(self, x):
                return self.last(self.first(x) * self.factors[0])
        model = Scaled(4, 4)
        model.first, model.last = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        for factor, folder in zip((1, 1.1), sys.argv[1:]):
            model.factors = [factor]
            with kautopsy.watch(tensors=True, output=folder):
                model(torch.ones(2, 4))"""
    runs = torch.new_folder(), torch.new_folder()
    result = torch.execute(
        torch.python, "-c", program, *runs, env=with_package(torch) | {"KAUTOPSY_LEVEL": "module"}
    )
    assert result.returncode == 0, result.stderr
    assert verdict(compare(torch, *runs))[:3] == ("module::Linear", "input", "last")


@pytest.mark.slow
def test_a_compiled_region_stands_for_its_operators(torch):
    names = ["plain", "compiled", "compiled+centred"]
    runs = record_variants(torch, "--tensors", torch.python, PROGRAMS / "batches.py", *names)
    assert compare(torch, runs["plain"], runs["compiled"])["outcome"] in ("identical", "agree")
    wrong = compare(torch, runs["plain"], runs["compiled+centred"])
    assert verdict(wrong)[:2] == ("compiled region", "other-operator")
