"""Runs a captured operator alone."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import runpy
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

BAD_INPUT = 2


def refuse(reason: str) -> NoReturn:
    print(f"kautopsy: {reason}", file=sys.stderr)
    sys.exit(BAD_INPUT)


try:
    import torch
except ImportError:
    refuse(f"{sys.executable} has no torch; name an interpreter that has with --python")

from . import attach, reference  # noqa: E402
from .kernels import launches  # noqa: E402


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    if attach.bridge is None:
        refuse("the operator cannot be replayed without the adapter")
    attach.bridge.kautopsy_bridge_suspend(1)
    yield
    attach.bridge.kautopsy_bridge_suspend(-1)


def load_tensor(entry: dict[str, Any], files: dict[str, str | None], device: str) -> torch.Tensor:
    dtype, shape, strides = getattr(torch, entry["dtype"]), entry["shape"], entry["strides"]
    values = torch.zeros(shape, dtype=dtype)
    if (path := files.get(entry["tensor"])) and values.numel() > 0:
        values = torch.frombuffer(bytearray(Path(path).read_bytes()), dtype=dtype).reshape(shape)
    # Kernels depend on the strides, so the elements go back where they were.
    length = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    memory = torch.zeros(max(length, 0), dtype=dtype)
    places = torch.arange(memory.numel()).as_strided(shape, strides)
    width = values.element_size()
    flat = values.reshape(-1).view(torch.uint8)
    memory.view(torch.uint8).view(-1, width)[places.reshape(-1)] = flat.view(-1, width)
    target = "cpu" if entry["device"] == "cpu" and not shape else device or entry["device"]
    return memory.to(target).as_strided(shape, strides)


def load_value(value: Any, files: dict[str, str | None], device: str) -> Any:
    if isinstance(value, list):
        return [load_value(item, files, device) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return load_tensor(value, files, device)
    if "device" in value:
        return torch.device(device or value["device"])
    return complex(*map(float, value["complex"])) if "complex" in value else float(value["real"])


def load_extension(name: str) -> None:
    try:
        if name.endswith(".so"):
            torch.ops.load_library(name)
        elif name.endswith(".py"):
            runpy.run_path(name)
        else:
            importlib.import_module(name)
    except (ImportError, OSError) as error:
        refuse(f"--import {name}: {error}")


def find_operator(call: dict[str, Any]) -> Any:
    space, name = call["operator"].split("::")
    try:
        return getattr(getattr(getattr(torch.ops, space), name), call["overload"] or "default")
    except AttributeError:
        refuse(f"{call['operator']} is not registered; name the module, .py or .so that has it with --import")


def launch_kernel(call: dict[str, Any], files: dict[str, str | None], types: dict[str, str]) -> None:
    storages: dict[str, torch.UntypedStorage] = {}

    def load(value: Any) -> Any:
        if not isinstance(value, dict) or "tensor" not in value:
            return load_value(value, files, "")
        name = value["storage"]
        if name not in storages:
            contents = bytearray(
                Path(path).read_bytes() if (path := files.get(name)) else value["storage_size"]
            )
            loaded = torch.frombuffer(contents, dtype=torch.uint8) if contents else torch.empty(0)
            storages[name] = loaded.cuda().untyped_storage()
        tensor = torch.empty(0, dtype=getattr(torch, value["dtype"]), device="cuda")
        return tensor.set_(storages[name], value["offset"], value["shape"], value["strides"])

    with unrecorded():
        values = [load(value) for _, value in call["arguments"]]
    names = [(name, types.get(name, "Tensor")) for name, _ in call["arguments"]]
    launches.Kernel(call["operator"], call["ir"], names).launch(values, lambda: None)


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("kautopsy", "capture"):
        parser.add_argument(name)
    parser.add_argument("--device", default="")
    parser.add_argument("--import", dest="extensions", action="append", default=[])
    parser.add_argument("--reference", action="store_true")
    options = parser.parse_args()
    shown = json.loads(subprocess.check_output([options.kautopsy, "show", options.capture, "--json"]))
    call = json.loads(shown["programs"][0]["units"][0]["source"])
    files = {entry["arguments"]: entry["input"] for entry in shown["contents"]}

    if "ir" in call:
        launch_kernel(call, files, {one["name"]: one["type"] for one in shown["launches"][0]["arguments"]})
        return

    def load_arguments(device: str) -> dict[str, Any]:
        return {name: load_value(value, files, device) for name, value in call["arguments"]}

    with unrecorded():
        for extension in options.extensions:
            load_extension(extension)
        operator = find_operator(call)
        try:
            arguments = load_arguments(options.device)
        except (RuntimeError, AssertionError) as error:
            refuse(f"the tensors cannot be put on their device ({error}); choose another with --device")
    autocast = call["autocast"]
    device_type = (options.device or call["device"]).split(":")[0]
    with torch.autocast(device_type, getattr(torch, autocast)) if autocast else contextlib.nullcontext():
        result = reference.invoke(operator, arguments)
    if options.reference:
        with unrecorded():
            reference.compare(operator, load_arguments("cpu"), reference.outputs(operator, arguments, result))
