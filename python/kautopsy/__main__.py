"""The `kautopsy` command."""

import os
import signal
import sys
from pathlib import Path

from ._installation import command, instrumenter


def original_environment() -> dict[bytes, bytes]:
    """Python changes LC_CTYPE in the C locale, and the program would inherit that."""
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    return {name: value for name, _, value in (entry.partition(b"=") for entry in entries) if name}


def main() -> None:
    # Python ignores these, and the program would inherit that too.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    environment = original_environment()
    if found := instrumenter():
        environment[b"KAUTOPSY_INSTRUMENTER"] = os.fsencode(found)
    os.execve(command(), ["kautopsy", *sys.argv[1:]], environment)


def nvcc() -> None:
    sys.argv.insert(1, "nvcc")
    main()


if __name__ == "__main__":
    main()
