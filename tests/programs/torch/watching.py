"""Programs that watch themselves. Each scene asserts what it sees, and the arguments name the scenes."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
import traceback
import warnings

import kautopsy


def broken(torch):
    loss = torch.tensor([-1.0, 4.0]).sqrt().sum()  # the line that every scene expects
    return loss.item()


BROKEN_LINE = broken.__code__.co_firstlineno + 1


def assert_broken(run):
    (error,) = run.errors
    assert (error.op, error.locations[0].line, error.count) == ("aten::sqrt", BROKEN_LINE, 1), run
    return error


def import_inside():
    with kautopsy.watch() as run:
        import torch

        broken(torch)
    assert_broken(run)


def default_device():
    import torch

    with torch.device("cpu"), torch.inference_mode(), kautopsy.watch() as run:
        broken(torch)
    assert_broken(run)


def each_block_has_its_verdict():
    import torch

    variables = dict(os.environ)
    runs = []
    for work in (broken, lambda torch: torch.ones(3).sum(), broken, lambda torch: None):
        with kautopsy.watch(nonfinite=True) as run:
            work(torch)
        runs.append(run)
        torch.ones(3).sum()
    first, healthy, again, idle = runs
    assert assert_broken(first).capture != assert_broken(again).capture
    assert os.path.isdir(again.errors[0].capture)
    assert (healthy.findings, healthy.unchecked, healthy.json["launch_count"]) == ([], [], 2), healthy
    assert [launch.op for launch in healthy.launches] == ["aten::ones", "aten::sum"]
    assert "NOTHING WAS RECORDED" in idle.unchecked[0]["reason"]
    assert kautopsy.open_run(first.path).json["findings"] == first.json["findings"]
    assert dict(os.environ) == variables


def nested():
    import torch

    with kautopsy.watch() as outer:
        with kautopsy.watch(tensors=True) as inner, kautopsy.range("doubling"):
            torch.arange(3.0) * 2
        broken(torch)
    assert_broken(outer)
    assert inner.errors == []
    last = inner.launches[-1]
    assert (last.range, last.tensors["result"].numpy().tolist()) == ("doubling", [0, 2, 4])


def nothing_outside():
    import torch

    with kautopsy.watch() as before:
        print(os.environ["KAUTOPSY_OUTPUT"], flush=True)  # it must go when the program ends
        torch.ones(1)
    broken(torch)
    assert not kautopsy.is_recording()
    with kautopsy.watch() as after:
        torch.ones(1)
    assert after.errors == []
    assert after.launches[0].launch == before.launches[0].launch + 1


def passes():
    import torch

    def generate(model):
        for _ in range(2):
            model(torch.ones(1)).argmax()

    model = torch.nn.Linear(1, 1)
    for _ in range(2):
        with kautopsy.watch(stats=True) as run:
            generate(model)
        assert [launch.step for launch in run.launches if launch.op == "aten::linear"] == [0, 1]


def steps():
    import torch

    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for name in ("a", "b"):
        torch.manual_seed(ord(name))
        with kautopsy.watch(stats=True, output=name) as run:
            for _ in range(2):
                (weight * 2).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
        assert {launch.step for launch in run.launches} == {0, 1}
        weight.data.fill_(1)


def threads():
    import torch

    with kautopsy.watch() as run:
        thread = threading.Thread(target=broken, args=(torch,))
        thread.start()
        thread.join()
    assert_broken(run)


def children():
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return 1

        def __getitem__(self, index):
            broken(torch)
            return index

    lasting = torch.utils.data.DataLoader(Samples(), num_workers=1, persistent_workers=True)
    for _ in range(2):
        with kautopsy.watch() as run:
            list(lasting)
        assert assert_broken(run).json["process"] != os.getpid()
        assert run.unchecked == [], run
    del lasting

    early = torch.utils.data.DataLoader(Samples(), num_workers=1, persistent_workers=True)
    list(early)
    with kautopsy.watch() as run:
        list(early)
    assert "started before the block" in run.unchecked[0]["reason"], run
    del early

    with kautopsy.watch() as run:
        if os.fork() == 0:
            with kautopsy.watch() as own:
                broken(torch)
            assert_broken(own)
            os._exit(0)
        assert os.wait()[1] == 0
    assert_broken(run)


def on_device():
    import torch
    from accelerator import device

    numbers = torch.full((4,), -1.0)
    graph, _ = device.capture(lambda: numbers + 1)
    with kautopsy.watch() as run:
        roots = numbers.sqrt()
        graph.replay()
    assert [error.op for error in run.errors] == ["aten::sqrt"], (run, roots)
    assert "a graph that was captured while nothing was recorded" in run.unchecked[0]["reason"]


def unaware():
    import torch

    broken(torch)


def program():
    with kautopsy.watch() as run:
        subprocess.run([sys.executable, __file__, "unaware"], check=True)
    assert_broken(run)


def raising():
    import torch

    def tracer(*_):
        return None

    sys.settrace(tracer)
    try:
        with kautopsy.watch(on_error="raise") as run:
            broken(torch)
            sys.exit("it went on")
    except kautopsy.FindingError as error:
        assert error.run is run and "aten::sqrt" in str(error)
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.name == "broken"
        ]
        assert set(lines) == {BROKEN_LINE + 1}, lines
    assert sys.gettrace() is tracer
    sys.settrace(None)
    assert_broken(run)

    def evaluate():
        with torch.no_grad():
            return torch.tensor(-1.0).sqrt().item()

    def evaluate_lazily():
        with torch.no_grad():
            return torch.tensor(-1.0).sqrt()

    for work in (evaluate, evaluate_lazily):
        with contextlib.suppress(kautopsy.FindingError), kautopsy.watch(on_error="raise"):
            float(work())
            sys.exit("it went on")
        assert torch.is_grad_enabled()

    # Another thread's error waits for the end.
    try:
        with kautopsy.watch(on_error="raise"):
            thread = threading.Thread(target=broken, args=(torch,))
            thread.start()
            thread.join()
    except kautopsy.FindingError as error:
        assert_broken(error.run)
    else:
        sys.exit("nothing was raised")


def discarding():
    import torch

    numbers = torch.tensor([-1.0, 1.0])

    def logarithm(is_masked):
        result = numbers.log()
        return torch.where(numbers > 0, result, 0) if is_masked else result

    with kautopsy.watch(on_error="raise") as run:
        logarithm(True).sum().item()
    assert [finding.severity for finding in run.findings] == ["note"], run

    has_ended = False
    with contextlib.suppress(kautopsy.FindingError), kautopsy.watch(on_error="raise") as run:
        kept = [logarithm(True), logarithm(False)]
        has_ended = True
    assert has_ended and [error.op for error in run.errors] == ["aten::log"], (run, kept)


def debugging():
    import torch

    with kautopsy.watch(on_error="debug") as run:
        broken(torch)
    assert_broken(run)


def crash():
    import torch

    with kautopsy.watch():
        torch.ones(1)
        ctypes.string_at(1)


def marks():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with kautopsy.inspect(), kautopsy.pause():
            kautopsy.step(1)
    (warning,) = caught
    assert "inspect() does nothing" in str(warning.message) and warning.filename == __file__


def bad_arguments():
    for arguments, kind in [
        ({"on_error": "ignore"}, ValueError),
        ({"nonfinite": "no"}, TypeError),
        ({"output": os.path.dirname(__file__)}, ValueError),
    ]:
        try:
            with kautopsy.watch(**arguments):
                sys.exit(f"{arguments} passed")
        except kind:
            assert not kautopsy.is_recording()


if __name__ == "__main__":
    for scene in sys.argv[1:]:
        globals()[scene]()
