"""`with kautopsy.watch() as run:`"""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Literal

from . import _display, _marks
from ._blocks import Block, recording
from ._run import Json, Run
from ._stops import Stop, open_debugger


class WatchedRun(Run):
    """The run of one block. It has its verdict once the block has ended, or has stopped at an error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = "kautopsy: the block has not ended yet"

    def _take_verdict(self, report: Json, text: str) -> None:
        self._read(report)
        vars(self).pop("launches", None)
        self._text = _display.with_cells(text, (one for found in self.findings for one in found.locations))
        self._text = self._text.rstrip()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in ("json", "findings", "errors", "unchecked"):
                raise AttributeError(f"a run has its `{name}` only once its block has ended")
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _display.as_html(self._text)


class FindingError(Exception):
    """A watched block has an error. The message is the verdict."""

    def __init__(self, run: WatchedRun) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        return repr(self.run).removeprefix("kautopsy: ")


def print_verdict(run: WatchedRun) -> None:
    with contextlib.suppress(OSError, ValueError):
        # In one piece, so that the verdicts of several ranks do not mix.
        print(f"{run!r}\n", end="", file=sys.stderr, flush=True)


class watch:
    """Records and inspects all threads inside the block, and the processes that it starts.

    It looks for NaNs and infinities unless another mode is named. `on_error` says what happens at the first
    error, and `output` is the folder for the run.
    """

    def __init__(
        self,
        *,
        nonfinite: bool | None = None,
        stats: bool = False,
        tensors: bool = False,
        on_error: Literal["report", "raise", "debug"] = "report",
        output: str | os.PathLike[str] | None = None,
    ) -> None:
        if nonfinite is None:
            nonfinite = not (stats or tensors)
        for name, value in {"nonfinite": nonfinite, "stats": stats, "tensors": tensors}.items():
            if value not in (False, True):
                raise TypeError(f"{name} is True or False, not {value!r}")
        if on_error not in ("report", "raise", "debug"):
            raise ValueError(f'on_error is "report", "raise" or "debug", not {on_error!r}')
        self._output = "" if output is None else os.fsdecode(output)
        if "\0" in self._output or (output is not None and not self._output):
            raise ValueError(f"output is the name of a folder, not {output!r}")
        self._modes = _marks.modes(nonfinite, stats, tensors)
        self._on_error = on_error
        self._block: Block | None = None

    def __enter__(self) -> WatchedRun:
        if self._block and self._block.is_open:
            raise RuntimeError("this watch is in use; call kautopsy.watch() for each block")
        self._stop: Stop | None = None
        self._has_stopped = False
        self._block = Block(
            self._modes, self._output, None if self._on_error == "report" else self._ask_to_stop
        )
        self._run = WatchedRun(self._block.path)
        return self._run

    def _ask_to_stop(self) -> None:
        if not self._has_stopped and not (self._stop and self._stop.frame):
            self._stop = Stop(self._stop_at_error, may_raise=self._on_error == "raise")

    def _stop_at_error(self, frame: FrameType) -> None:
        __tracebackhide__ = True
        if not self._block or not self._block.is_open:
            return
        self._run._take_verdict(*self._block.verdict(ends=False))
        # It may be suppressed.
        if not self._run.errors:
            return
        self._has_stopped = True
        if self._on_error == "raise":
            raise FindingError(self._run)
        print_verdict(self._run)
        open_debugger(frame)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        if not self._block or not self._block.is_open:
            return
        if self._stop:
            self._stop.cancel()
            self._stop.restore_tracer()
        # Where all of the program is recorded, it may yet catch the exception.
        if isinstance(error, Exception) and not recording.is_continuous:
            recording.torch.end_with(error)
        run = self._run
        run._take_verdict(*self._block.verdict(ends=True))
        if isinstance(error, FindingError) and error.run is run:
            return
        is_due = bool(run.errors) and error is None
        if is_due and self._on_error == "raise":
            raise FindingError(run)
        print_verdict(run)
        if is_due and self._on_error == "debug" and not self._has_stopped:
            Stop(open_debugger)
