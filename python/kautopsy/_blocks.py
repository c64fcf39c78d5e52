"""Turns recording on for a block of code. The process has one recording, and a verdict is a part of that."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import itertools
import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from . import _display, _marks, _unseen
from ._run import Json
from ._server import Server

MODE_VARIABLES = {
    _marks.NONFINITE: "KAUTOPSY_NONFINITE",
    _marks.STATS: "KAUTOPSY_STATS",
    _marks.TENSORS: "KAUTOPSY_TENSORS",
}


class Variables:
    """Those for the programs that a block starts. One that the program has changed is not taken back."""

    def __init__(self) -> None:
        self.changed: dict[str, tuple[str | None, str]] = {}

    def use(self, wanted: dict[str, str]) -> None:
        for name in self.changed.keys() - wanted.keys():
            before, ours = self.changed.pop(name)
            if os.environ.get(name) != ours:
                continue
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before
        for name in wanted.keys() - self.changed.keys():
            self.changed[name] = (os.environ.get(name), wanted[name])
            os.environ[name] = wanted[name]


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "/"


def torch_adapter(folder: Path) -> ModuleType:
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module("_kautopsy_torch.blocks")
    finally:
        sys.path.remove(str(folder))


class Recording:
    """That of this process, from its first block on."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.numbers = itertools.count(1)
        self.server: Server | None = None
        self.blocks: list[Block] = []
        self.folder = ""
        # Whether it was started under kautopsy, or in a block of its parent.
        self.is_continuous = False
        self.variables = Variables()
        self.block_variables: dict[str, str] = {}
        self.switched_on = 0
        self.forks_in_blocks: set[int] = set()
        self.unwatched_children: set[int] = set()
        self.listener = ctypes.CFUNCTYPE(None)(self.hear_of_error)

    def continue_in_child(self) -> None:
        if self.server:
            self.server.close()
        self.is_continuous |= bool(self.blocks)
        self.lock, self.server, self.blocks = threading.RLock(), None, []
        self.variables, self.switched_on = Variables(), 0

    def ask(self, verb: str, block: Block, *fields: str) -> list[str]:
        self.server = self.server or Server()
        return self.server.ask(verb, str(block.number), block.home or working_folder(), *fields)

    def begin(self, block: Block, output: str) -> Path:
        if not self.folder and os.environ.get("KAUTOPSY_OUTPUT"):
            self.folder, self.is_continuous = os.path.abspath(os.environ["KAUTOPSY_OUTPUT"]), True
        environment = (f"{name}={value}" for name, value in os.environ.items())
        path, *pairs = self.ask("begin", block, self.folder, output, *environment)
        try:
            if not self.blocks:
                self.wake(dict(zip(pairs[::2], pairs[1::2], strict=True)))
            self.blocks.append(block)
            self.probe.kautopsy_probe_begin_block(len(self.blocks) == 1 and not self.is_continuous)
            self.apply_modes()
            self.torch.enter()
        except BaseException:
            self.end(block)
            with contextlib.suppress(OSError):
                self.ask("drop", block)
            raise
        return Path(path)

    def wake(self, recording_variables: dict[str, str]) -> None:
        watchers = f"{os.environ.get('KAUTOPSY_WATCHERS', '')} {os.getpid()}".strip()
        self.block_variables = {} if self.is_continuous else recording_variables
        self.variables.use(self.block_variables)
        self.block_variables["KAUTOPSY_WATCHERS"] = watchers
        self.folder = recording_variables["KAUTOPSY_OUTPUT"]
        if not _marks.is_recording():
            raise OSError("kautopsy: this process cannot be recorded any more; start it with `kautopsy run`")
        if not self.is_continuous:
            # Those that the environment has turned on must rest between blocks too.
            self.switched_on = _marks.switches() & _marks.MODES
        probe = os.environ.get("KAUTOPSY_PROBE") or recording_variables["KAUTOPSY_PROBE"]
        self.probe = ctypes.CDLL(probe)
        self.probe.kautopsy_probe_certain_errors.restype = ctypes.c_uint64
        self.torch = torch_adapter(Path(probe).with_name("python")).Blocks(self.listener)
        self.unwatched_children = _unseen.child_processes().keys() - self.forks_in_blocks

    def apply_modes(self) -> None:
        """Blocks may overlap in any order, so each change asks them all."""
        asked = [mode for mode in MODE_VARIABLES if any(block.modes & mode for block in self.blocks)]
        wanted = sum(asked)
        _marks.call("set_switches", self.switched_on & ~wanted, False)
        self.switched_on = self.switched_on & wanted | wanted & ~_marks.switches()
        _marks.call("set_switches", wanted, True)
        self.probe.kautopsy_probe_bequeath_modes(*(wanted & mode for mode in MODE_VARIABLES))
        variables = self.block_variables | {MODE_VARIABLES[mode]: "1" for mode in asked}
        if "KAUTOPSY_PAUSED" in os.environ:
            variables["KAUTOPSY_PAUSED"] = "0"
        self.variables.use(variables if self.blocks else {})

    def catch_up(self) -> list[str]:
        """Returns what was out of sight."""
        reasons: list[str] = self.torch.catch_up(
            any(block.modes & ~_marks.NONFINITE for block in self.blocks)
        )
        self.probe.kautopsy_probe_catch_up()
        return reasons + _unseen.late_runtimes() + _unseen.earlier_processes(self.unwatched_children)

    def end(self, block: Block) -> None:
        if block not in self.blocks:
            self.variables.use(self.block_variables if self.blocks else {})
            return
        self.blocks.remove(block)
        self.apply_modes()
        if self.blocks:
            return
        forks = {pid for pid, is_fork in _unseen.child_processes().items() if is_fork}
        self.forks_in_blocks = forks - self.unwatched_children
        self.torch.leave(rests=not self.is_continuous)
        if not self.is_continuous:
            self.probe.kautopsy_probe_rest()

    def hear_of_error(self) -> None:
        """The adapter calls this at the end of an operator."""
        count = self.probe.kautopsy_probe_certain_errors()
        for block in reversed(self.blocks):
            if block.thread == threading.get_ident() and block.on_error and count > block.errors_seen:
                block.errors_seen = count
                block.on_error()
                return


recording = Recording()
os.register_at_fork(after_in_child=recording.continue_in_child)


class Block:
    """It is open from when it is made. `on_error` must return at once, and run no operator.

    `home` takes the place of the working folder.
    """

    def __init__(
        self, modes: int, output: str = "", on_error: Callable[[], None] | None = None, home: str = ""
    ) -> None:
        self.modes, self.home, self.thread = modes, home, threading.get_ident()
        self.on_error: Callable[[], None] | None = None
        with recording.lock:
            self.number = next(recording.numbers)
            self.path = recording.begin(self, output)
            self.errors_seen: int = recording.probe.kautopsy_probe_certain_errors()
            self.on_error = on_error

    @property
    def is_open(self) -> bool:
        """Never in a forked child."""
        return self in recording.blocks

    def verdict(self, *, ends: bool) -> tuple[Json, str]:
        """As JSON, and as text."""
        with recording.lock:
            try:
                gaps = recording.catch_up()
            finally:
                if ends:
                    recording.end(self)
            try:
                report, text = recording.ask("end" if ends else "judge", self, *gaps)
            except (OSError, ValueError) as error:
                reason = f"the recording is lost: {str(error).removeprefix('kautopsy: ')}"
                lost = {"launch_count": 0, "findings": [], "unchecked": [{"op": None, "reason": reason}]}
                return lost, f"kautopsy: unchecked: {reason}\n"
            return json.loads(report), _display.without_runner(text)
