"""Runs the rows of nonfinite_verdicts.txt on one runtime: verdict_rows.py torch|opencl|api [exchanges]

Each row makes its inputs as their sources say, and then launches its operator under the name `rowN`.
"""

import ctypes
import os
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np

Row = namedtuple("Row", "number case op inputs result circumstances verdict origin runtimes")
VALUES = {"NaN": np.nan, "+Inf": np.inf, "-Inf": -np.inf}
# For each value, the operator that makes it and the number from which it does.
MAKERS = {"NaN": ("sqrt", -1), "+Inf": ("exp", 100), "-Inf": ("log", 0)}
# In NumPy, PyTorch and OpenCL C. `x` and `y` are tensors, and `a` is a number.
EXPRESSIONS = {
    "sqrt": ("np.sqrt(x)", "x.sqrt()", "sqrt(x[i])"),
    "exp": ("np.exp(x)", "x.exp()", "exp(x[i])"),
    "log": ("np.log(x)", "x.log()", "log(x[i])"),
    "sin": ("np.sin(x)", "x.sin()", "sin(x[i])"),
    "square": ("x * x", "x.square()", "x[i] * x[i]"),
    "neg": ("-x", "-x", "-x[i]"),
    "mul": ("x * a", "x * a", "x[i] * a"),
    "add": ("x + y", "x + y", "x[i] + y[i]"),
    "flip": ("x[::-1]", "x.flip(0)", "x[3 - i]"),
    "masked_fill": ("np.where(first, a, x)", "x.masked_fill(first, a)", "i == 0 ? a : x[i]"),
}


def rows_for(runtime, exchanges=False):
    """Exchanges run apart, since any error in a run would explain what they deliver."""
    lines = (Path(__file__).parents[1] / "nonfinite_verdicts.txt").read_text().splitlines()
    rows = [
        Row(number, *(cell.strip() for cell in line.split("|")))
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    return [
        row
        for row in rows
        if runtime in row.runtimes.split() and ("exchange" in row.circumstances) == exchanges
    ]


def four(first=1, second=1):
    return np.float32([first, second, 1, 1])


def computed(op, tensors, a):
    names = dict(zip("xy", tensors, strict=False)) | {"np": np, "a": a, "first": np.arange(4) == 0}
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(eval(EXPRESSIONS[op][0], names), np.float32)


def run_row(runtime, row):
    """An input has its value first. Its second number is the one from which the operator makes the result."""
    name = f"row{row.number}"
    if row.op not in EXPRESSIONS:
        runtime.produce(row.op, four(VALUES[row.result]), name, row.circumstances)
        return
    maker, seed = MAKERS[row.result]
    second = seed if maker == row.op else 1
    tensors, a = [], 2.0
    for text in row.inputs.split():
        value, source, *flags = text.split(":")
        if "argument" in flags:
            a = VALUES[value]
        elif source == "computed":
            op, first = MAKERS[value]
            made = runtime.launch(op, [runtime.upload(four(first))], a, op)
            tensors.append(made if second == 1 else runtime.with_second(made, second))
        elif source == "upload":
            tensors.append(runtime.upload(four(VALUES[value], second)))
        elif source == "unwritten":
            tensors.append(runtime.unwritten(four(VALUES[value], second)))
        else:
            tensors.append(runtime.filled(four(VALUES[value], second), source))
    runtime.launch(row.op, tensors or [runtime.upload(four(1, second))], a, name, row.circumstances)


class Torch:
    def __init__(self):
        import torch

        self.torch = torch
        self.first = torch.arange(4) == 0

    def upload(self, values):
        return self.torch.from_numpy(values)

    def unwritten(self, values):
        tensor = self.torch.empty(4)
        tensor.numpy()[:] = values
        return tensor

    def filled(self, values, source):
        tensor = self.upload(four(1, values[1]))
        if source == "fill":
            tensor[0] = float(values[0])
            return tensor
        return tensor.masked_fill(self.first, float(values[0]))

    def with_second(self, tensor, second):
        tensor[1] = second
        return tensor

    def produce(self, op, values, name, _):
        code = {
            "empty": "torch.empty(4).numpy().__setitem__(..., values)",
            "from_numpy": "torch.from_numpy(values)",
        }
        eval(compile(code[op], name, "eval"), {"torch": self.torch, "values": values})

    def launch(self, op, tensors, a, name, _=""):
        names = dict(zip("xy", tensors, strict=False)) | {"a": a, "first": self.first}
        return eval(compile(EXPRESSIONS[op][1], name, "eval"), names)


class OpenCl:
    def __init__(self):
        import pyopencl

        self.cl = pyopencl
        self.context = pyopencl.create_some_context(interactive=False)
        self.queue = pyopencl.CommandQueue(self.context)
        # Repeats of one kernel would be one finding, so each row has its own.
        bodies = {f"row{row.number}": EXPRESSIONS[row.op][2] for row in rows_for("opencl")}
        bodies |= {op: expressions[2] for op, expressions in EXPRESSIONS.items()}
        bodies["constant"] = "i != 0 ? x[i] : y[0] > 0 ? INFINITY : y[0] < 0 ? -INFINITY : NAN"
        source = "".join(
            f"kernel void k_{name}(global const float* x, global const float* y, float a, global float* z)"
            f"{{ size_t i = get_global_id(0); z[i] = {body}; }}\n"
            for name, body in bodies.items()
        )
        self.program = pyopencl.Program(self.context, source).build()

    def upload(self, values):
        return self.cl.Buffer(self.context, self.cl.mem_flags.COPY_HOST_PTR, hostbuf=values)

    def unwritten(self, values):
        """On a CPU, a mapping is the buffer itself, and one for reading is not known to write."""
        buffer = self.cl.Buffer(self.context, self.cl.mem_flags.ALLOC_HOST_PTR, 16)
        view, _ = self.cl.enqueue_map_buffer(self.queue, buffer, self.cl.map_flags.READ, 0, 4, np.float32)
        ctypes.memmove(view.ctypes.data, values.ctypes.data, 16)
        view.base.release(self.queue)
        return buffer

    def filled(self, values, source):
        buffer = self.upload(four(1, values[1]))
        if source == "fill":
            self.cl.enqueue_fill_buffer(self.queue, buffer, values[0], 0, 4)
            return buffer
        if source == "scalar":
            return self.launch("masked_fill", [buffer], values[0], "masked_fill")
        return self.launch("constant", [buffer, self.upload(four(np.nan_to_num(values[0])))], 0, "constant")

    def with_second(self, buffer, second):
        self.cl.enqueue_fill_buffer(self.queue, buffer, np.float32(second), 4, 4)
        return buffer

    def launch(self, _op, buffers, a, name, _=""):
        result = self.upload(four())
        kernel = self.cl.Kernel(self.program, f"k_{name}")
        kernel(self.queue, (4,), (4,), buffers[0], buffers[-1], np.float32(a), result).wait()
        return result


class Described:
    """A runtime that tells of its operators by name. A tensor is an array, and `submit` tells of a launch."""

    def upload(self, values):
        return self.produce("Data", values, "upload")

    def unwritten(self, values):
        return self.produce("Empty", values, "unwritten")

    def filled(self, values, _):
        return self.produce("Fill", values, "filled")

    def with_second(self, values, second):
        return self.submit("ScatterV2", [values], None, four(values[0], second), "with_second", "")

    def produce(self, op, values, name, circumstances=""):
        return self.submit(op, [], None, values, name, circumstances)

    def launch(self, op, tensors, a, name, circumstances=""):
        return self.submit(op, tensors, a, computed(op, tensors, a), name, circumstances)


def struct(**fields):
    """Of the C API. The fields that are left out at its end count as zero."""
    members = [("struct_size", ctypes.c_uint32), *((name, type(value)) for name, value in fields.items())]
    kind = type("Struct", (ctypes.Structure,), {"_fields_": members})
    return kind(ctypes.sizeof(kind), *fields.values())


class Api(Described):
    def __init__(self):
        self.library = ctypes.CDLL(Path(os.environ["KAUTOPSY_PROBE"]).parents[1] / "libkautopsy.so.1")
        self.arrays = []  # so that no address is used twice

    def call(self, function, *arguments):
        assert getattr(self.library, f"kautopsy_{function}")(*arguments) == 0, function

    def submit(self, op, inputs, _a, result, name, _circumstances):
        u32, u64, text, at = ctypes.c_uint32, ctypes.c_uint64, ctypes.c_char_p, ctypes.addressof
        self.arrays.append(result)
        arrays, length, key, launch = [*inputs, result], u64(4), (u64 * 4)(), u64()
        roles = [1] * len(inputs) + [2]
        tensors = b"".join(
            bytes(
                struct(
                    role=u32(role), dtype=u32(10), rank=u32(1), shape=u64(at(length)), at=u64(one.ctypes.data)
                )
            )
            for role, one in zip(roles, arrays, strict=True)
        )
        operator = struct(originals=u32(), type=text(op.encode()), name=text(name.encode()))
        task = struct(count=u32(len(arrays)), key=key, op=u64(at(operator)), tensors=text(tensors))
        self.call("record_task", ctypes.byref(task))
        self.call("begin_launch", key, ctypes.byref(launch), ctypes.byref(u32()))
        for index, (role, one) in enumerate(zip(roles, arrays, strict=True)):
            chunk = struct(
                moment=u32(role), tensor=u64(index), offset=u64(), data=u64(one.ctypes.data), size=u64(16)
            )
            self.call("deliver", launch, ctypes.byref(chunk))
        self.call("end_launch", launch)
        return result


if __name__ == "__main__":
    chosen = {"torch": Torch, "opencl": OpenCl, "api": Api}[sys.argv[1]]()
    for each in rows_for(sys.argv[1], "exchanges" in sys.argv):
        run_row(chosen, each)
