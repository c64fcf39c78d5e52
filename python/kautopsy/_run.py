"""A run as Python objects. Each has the whole of its JSON in `json`."""

from __future__ import annotations

import csv
import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._installation import command

if TYPE_CHECKING:
    from numpy.typing import NDArray

Json = dict[str, Any]


def ask(*arguments: object) -> str:
    result = subprocess.run(
        [command(), *map(str, arguments)], capture_output=True, text=True, errors="replace", check=False
    )
    if result.returncode != 0:
        raise ValueError(result.stderr.strip())
    return result.stdout


def fields_from(kind: type, source: Json, **made: object) -> Json:
    return {one.name: source.get(one.name) for one in fields(kind)} | made


@dataclass(frozen=True)
class Location:
    file: str | None
    line: int | None
    function: str | None


def shared_fields(source: Json) -> Json:
    locations = [Location(**fields_from(Location, one)) for one in source["locations"]]
    return {"locations": locations, "module": source["origin"]["module"], "json": source}


@dataclass(frozen=True)
class Tensor:
    """Its statistics are those after the launch, and None unless it was inspected."""

    name: str
    role: str
    dtype: str | None
    shape: list[int]
    min: float | None
    max: float | None
    mean: float | None
    l2: float | None
    nan: int | None
    posinf: int | None
    neginf: int | None
    json: Json = field(repr=False)
    _run: Path = field(repr=False)
    _launch: Json = field(repr=False)

    def numpy(self, *, before: bool = False) -> NDArray[Any]:
        """Its contents, if it was recorded with --tensors. `before` gives what the launch has overwritten."""
        import numpy as np

        contents = self.json["before"] if before and self.role == "inout" else self.json
        if not contents or not contents["saved"] or (before and self.role == "output"):
            raise ValueError(f"{self.name} was not saved; record with `kautopsy run --tensors`")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch) / "tensors"
            ask(
                "export",
                self._run,
                "-o",
                folder,
                "--launches",
                self._launch["launch"],
                "--ranks",
                self._launch["rank"] or 0,
            )
            with (folder / "index.csv").open(encoding="utf-8-sig", newline="") as index:
                wanted = (contents["hash"], self.dtype)
                rows = csv.DictReader(index)
                file = next(row["name"] for row in rows if (row["hash"].lstrip("'"), row["dtype"]) == wanted)
            array: NDArray[Any] = np.load(folder / file.lstrip("'"))
            return array if contents["unfinished"] else array.reshape(self.shape)


@dataclass(frozen=True)
class Launch:
    launch: int
    op: str
    api: str
    rank: int | None
    step: int | None
    range: str | None
    phase: str | None
    module: str | None
    locations: list[Location]
    tensors: dict[str, Tensor]
    json: Json = field(repr=False)


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    message: str
    op: str | None
    launch: int | None
    rank: int | None
    step: int | None
    count: int
    module: str | None
    locations: list[Location]
    capture: str | None
    json: Json = field(repr=False)


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._read(json.loads(ask("show", path, "--json")))

    def _read(self, report: Json) -> None:
        self.json = report
        self.findings = [
            Finding(**fields_from(Finding, one, **shared_fields(one))) for one in self.json["findings"]
        ]
        self.errors = [finding for finding in self.findings if finding.severity == "error"]
        self.unchecked: list[Json] = self.json["unchecked"]

    @functools.cached_property
    def launches(self) -> list[Launch]:
        """Read when first asked for, since there may be many."""

        def launch_from(source: Json) -> Launch:
            tensors = {
                one["name"]: Tensor(**fields_from(Tensor, one, json=one, _run=self.path, _launch=source))
                for one in source["tensors"]
            }
            return Launch(**fields_from(Launch, source, tensors=tensors, **shared_fields(source)))

        return [
            launch_from(one) for one in json.loads(ask("show", self.path, "--json", "--launches"))["launches"]
        ]


def open_run(path: str | os.PathLike[str]) -> Run:
    """Raises ValueError with the cause if the folder is no run."""
    return Run(Path(path).absolute())
