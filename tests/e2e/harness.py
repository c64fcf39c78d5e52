import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Where scripts/test.sh installs the extra drivers and tinygrad.
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kautopsy-dev"
PYTHON = sys.executable
SEGV = 128 + signal.SIGSEGV


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}; scripts/test.sh installs it")


def clean_environment():
    """Some tests run a pytest of their own, which must not take this one's options or role."""
    return {
        name: value for name, value in os.environ.items() if not name.startswith(("KAUTOPSY_", "PYTEST_"))
    }


def marked_line(name):
    """The file and line in tests/programs below the comment `@name`."""
    (place,) = [
        (path.name, number + 1)
        for path in (ROOT / "tests/programs").rglob("*.*")
        if path.suffix != ".pyc"
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.endswith((f"// @{name}", f"# @{name}"))
    ]
    return place


def faulting(tool, mode, at=3):
    """The variables for programs/faulting_layer.cpp."""
    layer = tool.build / "tests/libfaulting_layer.so"
    return {"OPENCL_LAYERS": str(layer), "FAULT_MODE": mode, "FAULT_AT": str(at)}


def with_instrumenter(tool, script):
    """The command of an installation whose instrumenter is this shell script."""
    prefix = tool.new_folder()
    shutil.copytree(tool.build / "lib", prefix / "lib", copy_function=shutil.copy)
    (prefix / "bin").mkdir()
    (prefix / "lib/kautopsy/kautopsy-instrument").write_text(f"#!/bin/sh\n{script}\n")
    return Path(shutil.copy(tool.command, prefix / "bin"))


def place_of(location):
    return Path(location["file"]).name, location["line"]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def errors(report):
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


@dataclass
class Run:
    status: int
    out: str
    err: str
    folder: Path
    report: dict

    @property
    def errors(self):
        return errors(self.report)

    @property
    def error(self):
        assert len(self.errors) == 1, self.err
        return self.errors[0]

    @property
    def capture(self):
        (path,) = [finding["capture"] for finding in self.report["findings"] if finding["capture"]]
        return path

    def assert_clean(self):
        assert (self.status, self.errors, self.report["unchecked"]) == (0, [], []), self.err


class Tool:
    def __init__(self, build, scratch, env, driver):
        self.build = build
        self.command = build / "bin/kautopsy"
        self.scenarios = build / "tests/scenarios"
        self.scratch = scratch
        self.env = env
        self.driver = driver
        self.started = []
        self.runs = 0

    def enter(self, caches):
        self.caches = caches
        self.cwd = self.scratch / f"{caches} caché"
        self.cwd.mkdir()

    def start(self, *command, env=None, **options):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [str(word) for word in command],
            env=self.env | (env or {}),
            errors="surrogateescape",
            start_new_session=True,
            # A shell ignores SIGINT for what it starts in the background, and that would be inherited.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **({"cwd": self.cwd} | streams | options),
        )
        self.started.append(process)
        return process

    def execute(self, *command, timeout=300, **options):
        process = self.start(*command, **options)
        out, err = process.communicate(timeout=timeout)
        print(err)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def __call__(self, *arguments, **options):
        return self.execute(self.command, *arguments, **options)

    def show(self, folder, *flags):
        result = self("show", folder, "--json", *flags)
        assert result.returncode == 0, result.stderr
        return strict_json(result.stdout)

    def new_folder(self):
        self.runs += 1
        return self.cwd / f"run {self.runs}"

    def record(self, verb, *arguments, launches=True, **options):
        folder = self.new_folder()
        result = self(verb, "-o", folder, *arguments, **options)
        report = self.show(folder, *(["--launches"] if launches else []))
        return Run(result.returncode, result.stdout, result.stderr, folder, report)

    def run(self, *command, flags="", **options):
        return self.record("run", *flags.split(), "--", *command, **options)

    def scenario(self, *words, **options):
        return self.run(self.scenarios, *words, **options)

    def check(self, *command, flags="", **options):
        return self.record("check", *flags.split(), "--", *command, **options)

    def check_scenario(self, *words, **options):
        return self.check(self.scenarios, *words, **options)

    def start_scenario(self, *words, flags="", **options):
        folder = self.new_folder()
        command = [self.command, "run", "-o", folder, *flags.split(), "--", self.scenarios, *words]
        return self.start(*command, **options), folder

    def replay(self, capture, *flags, **options):
        return self.record("replay", capture, *flags, **options)

    def contents(self, capture):
        """A capture's buffers, by the names of their arguments."""
        return {entry["arguments"]: entry for entry in self.show(capture)["contents"]}

    def kill_leftovers(self):
        for process in self.started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
