"""Programs whose work is done by libraries: generate(), a trainer, and frameworks that are not seen."""

import pytest
from harness import PYTHON, place_of, strict_json
from pytorch import PROGRAMS

pytestmark = pytest.mark.foreign

MODEL = """import torch
class Model(torch.nn.Module):
    def forward(self, values):
        return torch.nn.functional.embedding(values, torch.ones(4, 2))
"""
TRAINER = """def train(model, values, depth=60):
    return train(model, values, depth - 1) if depth else model(values)
"""
SCRIPT = """import torch, models, trainers
trainers.train(models.Model(), torch.tensor([4]))
"""


def install(tool, **modules):
    folder = tool.cwd / "site-packages"
    folder.mkdir()
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(source)
    return {"PYTHONPATH": str(folder)}


def generate(torch, *words, **options):
    return torch.run(torch.python, PROGRAMS / "passes.py", *words, **options)


def steps_of(run, op="aten::tanh"):
    return [launch["step"] for launch in run.report["launches"] if launch["op"] == op]


def test_each_pass_of_generate_is_a_step(torch):
    run = generate(torch, flags="--stats --steps 1")
    assert steps_of(run) == steps_of(run, "aten::argmax") == [0, 1, 2]
    inspected = [one for one in run.report["launches"] if any(tensor["hash"] for tensor in one["tensors"])]
    assert {launch["step"] for launch in inspected} == {1} and run.report["unchecked"] == []


def test_a_run_with_passes_compares_with_one_without(torch):
    plain, numbered = (generate(torch, word, flags="--stats") for word in ("unnumbered", "numbered"))
    assert steps_of(plain) == [0, 0, 0]
    result = strict_json(torch("compare", plain.folder, numbered.folder, "--json").stdout)
    assert (result["outcome"], result["unchecked"]) == ("identical", [])


def test_generating_leaves_the_steps_of_training_alone(torch):
    assert steps_of(generate(torch, "train")) == [0, 0, 0, 0, 1, 2, 2, 2]


def test_the_line_of_a_librarys_model_follows_the_users(torch):
    (torch.cwd / "train.py").write_text(SCRIPT)
    run = torch.run(torch.python, "train.py", env=install(torch, models=MODEL, trainers=TRAINER))
    (error,) = run.errors
    assert [place_of(one) for one in error["locations"]] == [("train.py", 2), ("models.py", 4)]
    assert "train.py:2 through models.py:4" in error["message"]
    assert "4 | return torch.nn.functional.embedding(" in run.err


@pytest.mark.parametrize("has_torch", [False, True])
def test_other_frameworks_are_listed_as_unseen(torch, has_torch):
    env = install(torch, jax="", onnxruntime="")
    command = (
        (torch.python, "-c", "import jax, torch, onnxruntime") if has_torch else (PYTHON, "-c", "import jax")
    )
    reasons = [entry["reason"] for entry in torch.run(*command, env=env).report["unchecked"]]
    assert [reason.partition(" is in the process")[0] for reason in reasons] == ["JAX", "ONNX Runtime"][
        : 1 + has_torch
    ]
