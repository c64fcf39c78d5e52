import csv
import io
import json
import os
import signal
import stat

import numpy as np
import pytest
from harness import PYTHON, eventually

pytestmark = pytest.mark.foreign

SETUP = """
import sys
import numpy as np
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
def upload(array):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)
"""

TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "long": "int64",
    "ulong": "uint64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}

# Launch 0 reads random bits of each type, and launches 1 and 2 double three lanes of four.
PROGRAM = f"""{SETUP}
types = {TYPES}
parameters = ", ".join(f"global const {{name}}* {{dtype}}_" for name, dtype in types.items())
terms = " + ".join(f"{{dtype}}_[0]" for dtype in types.values() if dtype != "float16")
program = cl.Program(context, f'''
    kernel void gather({{parameters}}, global float* sum) {{{{
        sum[0] = {{terms}} + vload_half(0, float16_);
    }}}}
    kernel void dec1(global float4* x) {{{{ x[get_global_id(0)].xyz *= 2; }}}}
''').build()
given = np.load(sys.argv[1])
buffers = [upload(given[dtype]) for dtype in types.values()] + [upload(np.zeros(1, np.float32))]
program.gather(queue, (1,), None, *buffers)
x = upload(given["x"])
for _ in range(2):
    program.dec1(queue, (len(given["x"]),), None, x)
queue.finish()
"""


def record(tool, flags, env=None):
    random = np.random.default_rng(1)
    given = {
        dtype: np.frombuffer(random.bytes(1001 * np.dtype(dtype).itemsize), dtype) for dtype in TYPES.values()
    }
    given["x"] = random.standard_normal((50, 4), np.float32)
    np.savez(tool.cwd / "given.npz", **given)
    run = tool("run", *flags.split(), "--", PYTHON, "-c", PROGRAM, "given.npz", env=env)
    assert run.returncode == 0
    return given


def export(tool, *words, status=0, **options):
    result = tool("export", *words, **options)
    assert result.returncode == status, result.stderr
    return result


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def read_safetensors(path):
    """(dtype, shape, bytes) by name. It holds the file to the format's rules, and its data to alignment."""
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    assert raw[8:9] == b"{" and start % 8 == 0
    tensors, position = {}, 0
    for name, entry in sorted(json.loads(raw[8:start]).items(), key=lambda item: item[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        width = 1 if entry["dtype"] == "BOOL" else int(entry["dtype"].split("_")[0].lstrip("BCFIU")) // 8
        assert (begin, begin % width, end - begin) == (position, 0, width * np.prod(entry["shape"]))
        tensors[name] = entry["dtype"], entry["shape"], raw[start + begin : start + end]
        position = end
    assert start + position == len(raw)
    return tensors


def check_arrays(tool, given):
    export(tool, "-o", "all")
    files = {path.name.split(".", 1)[1]: path for path in (tool.cwd / "all").glob("*.npy")}
    expected = {f"opencl-launch-000000.gather.{dtype}_.before": given[dtype] for dtype in TYPES.values()}
    for launch, moment, factor in [(1, "before", 1), (1, "after", 2), (2, "before", 2), (2, "after", 4)]:
        expected[f"opencl-launch-00000{launch}.dec1.x.{moment}"] = given["x"] * np.float32([factor] * 3 + [1])
    export(tool, "-o", "all.safetensors")
    tensors = read_safetensors(tool.cwd / "all.safetensors")
    assert len(tensors) == len(files) == len(expected) + 1
    for name, array in expected.items():
        path = files[f"{name}.npy"]
        assert path.name.startswith("rank3-")
        assert path.read_bytes() == npy_bytes(array)
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        assert tensors[path.stem] == (dtype, list(array.shape), array.tobytes())

    index = rows_of((tool.cwd / "all/index.csv").read_text("utf-8-sig"))
    assert {row["name"] for row in index} == {path.name for path in files.values()}
    export(tool, "-o", "x.npy", "--launches", "2", "--sides", "outputs")
    assert (tool.cwd / "x.npy").read_bytes() == files["opencl-launch-000002.dec1.x.after.npy"].read_bytes()
    for path in [tool.cwd / "all", tool.cwd / "all.safetensors", tool.cwd / "x.npy", *files.values()]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def check_selection(tool):
    def chosen(flags, **options):
        rows = rows_of(export(tool, "-o", "-", *flags.split(), **options).stdout)
        return [f"{row['launch']} {row['tensor']} {row['moment']}" for row in rows]

    assert chosen("--only dec* --every 2") == ["1 x before", "1 x after"]
    assert chosen("--exclude gather --sides inputs --ranks 3") == ["1 x before", "2 x before"]
    assert chosen("--tensor re:^int[13] --tensor sum") == [
        "0 int16_ before",
        "0 int32_ before",
        "0 sum after",
    ]
    assert chosen("--launches 2-", env={"KAUTOPSY_ONLY": "gather"}) == ["2 x before", "2 x after"]
    assert "--only other matches no" in export(tool, "-o", "-", "--only", "dec1", "--only", "other").stderr
    for flags, message in [
        ("--only gahter", "the nearest names are gather"),
        ("--tensor flaot32_", "the nearest names are float32_"),
        ("--steps 1", "--steps 1 matches no"),
        ("--only gather --launches 1", "matches no tensor"),
        ("--tensor re:(", "bad regular expression"),
    ]:
        assert message in export(tool, "-o", "none", *flags.split(), status=2).stderr
    assert not (tool.cwd / "none").exists()


def check_destinations(tool):
    (kept := tool.cwd / "kept.csv").write_text("mine")
    for flags, message in [
        ("-o kept.csv", "--force replaces it"),
        ("-o all --force", "already exists"),
        ("-o all --format csv --force", "no plain file"),
        ("-o kept.csv/inside.csv", "Not a directory"),
        ("-o many.npy", "holds one tensor"),
        ("-o tensors.npz", 'no format "npz"'),
        ("-o - --format npy", "only csv"),
        ("all -o other", "run"),
    ]:
        assert message in export(tool, *flags.split(), status=2).stderr
    assert kept.read_text() == "mine"
    export(tool, "-o", "kept.csv", "--force")
    assert kept.read_text("utf-8-sig") == export(tool, "-o", "-").stdout
    (tool.cwd / "empty").mkdir()
    export(tool, "-o", "empty/")
    assert sorted(os.listdir(tool.cwd / "empty")) == sorted(os.listdir(tool.cwd / "all"))
    full = tool.execute("prlimit", "--fsize=5000", tool.command, "export", "-o", "full")
    assert full.returncode == 2 and "File too large" in full.stderr
    assert not [path for path in tool.cwd.iterdir() if path.name.startswith((".", "full", "many"))]


def check_damage(tool):
    hashes = {row["tensor"]: row["hash"].lstrip("'") for row in rows_of(export(tool, "-o", "-").stdout)}
    cut, gone = (next(tool.cwd.glob(f"**/{hashes[name]}.zst")) for name in ("int64_", "float64_"))
    cut.write_bytes(cut.read_bytes()[:-100])
    gone.unlink()
    for output in ("rest", "rest.safetensors"):
        errors = export(tool, "-o", output, status=2).stderr
        assert ".int64_.before is left out" in errors and ".float64_.before is left out" in errors
    whole = read_safetensors(tool.cwd / "all.safetensors")
    rest = {
        name: value for name, value in whole.items() if ".int64_." not in name and ".float64_." not in name
    }
    assert read_safetensors(tool.cwd / "rest.safetensors") == rest
    assert {path.stem for path in (tool.cwd / "rest").glob("*.npy")} == set(rest)


def test_saved_tensors_export_as_numpy_has_them(tool):
    given = record(tool, "--tensors", env={"RANK": "3"})
    check_arrays(tool, given)
    check_selection(tool)
    check_destinations(tool)
    check_damage(tool)


def test_statistics_export_without_contents(tool):
    given = record(tool, "--stats")
    rows = {row["tensor"]: row for row in rows_of(export(tool, "-o", "-").stdout)}
    for dtype in TYPES.values():
        row, values = rows[f"{dtype}_"], given[dtype]
        finite = values[np.isfinite(values)]
        number = float if values.dtype.kind == "f" else int
        assert [row[key] for key in ("op", "dtype", "shape", "saved")] == ["gather", dtype, "[1001]", "no"]
        assert (number(row["min"]), number(row["max"])) == (number(finite.min()), number(finite.max()))
        assert int(row["nan"]) == np.isnan(values).sum()
        assert float(row["mean"]) == pytest.approx(float(finite.astype(np.longdouble).mean()), rel=1e-12)
        assert not row["hash"][0].isdigit()
    # A spreadsheet would take it for the first of December.
    assert rows["x"]["op"] == "'dec1"
    assert "kautopsy run --tensors" in export(tool, "-o", "arrays", status=2).stderr

    plain = tool.run("true")
    assert "kautopsy run --stats" in export(tool, plain.folder, "-o", "-", status=2).stderr


LARGE = f"""{SETUP}
program = cl.Program(context, "kernel void mark(global int* x) {{ x[5] += 1; }}").build()
x = upload(np.zeros(2**25, np.int32))
for _ in range(2):
    program.mark(queue, (1,), None, x)
queue.finish()
"""


def test_a_large_tensor_streams_and_an_interrupted_export_leaves_nothing(tool):
    run = tool.run(PYTHON, "-c", LARGE, flags="--tensors")
    words = ["export", run.folder, "--launches", "1", "--sides", "outputs", "-o", "x.npy"]
    assert tool.execute("prlimit", f"--data={32 * 2**20}", tool.command, *words).returncode == 0
    x = np.load(tool.cwd / "x.npy", mmap_mode="r")
    assert (x.shape, x[5], np.count_nonzero(x)) == ((2**25,), 2, 1)
    (tool.cwd / "x.npy").unlink()

    process = tool.start(tool.command, "export", run.folder, "-o", "out/all.safetensors")
    eventually(lambda: list(tool.cwd.glob("out/.*")))
    process.send_signal(signal.SIGINT)
    assert process.wait() == -signal.SIGINT
    assert os.listdir(tool.cwd / "out") == []
