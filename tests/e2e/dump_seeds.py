"""An intact file of each kind that a dump has, for fuzzing. As a program, it writes libFuzzer's corpus."""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
from ascend_text import exception_dump, plog
from dumps import (
    NAN,
    STATISTICS,
    TIME,
    binary,
    described,
    dump_json,
    entry,
    fixed_record,
    frame,
    npy,
    opdebug,
    put,
    scalar,
    stored,
    tagged_record,
)
from harness import ROOT

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)
MODULE = "Module.block.ReLU.forward.0"
ENTRIES = {
    "Functional.relu.0.forward": entry(
        [described(VALUES, data_name="x.npy"), scalar(2)], [described(VALUES, data_name="x.pt")]
    ),
    "Distributed.all_reduce.0.forward": entry([[1]], [[NAN]], group={"type": "", "group_ranks": [0, 1]}),
    MODULE: entry([[1]], [[NAN]]) | {"parameters": {"weight": described([2], md5="0a1b2c3d")}},
}


def tensor_pickle(shape=(2, 3), strides=(3, 1)):
    def text(word):
        return b"X" + struct.pack("<I", len(word)) + word

    def numbers(values):
        return b"(" + b"".join(b"\x8a\x08" + struct.pack("<q", value) for value in values) + b"t"

    storage = b"(" + text(b"storage") + b"ctorch\nFloatStorage\n" + text(b"0") + text(b"cpu") + b"K\x06tQ"
    arguments = storage + b"K\x00" + numbers(shape) + numbers(strides) + b"\x89}"
    return b"\x80\x02ctorch._utils\n_rebuild_tensor_v2\nq\x00(" + arguments + b"tR."


def torch_archive(pickled):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("x/data.pkl"), pickled)
        archive.writestr(zipfile.ZipInfo("x/data/0"), VALUES.tobytes())
    return file.getvalue()


def older_torch_file():
    """It has no checksum, so a change gets as far as the pickle."""
    head = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19." + b"\x80\x02K\x01." * 2
    return head + tensor_pickle() + b"\x80\x02]X\x01\0\0\x000a." + struct.pack("<Q", 6) + VALUES.tobytes()


def laid_out(layout, shape, logical, **options):
    return binary("add", [stored(np.ones(shape, np.uint8), layout=layout, logical=logical, **options)])


OPERATOR, RECORD = f"Add.add.7.3.{TIME + 1}", f"Opdebug.Node_OpDebug.1.4.{TIME + 2}"
SEEDS = [
    ("dump.json", dump_json(ENTRIES).encode()),
    ("dump.json", dump_json(ENTRIES).encode("utf-16")),
    ("stack.json", json.dumps({"0": [list(ENTRIES), [frame(3)]], MODULE: [frame(4)]}).encode()),
    ("construct.json", json.dumps(dict.fromkeys(ENTRIES, (MODULE, 0))).encode()),
    ("dump_tensor_data/x.npy", npy(np.asfortranarray(VALUES))),
    ("dump_tensor_data/x.pt", torch_archive(tensor_pickle())),
    ("dump_tensor_data/x.pt", older_torch_file()),
    ("statistic.csv", STATISTICS.encode()),
    ("mapping.csv", f"12345678901234567890123456789012,Relu.long.9.3.{TIME + 3}\n".encode()),
    (OPERATOR, binary("add", [stored(VALUES)], [stored(VALUES * NAN, original="fused")])),
    (OPERATOR, laid_out("NC1HWC0", (1, 2, 1, 2, 4), (1, 5, 1, 2))),
    (OPERATOR, laid_out("FRACTAL_NZ", (2, 2, 1, 2, 4), (2, 2, 7), dtype=28)),
    (OPERATOR, laid_out("FRACTAL_Z", (1, 1, 16, 4), (4, 2, 1, 1), groups=2)),
    (RECORD, opdebug(fixed_record(7, 3))),
    (RECORD, opdebug(tagged_record(7, 3, 1, [0] * 5 + [0, 32, 0, 0], version=1))),
    ("exception_info.2.7.20250611171538370", exception_dump()),
]
# Nothing shows that a log has been cut short.
LOG_SEEDS = [
    ("plog-41_1.log", plog().encode()),
    *(("plog-41_1.log", file.read_bytes()) for file in sorted(ROOT.glob("tests/logs/*.txt"))),
]

if __name__ == "__main__":
    for number, (name, contents) in enumerate(SEEDS + LOG_SEEDS):
        put(Path(sys.argv[1]) / f"seed-{number}", f"{name}\n".encode() + contents)
