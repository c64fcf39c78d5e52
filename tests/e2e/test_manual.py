"""The manual's links lead somewhere, and its commands print what it shows."""

import doctest
import re
import shutil

import pytest
from harness import ROOT, TOOLS
from pytorch import with_triton

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OWN_FOLDERS = "bench|cmake|docs|examples|include|scripts|src|tests"


def name_of(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def targets(page):
    links = [link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in links]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_paths_exist(page):
    missing = [
        f"{path}#{anchor}"
        for path, anchor in targets(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    paths = re.findall(rf"`((?:{OWN_FOLDERS})/[\w./-]*)[` ]", prose(page))
    assert missing + [path for path in paths if not (ROOT / path).exists()] == []


def test_links_of_the_index_reach_every_page():
    index = ROOT / "docs/README.md"
    assert set(PAGES) - {path for path, _ in targets(index)} == {index}


def test_links_from_the_source_exist():
    files = [path for folder in OWN_FOLDERS.split("|") for path in (ROOT / folder).rglob("*")]
    texts = [path.read_text() for path in files if path.suffix in {".h", ".cpp", ".py", ".sh", ".cmake"}]
    named = {name for text in texts for name in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def apply_fix(folder, diff):
    header, *lines = diff.splitlines(keepends=True)
    path = folder / header.removeprefix("--- ").strip()
    old, new = ("".join(line[1:] for line in lines if line[0] in signs) for signs in (" -", " +"))
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


def follow(tool, page, env):
    """Does what a reader of the page would do in the project's root, on a copy of the examples."""
    shutil.copytree(ROOT / "examples", tool.cwd / "examples")
    (tool.cwd / "build").symlink_to(tool.build)
    status = 0
    for language, block in BLOCK.findall(page.read_text()):
        if language == "diff":
            apply_fix(tool.cwd, block)
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:] if language == "console" else []:
            command, _, shown = step.partition("\n")
            result = tool.execute("bash", "-c", f"exec 2>&1; (exit {status}); {command}", env=env)
            status, printed = result.returncode, result.stdout.replace(f"{ROOT}/", "")
            # Indentation is left out, so that an indented ... can stand for any lines.
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(shown, printed, flags), f"$ {command}\n{printed}"


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=name_of)
def test_commands_print_what_the_page_shows(torch, page):
    if "--simulate" in page.read_text():
        with_triton(torch)
    path = f"{torch.command.parent}:{torch.python.parent}:/usr/bin:/bin"
    follow(torch, page, {"PATH": path, "CUDA_PATH": str(TOOLS / "cuda")})
