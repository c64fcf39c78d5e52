"""Writes what Ascend's runtime leaves after a fault."""

import numpy as np
from dumps import binary, put, stored

TABLE, ROWS = np.arange(8, dtype=np.float32).reshape(4, 2), np.array([1, 99], np.int64)
WORKSPACE = bytes(range(48))
CAUSE = "The DDR address of the MTE instruction is out of range"


def messages(kernel="GatherV3_00ff_high_performance_1", device=0, stream=2, task=7, offset=0x154):
    return [
        f"The error from device(chipId:{device}, dieId:0), serial number is 3, there is an aivec error "
        "exception, core id is 4, error code = 0, "
        f"dump info: pc start: 0x1000, current: {0x1000 + offset:#x}, para base: 0.",
        f"The extend info: errcode:(0, 0x800000, 0) errorStr: {CAUSE}. fixp_error0 info: 0, blk:1, sublk:0.",
        "Kernel task happen error, retCode=0x31, [vector core exception].",
        f"Aicore kernel execute failed, device_id={device}, stream_id={stream}, report_stream_id={stream}, "
        f"task_id={task}, flip_num=0, fault kernel_name={kernel}, fault kernel info ext=none, program id=9.",
    ]


def plog(pid=41, thread=42, time="2025-06-11-17:15:38", **facts):
    header = f"[ERROR] RUNTIME({pid},python):{time}.186.318 [task.cc:16]{thread} Report:"
    return "".join(f"{header}{message}\n" for message in messages(**facts))


def error_text(pid, **facts):
    first, *rest = (f"{message}[FUNC:Report][FILE:task.cc][LINE:16]" for message in messages(**facts))
    lines = ["EZ9999: Inner Error!", f"EZ9999: [PID: {pid}] 2025-06-11-17:15:38.186.318 {first}"]
    return lines + [f"        {line}" for line in ["TraceBack (most recent call last):", *rest]]


def exception_dump():
    unwritten = np.full((2, 2), np.nan, np.float32)
    return binary("", [stored(TABLE), stored(ROWS)], [stored(unwritten)]) + WORKSPACE


def write_dump(folder, name="exception_info.2.7.20250611171538370", device=0, contents=None):
    return put(
        folder / f"extra-info/data-dump/{device}" / name, exception_dump() if contents is None else contents
    )
