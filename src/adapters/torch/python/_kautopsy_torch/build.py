"""Compiles the bridge against the torch that is in use, once for each exact build of it."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

SOURCES = Path(__file__).parents[2] / "bridge"
DIGEST_SIZE = hashlib.sha256().digest_size


class Library(NamedTuple):
    title: str
    sources: tuple[str, ...]


BRIDGE = Library("the adapter", ("sites.cpp", "observer.cpp", "services.cpp", "python_frames.c"))
SIMULATED_DEVICE = Library("the simulated device", ("simulated_device.cpp",))


class Unusable(Exception):
    """Says why, and how to mend it."""


def library_folder(torch: ModuleType) -> Path:
    return Path(str(torch.__file__)).parent / "lib"


def fingerprint(torch: ModuleType, built: Library) -> str:
    library = (library_folder(torch) / "libtorch_cpu.so").resolve()
    status = library.stat()
    facts = (torch.__version__, str(library), status.st_size, status.st_mtime_ns, sys.version, sys.abiflags)
    digest = hashlib.sha256(repr(facts).encode())
    for source in [*sorted(SOURCES.glob("*.h")), *(SOURCES / name for name in built.sources)]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def include_flags(torch: ModuleType) -> list[str]:
    library = (library_folder(torch) / "libtorch_cpu.so").resolve()
    # conda keeps torch's headers beside its libraries, and pip inside the package.
    folders = [library_folder(torch).parent / "include", library.parents[1] / "include"]
    if not any((folder / "ATen/record_function.h").exists() for folder in folders):
        raise Unusable(f"torch's C++ headers are not in {folders[0]}; install torch with them")
    python = Path(sysconfig.get_paths()["include"])
    if not (python / "Python.h").exists():
        raise Unusable(f"Python.h is not in {python}; install Python's headers (`apt install python3-dev`)")
    return [flag for folder in [*folders, python] for flag in ("-isystem", str(folder))]


def torch_flags(torch: ModuleType) -> list[str]:
    flags = ["-std=c++20", f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}"]
    return [*flags, "-DKAUTOPSY_HAS_DISTRIBUTED"] if hasattr(torch._C, "_c10d_init") else flags


def compile_into(folder: Path, torch: ModuleType, built: Library) -> Path:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise Unusable(f"there is no compiler `{compiler[0]}`; install one (`apt install g++`) or set CXX")
    # One unit, since torch's headers take most of the time.
    for language in ("c", "cpp"):
        names = [name for name in built.sources if name.endswith(f".{language}")]
        (folder / f"all.{language}").write_text("".join(f'#include "{name}"\n' for name in names))
    common = [*compiler, "-O2", "-DNDEBUG", "-w", "-fPIC", "-fvisibility=hidden", f"-I{SOURCES}"]
    common += include_flags(torch)
    libraries = [f"-L{library_folder(torch)}", "-lc10", "-ltorch_cpu"]
    for arguments in (
        ["-x", "c", "-c", "all.c", "-o", "all.o"],
        [*torch_flags(torch), "-shared", "all.cpp", "all.o", *libraries, "-o", "bridge.so"],
    ):
        result = subprocess.run(
            [*common, *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if result.returncode != 0:
            lines = result.stderr.splitlines()
            cause = next((line for line in lines if "error" in line), f"status {result.returncode}")
            raise Unusable(f"it does not compile ({cause}); it needs GCC 11 or later, which CXX can name")
    return folder / "bridge.so"


def is_whole(bridge: Path) -> bool:
    """Loading a truncated library kills the process, so each ends with a digest of the rest."""
    try:
        contents = bridge.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(contents[:-DIGEST_SIZE]).digest() == contents[-DIGEST_SIZE:]


def cache_folders() -> Iterator[Path]:
    """The second is for a home that cannot be written."""
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "kautopsy-torch"
    with contextlib.suppress(OSError):
        folder = Path(tempfile.gettempdir()) / f"kautopsy-torch-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        # Another user may have made it, and what is in it gets loaded.
        if status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022:
            yield folder


def build_as(bridge: Path, torch: ModuleType, library: Library) -> None:
    bridge.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The ranks of a job come here together, and one builds. Where files cannot be locked, each does.
    with bridge.with_suffix(".lock").open("w") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if is_whole(bridge):
            return
        print(f"kautopsy: building {library.title} for torch {torch.__version__}, once", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=bridge.parent) as scratch:
            built = compile_into(Path(scratch), torch, library)
            contents = built.read_bytes()
            built.write_bytes(contents + hashlib.sha256(contents).digest())
            built.replace(bridge)


def built_bridge(torch: ModuleType, library: Library = BRIDGE) -> Path:
    name = f"{fingerprint(torch, library)}.so"
    problems = []
    for folder in cache_folders():
        try:
            if not is_whole(folder / name):
                build_as(folder / name, torch, library)
            return folder / name
        except OSError as error:
            problems.append(error)
    raise Unusable(f"{problems[0]}; set XDG_CACHE_HOME to a folder that can be written")
