"""A verdict as it is shown in a notebook or a test."""

import html
import linecache
import os
import re
import sys
from collections.abc import Iterable

from ._run import Location


def cell_name(file: str) -> str | None:
    """As in IPython's tracebacks."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name_of = getattr(getattr(shell, "compile", None), "format_code_name", None)
    words = name_of(file) if name_of else None
    return " ".join(words) if words else None


def with_cells(text: str, locations: Iterable[Location]) -> str:
    """A cell's file is on no disk, so the command knows neither its name nor its lines."""
    quotes = {}
    for location in locations:
        if location.file and location.line and (name := cell_name(location.file)):
            source = linecache.getline(location.file, location.line).strip()
            quotes[f"{name}:{location.line}"] = source
    text = re.sub(r"<[^<>\n]+>(?=:\d)", lambda file: cell_name(file[0]) or file[0], text)
    text = re.sub(r"[^\s(]+\.py(?=:\d)", lambda file: cell_name(os.path.abspath(file[0])) or file[0], text)
    lines = []
    for line in text.splitlines(keepends=True):
        lines.append(line)
        place = re.match(r"  (\S.{8}) (Cell [^:]+:\d+)", line)
        if place and (source := quotes.pop(place[2], "")):
            lines.append(f"{'':14}{source}\n")
    return "".join(lines)


def without_runner(text: str) -> str:
    """A stack need not go on into the frames that run a cell or a test."""
    runner = r"    \S*-packages/(IPython|_pytest)/\S+:\d+ in .*\n"
    return re.sub(rf"(?m)^{runner}(    \S.*\n)*", "", text)


def as_html(text: str) -> str:
    colours = {"error": "#d32f2f", "warning": "#b26a00", "unchecked": "#b26a00"}

    def styled(line: str) -> str:
        if not (heading := re.match(r"kautopsy: (\w*)", line)):
            return html.escape(line)
        return f'<b style="color: {colours.get(heading[1], "inherit")}">{html.escape(line)}</b>'

    return '<pre style="white-space: pre-wrap">' + "\n".join(map(styled, text.splitlines())) + "</pre>"
