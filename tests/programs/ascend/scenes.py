"""Programs for the real torch-npu: scenes.py SCENE"""

import ctypes
import sys

import torch
import torch_npu  # noqa: F401


def bad_row(x):
    rows = torch.tensor([2, 77]).npu()
    doubled = x * 2
    # @npu_bad_row
    return doubled.index_select(0, rows) * 3


def fault_at_copy(x):
    bad_row(x).cpu()


def fault_at_synchronize(x):
    bad_row(x)
    torch.npu.synchronize()


def nan(x):
    # @npu_log
    (x * -1).log().cpu()


def healthy(x):
    print((x * 2).cpu().tolist())


def idle(x):
    pass


def graph(x):
    captured = torch.npu.NPUGraph()
    with torch.npu.graph(captured):
        x * 2 * 3 * 4
    captured.replay()
    print(ctypes.CDLL("libascendcl.so").stand_in_tasks_in_graph())


globals()[sys.argv[1]](torch.tensor([1.0, 2.0, 3.0, 4.0]).npu())
