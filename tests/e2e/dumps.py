"""Writes dumps as msprobe and Ascend's runtime do, and imports them."""

import csv
import io
import json
import struct

import numpy as np
import pytest
from harness import ROOT, Tool, clean_environment

SAMPLES = ROOT.parent / "shared/ascend/samples"
TIME = 1_700_000_000_000_000
NAN, INF = float("nan"), float("inf")

TYPES = {"FLOAT": 1, "FLOAT16": 2, "INT8": 3, "UINT8": 4, "INT16": 5, "UINT16": 6, "INT32": 7, "INT64": 8}
TYPES |= {"UINT32": 9, "UINT64": 10, "BOOL": 11, "DOUBLE": 12, "STRING": 13}
FORMATS = {"NCHW": 0, "NHWC": 1, "ND": 2, "NC1HWC0": 3, "FRACTAL_Z": 4, "NC1HWC0_C04": 12, "HWCN": 16}
FORMATS |= {"C1HWNCoC0": 25, "FRACTAL_NZ": 29, "NDC1HWC0": 32, "FRACTAL_Z_3D": 33, "FRACTAL_ZN_LSTM": 38}


class Importer(Tool):
    def imported(self, path, **options):
        return self.record("import", path, **options)

    def arrays(self, run):
        """The saved tensors, by launch and name."""
        folder = self.new_folder()
        assert self("export", run.folder, "-o", folder).returncode == 0
        arrays = {}
        for row in csv.DictReader((folder / "index.csv").read_text("utf-8-sig").splitlines()):
            if row["saved"] == "yes":
                array = np.load(folder / row["name"])
                if row["dtype"] == "bfloat16":
                    array = (array.view("u2").astype("u4") << 16).view("f4")
                arrays[int(row["launch"]), row["tensor"]] = array
        return arrays


@pytest.fixture
def cli(request, tmp_path):
    env = clean_environment()
    (tmp_path / "temporary").mkdir()
    env |= {"TMPDIR": str(tmp_path / "temporary"), "ASAN_OPTIONS": "detect_leaks=0"}
    made = Importer(request.config.getoption("--build").resolve(), tmp_path, env, "system")
    made.enter("no")
    yield made
    made.kill_leftovers()


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def reasons(run):
    return [entry["reason"] for entry in run.report["unchecked"]]


def ops(run):
    return [launch["op"] for launch in run.report["launches"]]


def npy(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


def described(values, dtype="torch.float32", **more):
    """A tensor in dump.json."""
    array = np.asarray(values, np.float32)
    with np.errstate(all="ignore"):
        moments = {
            "Max": array.max(),
            "Min": array.min(),
            "Mean": array.mean(),
            "Norm": np.linalg.norm(array),
        }
    facts = {"type": "torch.Tensor", "dtype": dtype, "shape": list(array.shape)}
    return facts | {name: float(value) for name, value in moments.items()} | more


def scalar(value):
    return {"type": type(value).__name__, "value": value}


def entry(inputs, outputs, **keywords):
    """Lists of numbers become tensors."""

    def values(items):
        return [described(item) if isinstance(item, list) else item for item in items]

    return {"input_args": values(inputs), "input_kwargs": keywords, "output": values(outputs)}


def frame(line, source="y = f(x)", file="/home/user/model.py"):
    return f"File {file}, line {line}, in forward, \n {source}"


def dump_json(data, framework="pytorch"):
    head = {"task": "statistics", "level": "mix", "framework": framework, "dump_data_dir": "/elsewhere"}
    return json.dumps(head | {"data": data}, indent=1)


def write_msprobe(folder, data, stacks=None, parents=None, **options):
    put(folder / "dump.json", dump_json(data, **options))
    put(folder / "stack.json", json.dumps(stacks or {}, indent=1))
    put(folder / "construct.json", json.dumps(parents or {}, indent=1))
    return folder


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Of a Protocol Buffers message, which leaves zeros out."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value) if value else b""
    return varint(number << 3 | 2) + varint(len(value)) + value


def stored(array, dtype=None, layout="ND", logical=(), shape=None, groups=0, original=""):
    """A tensor of a binary dump."""
    array = np.asarray(array)
    name = {"float32": "FLOAT", "float64": "DOUBLE"}.get(array.dtype.name, array.dtype.name.upper())
    dtype = TYPES[name] if dtype is None else dtype
    shape = array.shape if shape is None else shape
    return dtype, FORMATS[layout], shape, logical, groups, original, array.tobytes()


def binary(name, inputs=(), outputs=(), extra=b""):
    def message(tensor, shift):
        dtype, layout, shape, logical, groups, original, data = tensor
        packed = field(1, b"".join(map(varint, shape)))
        unpacked = b"".join(varint(8) + varint(length) for length in logical)
        head = field(1, dtype) + field(2, layout) + field(3, packed)
        head += field(4, field(1, original.encode())) if original else b""
        return head + field(5 + shift, len(data)) + field(6 + shift, unpacked) + field(7 + shift, groups)

    header = field(1, b"2.0") + b"".join(field(3, message(one, 1)) for one in outputs)
    header += b"".join(field(4, message(one, 0)) for one in inputs) + field(6, name.encode()) + extra
    return struct.pack("<Q", len(header)) + header + b"".join(one[-1] for one in (*inputs, *outputs))


def write_operator(folder, task, name, inputs=(), outputs=(), kind="Add", stream=3, **options):
    path = folder / f"{kind}.{name}.{task}.{stream}.{TIME + task}"
    return put(path, binary(name, inputs, outputs, **options))


def fixed_record(task, stream, start=256, status_at=1040, status=32):
    record = bytearray(2048)
    struct.pack_into("<3Q", record, start, 1, stream, task)
    struct.pack_into("<Q", record, status_at, status)
    return bytes(record)


def tagged_record(task, stream, unit, rest, version=0, context=0):
    body = struct.pack(f"<{5 + len(rest)}Q", 1, stream, task, 0, context, *rest)
    return struct.pack("<6I", 0x5A5A5A5A, version, 1, unit, 0, len(body)) + body


def opdebug(record):
    return binary("Node_OpDebug", outputs=[stored(np.frombuffer(record, np.uint8))])


STATISTICS = f"""\
Op Type,Op Name,Task ID,Stream ID,Timestamp,Input/Output,Slot,Data Size,Data Type,Format,Shape,\
Max Value,Min Value,Avg Value,L2Norm Value,NaN Count,Negative Inf Count,Positive Inf Count
Relu,relu1,5,2,{TIME + 1},input,0,24,float32,ND,"(2,3)",4.5,-1.25,0.5,6.75,0,0,0
Relu,relu1,5,2,{TIME + 1},output,0,24,float32,ND,"(2,3)",4.5,0,1.5,6.5,0,0,0
Log,log1,6,2,{TIME + 2},input,0,24,float32,ND,"(2,3)",4.5,0,1.5,6.5,0,0,0
Log,log1,6,2,{TIME + 2},output,0,24,float32,ND,"(2,3)",1.5,0.25,0.75,1.75,2,0,0
"""
