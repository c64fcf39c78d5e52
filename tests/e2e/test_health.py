"""The health of a training: its record, its exports and its plots."""

import csv
import json

import pytest
from harness import TOOLS, need
from pytorch import PROGRAMS

pytestmark = pytest.mark.foreign

ODD_NAME = "=1+1<b>.weight"
READ_EVENTS = """if 1:
    import json, sys
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    events = EventAccumulator(sys.argv[1]).Reload()
    tags = events.Tags()["scalars"]
    print(json.dumps({tag: {one.step: one.value for one in events.Scalars(tag)} for tag in tags}))"""
MANY_PARAMETERS = """if 1:
    import torch
    model = torch.nn.ParameterList(torch.ones(1) for _ in range(500))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(1500):
        model[0].sum().backward()
        optimizer.step()"""

ODD_NAMES = r"""if 1:
    import torch
    names = ["</script>", 'a,b"c', "a\nb", "a\0b", "a\0c", "\udcfe", "\udcff", "__proto__", "x" * 5000]
    model = torch.nn.ParameterDict({name: torch.ones(1) for name in names})
    sum(model.values()).backward()
    torch.optim.SGD(model.parameters(), 0.1).step()"""


def rows_of(torch, folder, *flags):
    result = torch("export", folder, "-o", "-", *flags)
    assert result.returncode == 0, result.stderr
    return list(csv.DictReader(result.stdout.splitlines()))


def assert_csv_has(torch, folder, logged):
    rows = rows_of(torch, folder)
    assert [(row["step"], row["skipped"], row["parameter"]) for row in rows if row["skipped"] == "1"] == [
        ("4", "1", "")
    ]
    assert len(rows) == 3 * (len(logged) - 1) + 1
    for row in rows:
        step = logged[int(row["step"])]
        assert (float(row["loss"]), float(row["loss_scale"])) == pytest.approx((step["loss"], step["scale"]))
        assert not row["parameter"].startswith("=")
        if row["parameter"]:
            weight, gradient, update = step["norms"][
                ODD_NAME if "1+1" in row["parameter"] else row["parameter"]
            ]
            assert (float(row["weight_norm"]), float(row["gradient_norm"])) == pytest.approx(
                (weight, gradient), rel=1e-4
            )
            # A large parameter's is an estimate.
            assert float(row["update_norm"]) == pytest.approx(
                update, rel=0.1 if row["parameter"] == "wide.weight" else 1e-4
            )
    chosen = rows_of(torch, folder, "--format", "health", "--steps", "2-3", "--tensor", "*.bias")
    assert [(row["step"], row["parameter"]) for row in chosen] == [("2", "wide.bias"), ("3", "wide.bias")]
    for flags, complaint in [("--steps 99", "matches no step"), ("--launches 1", "only by --steps")]:
        refused = torch("export", folder, "-o", "refused.csv", *flags.split())
        assert (refused.returncode, complaint in refused.stderr) == (2, True)


def assert_tensorboard_reads(torch, folder, logged):
    need((TOOLS / "audit-judges").is_dir(), "TensorBoard")
    assert torch("export", folder, "--format", "tensorboard", "-o", "board").returncode == 0
    read = torch.execute(
        torch.python, "-c", READ_EVENTS, "board", env={"PYTHONPATH": str(TOOLS / "audit-judges")}
    )
    scalars = json.loads(read.stdout)
    assert list(scalars["training/loss"].values()) == pytest.approx([step["loss"] for step in logged])
    assert list(scalars["training/skipped_steps"].values()) == [0] * 4 + [1] * 8
    assert scalars[f"gradient_norm/{ODD_NAME}"]["7"] == pytest.approx(
        logged[7]["norms"][ODD_NAME][1], rel=1e-4
    )


def assert_page_plots(torch, page, folder, logged):
    assert torch("report", folder, "-o", "health.html").returncode == 0
    page.open(torch.cwd / "health.html")
    ((loss, *marks),) = page.series("#loss-panel")
    assert [point["y"] for point in loss] == pytest.approx([step["loss"] for step in logged], rel=1e-3)
    assert page.texts("#loss-panel .legend span")[-2:] == ["warning", "skipped"]
    assert [[point["x"] for point in series] for series in marks[-2:]] == [[9], [4]]
    assert [point["y"] for point in page.series("#scale-panel")[0][0]] == [1024] * 5 + [512] * 7
    page.click("#health-measures button", "Weight")
    name, _, value = page.hover("#health-map", 0.98, 0.7).partition(", step 11: ")
    assert (name, float(value)) == (ODD_NAME, pytest.approx(logged[11]["norms"][ODD_NAME][0], rel=1e-3))
    assert "jumped from" in page.hover("#health-map", 0.81, 0.25)
    page.find("#health-map").click()
    page.settle()
    assert page.text("#layer-name") == "wide.bias"
    gradients = [step["norms"]["wide.bias"][1] for number, step in enumerate(logged) if number != 4]
    assert [point["y"] for point in page.series("#layer-panel")[0][1]] == pytest.approx(gradients, rel=1e-3)


def test_each_step_is_exported_and_plotted_as_the_program_saw_it(torch, page):
    run = torch.run(torch.python, PROGRAMS / "logged_training.py", 12, flags="--audit", launches=False)
    logged = [json.loads(line) for line in run.out.splitlines()]
    assert_csv_has(torch, run.folder, logged)
    assert_tensorboard_reads(torch, run.folder, logged)
    assert_page_plots(torch, page, run.folder, logged)

    (segment,) = run.folder.glob("process-*/health/kept/segment-*")
    segment.write_bytes(segment.read_bytes()[:600])
    damaged = torch("export", run.folder, "-o", "-")
    assert (damaged.returncode, segment.name in damaged.stderr) == (2, True)


def test_odd_names_stay_apart(torch, page):
    run = torch.run(torch.python, "-c", ODD_NAMES, flags="--audit", launches=False)
    assert len({row["parameter"] for row in rows_of(torch, run.folder)}) == 9
    assert torch("report", run.folder, "-o", "odd.html").returncode == 0
    assert "step 0" in page.open(torch.cwd / "odd.html").hover("#health-map", 0.9, 0.5)


@pytest.mark.slow
def test_old_steps_are_thinned_and_the_newest_are_all_there(torch):
    run = torch.run(torch.python, "-c", MANY_PARAMETERS, flags="--audit", launches=False)
    steps = [int(row["step"]) for row in rows_of(torch, run.folder, "--tensor", "0")]
    assert steps[:64] + steps[-200:] == [*range(64), *range(1300, 1500)]
    assert [step for step in steps if 512 <= step < 640] == list(range(512, 640, 16))
