"""The native part, which a wheel carries inside the package."""

import importlib.util
import os
import shutil
from pathlib import Path


def prefix() -> Path:
    """Without a wheel, it is that of the `kautopsy` which records this process, or of the one in PATH."""
    own = Path(__file__).parent / "native"
    if own.is_dir():
        return own
    if probe := os.environ.get("KAUTOPSY_PROBE"):
        return Path(probe).parents[2]
    if found := shutil.which("kautopsy"):
        return Path(found).resolve().parents[1]
    raise FileNotFoundError("the kautopsy command is not installed, or not in PATH")


def command() -> Path:
    return prefix() / "bin/kautopsy"


def instrumenter() -> Path | None:
    """That of the wheel kautopsy_check, wherever it is installed."""
    package = importlib.util.find_spec("kautopsy_check")
    return Path(package.origin).with_name("kautopsy-instrument") if package and package.origin else None
