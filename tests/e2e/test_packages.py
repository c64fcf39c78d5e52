"""What scripts/package.sh writes, used far from the checkout."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, TOOLS, need

pytestmark = [pytest.mark.slow, pytest.mark.once, pytest.mark.foreign]

# As root in a copy of the old system: runs a command there as nobody.
ENTER = """mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && mount --rbind /sys "$0/sys" &&
mkdir -p "$0$1" && mount --bind -o ro "$1" "$0$1" &&
exec chroot --userspec=65534:65534 "$0" \
env -i -C /home HOME=/home PATH=/home/venv/bin:/usr/bin:/bin sh -c "$2"
"""


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    # The workers of one run share it.
    done = (
        tmp_path_factory.getbasetemp().parent
        / f"packaged-{os.environ.get('PYTEST_XDIST_TESTRUNUID', os.getpid())}"
    )
    script = '[ -e "$0" ] || { "$1" && touch "$0"; }'
    subprocess.run(
        ["flock", f"{done}.lock", "sh", "-c", script, done, ROOT / "scripts/package.sh"], check=True
    )
    return ROOT / "dist"


def unpack(tool, dist, *names):
    for name in names:
        assert tool.execute("tar", "xf", dist / f"{name}-{platform.machine()}.tar.xz").returncode == 0
    return tool.cwd / "kautopsy/bin/kautopsy"


def test_the_wheels_are_small_and_deserve_their_tag(tool, dist):
    main, check = (next(dist.glob(f"{name}-*.whl")) for name in ("kautopsy", "kautopsy_check"))
    suite = next(dist.glob("kautopsy-device-suite-*"))
    megabytes = [path.stat().st_size / 1e6 for path in (main, check, suite)]
    assert megabytes[0] <= 12 and megabytes[1] <= 40 and sum(megabytes) < 55
    tool.env["PATH"] += f":{TOOLS}/portable/bin"  # for patchelf
    for wheel in (main, check):
        # The loader comes with the user's driver.
        command = [TOOLS / "venv/bin/auditwheel", "repair", "--exclude", "libOpenCL.so.1", "--only-plat"]
        result = tool.execute(*command, "--plat", f"manylinux_2_28_{platform.machine()}", wheel)
        assert result.returncode == 0, result.stdout


def test_what_is_loaded_into_a_program_shares_no_library_with_it(tool, dist):
    libraries = list(unpack(tool, dist, "kautopsy").parents[1].glob("lib/**/lib*.so*"))
    libraries += tool.cwd.glob("kautopsy/lib/kautopsy/bundled/kautopsy-libunwind*")
    assert len(libraries) > 5
    for library in libraries:
        needed = re.findall(r"NEEDED +(lib[^.]*)", tool.execute("objdump", "-p", library).stdout)
        assert set(needed) <= {
            "libc",
            "libm",
            "libdl",
            "librt",
            "libpthread",
            "libgcc_s",
            "libkautopsy-probe",
        }
        exported = tool.execute("nm", "-DCj", "--defined-only", library).stdout.splitlines()
        # Clang's code rounds to bfloat16 with two functions that older releases of libgcc lack.
        allowed = r"kautopsy|^c[lu][A-Z]|^OPENCL_|^(__)?cuda[A-Z]|^__trunc[sd]fbf2$"
        assert [name for name in exported if not re.search(allowed, name)] == []


def test_an_unprivileged_user_of_an_old_system_installs_the_wheels(tool, dist):
    need((TOOLS / "bullseye/installed").exists(), "root, for a copy of an old system")
    torch = TOOLS / "torch/2.5.1"
    system = tool.scratch / "system"
    assert tool.execute("cp", "-a", TOOLS / "bullseye", system).returncode == 0
    for path in (*dist.glob("*.whl"), ROOT / "examples/attention.py", ROOT / "examples/brighten.c"):
        shutil.copy(path, system / "home")
    shutil.copytree(ROOT / "examples/graph_runtime", system / "home/graph_runtime")
    # The old system's own PoCL cannot compile for newer processors.
    shutil.copytree(TOOLS / "drivers/pocl/etc/OpenCL", system / "etc/OpenCL", dirs_exist_ok=True)
    os.chown(system / "home", 65534, 65534)
    (system / "root").chmod(0o755)

    def run(script, status=0):
        result = tool.execute("unshare", "-m", "sh", "-c", ENTER, system, TOOLS, script, timeout=600)
        assert result.returncode == status, result.stdout
        return result.stderr + result.stdout

    run(f"{torch}/bin/python -m venv --system-site-packages venv && pip install --no-index kautopsy-*.whl")
    assert "aten::softmax at attention.py:15 made NaN" in run(
        "kautopsy run --nonfinite python attention.py", 66
    )
    run("cc -g brighten.c -lOpenCL -o brighten")
    assert "kautopsy[check]" in run("kautopsy check ./brighten", 2)
    run("pip install --no-index --find-links . 'kautopsy[check]'")
    # As the manual advises for a driver that brings a newer library than the system has.
    newer = f"LD_PRELOAD={TOOLS}/drivers/pocl/lib/libgcc_s.so.1"
    assert "at pixels[1000]; pixels holds 1000 floats, allocated at brighten.c:31" in run(
        f"{newer} kautopsy check ./brighten", 66
    )
    assert run(f"{newer} kautopsy doctor").endswith("Recording works.\n")
    run("""export PKG_CONFIG_PATH=$(echo $PWD/venv/lib/*/site-packages/kautopsy/native/lib/pkgconfig)
        cc graph_runtime/*.c $(pkg-config --cflags --libs kautopsy) -pthread -lm -o graph""")
    assert "error: fault" in run("kautopsy run ./graph fault; true")


def test_the_archives_check_a_program(tool, dist):
    command = unpack(tool, dist, "kautopsy", "kautopsy-check")
    result = tool.execute(command, "check", "--", tool.build / "examples/brighten")
    assert (result.returncode, "pixels[1000]" in result.stderr) == (66, True)


def test_a_git_url_installs_without_clang(torch, tmp_path_factory):
    assert torch.execute(torch.python, "-m", "venv", "--system-site-packages", "venv").returncode == 0
    python, command = (torch.cwd / "venv/bin" / name for name in ("python", "kautopsy"))
    # With the flags and the layout of the main build, so that ccache has most files.
    settings = ["-Cbuild-dir=build", "-Ccmake.define.KAUTOPSY_WERROR=ON", "-Ccmake.define.KAUTOPSY_CHECK=OFF"]
    clones = tmp_path_factory.mktemp("clones")
    env = {"XDG_CACHE_HOME": str(TOOLS.parent), "TMPDIR": str(clones), "CCACHE_BASEDIR": str(clones)}
    env |= {"CCACHE_NOHASHDIR": "1", "CC": "cc", "CXX": "c++"}
    install = [python, "-m", "pip", "install", *settings, f"git+file://{ROOT}"]
    assert torch.execute(*install, env=env, timeout=3000).returncode == 0
    assert "not installed" in torch.execute(command, "check", "true").stderr
    result = torch.execute(command, "run", "--nonfinite", "--", python, ROOT / "examples/attention.py")
    assert (result.returncode, "aten::softmax" in result.stderr) == (66, True)


def test_the_suite_runs_without_the_instrumenter_and_names_what_it_did(tool, dist):
    command = unpack(tool, dist, "kautopsy", "kautopsy-device-suite")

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

    tool.env["PYTEST_ADDOPTS"] = "--version"
    status, found = results()
    assert (status, found["counts"]) == (1, {"failed": 1})
