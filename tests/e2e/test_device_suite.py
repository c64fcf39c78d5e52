"""The archives of scripts/package.sh, and the suite in them."""

import json
import platform
import sys

import pytest
from harness import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.once, pytest.mark.foreign]


def test_the_archives_run_elsewhere_and_the_suite_names_what_it_did(tool):
    assert tool.execute(ROOT / "scripts/package.sh", timeout=3000).returncode == 0
    for name in ("kautopsy", "kautopsy-device-suite"):
        tool.execute("tar", "xf", ROOT / f"dist/{name}-{platform.machine()}.tar.xz")
    command = tool.cwd / "kautopsy/bin/kautopsy"
    assert "/kautopsy/lib/kautopsy/bundled/kautopsy-libfmt" in tool.execute("ldd", command).stdout.replace(
        "bin/../", ""
    )

    def results(*flags):
        suite = "kautopsy-device-suite/scripts/device_suite.py"
        status = tool.execute(
            sys.executable, suite, "--kautopsy", command, "--no-benchmarks", *flags
        ).returncode
        return status, json.loads((tool.cwd / "kautopsy-device-results.json").read_text())

    status, found = results("-k", "test_cuda or thousand")
    assert (status, found["machine"]["kautopsy"]) == (0, tool("--version").stdout.strip())
    assert found["counts"]["passed"] > 20
    assert any("has no torch" in test["details"] for test in found["tests"] if test["outcome"] == "skipped")

    (tool.cwd / "kautopsy/lib/kautopsy/cuda/libcuda.so.1").unlink()
    status, found = results("-k", "test_cuda")
    assert status == 1 and found["counts"]["failed"] > 20
