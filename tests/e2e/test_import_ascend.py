"""Ascend's binary dumps, overflow records and tables. The layouts are built here by padding and reshaping."""

import json
import struct

import numpy as np
import pytest
from dumps import (
    INF,
    NAN,
    SAMPLES,
    STATISTICS,
    TIME,
    binary,
    field,
    fixed_record,
    npy,
    opdebug,
    ops,
    put,
    reasons,
    stored,
    tagged_record,
    write_operator,
)

ONES = stored(np.ones(4, np.float32))


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def split(array, axis, block):
    """Makes two axes of one. The padding is NaN, so that it cannot go unnoticed."""
    padding = [(0, -length % block if index == axis else 0) for index, length in enumerate(array.shape)]
    padded = np.pad(array, padding, constant_values=NAN)
    return padded.reshape(*array.shape[:axis], -1, block, *array.shape[axis + 1 :])


def nc1hwc0(nchw, c0=16):
    return split(nchw, 1, c0).transpose(0, 1, 3, 4, 2)


def fractal_z(nchw):
    blocks = split(split(nchw, 1, 16), 0, 16).transpose(2, 4, 5, 0, 1, 3)
    return blocks.reshape(-1, *blocks.shape[3:])


def fractal_nz(matrices, k0=16):
    blocks = split(split(matrices, matrices.ndim - 1, k0), matrices.ndim - 2, 16)
    return np.moveaxis(blocks, -2, -4)


def grouped(weights, groups, merged):
    """Sets of `merged` groups are each one block-diagonal weight."""
    each, channels = len(weights) // groups, weights.shape[1]
    sets = np.full((-(-groups // merged), merged * each, merged * channels, *weights.shape[2:]), NAN, "f")
    for group, part in enumerate(np.split(weights, groups)):
        which, at = divmod(group, merged)
        sets[which, at * each : (at + 1) * each, at * channels : (at + 1) * channels] = part
    return np.concatenate([fractal_z(one) for one in sets])


def test_private_layouts_come_in_logical_order_without_padding(cli):
    x, volume, matrices, weights = (
        counting(18, 19, 2, 3),
        counting(17, 19, 2, 3, 2),
        counting(2, 3, 17, 35),
        counting(24, 4, 2, 1),
    )
    diagonal = np.where(np.eye(16, dtype=bool), split(x, 1, 16).transpose(1, 3, 4, 0, 2)[..., None], NAN)
    blocks_3d = split(split(volume, 1, 16), 0, 16).transpose(4, 2, 5, 6, 0, 1, 3)
    cases = [
        ("NC1HWC0", nc1hwc0(x), x, 0),
        ("NC1HWC0", nc1hwc0(x, 32), x, 0),
        ("NC1HWC0", nc1hwc0(x), x.transpose(0, 2, 3, 1), 0),
        ("NC1HWC0_C04", nc1hwc0(x[:, :3], 4), x[:, :3], 0),
        ("NDC1HWC0", split(volume, 1, 16).transpose(0, 3, 1, 4, 5, 2), volume, 0),
        ("FRACTAL_Z", fractal_z(x), x, 0),
        ("FRACTAL_Z", fractal_z(x), x.transpose(2, 3, 1, 0), 1),
        ("FRACTAL_Z", grouped(weights, 3, 3), weights, 3),
        ("FRACTAL_Z", grouped(weights, 6, 4), weights, 6),
        ("FRACTAL_Z_3D", blocks_3d.reshape(-1, 2, 16, 16), volume, 0),
        ("C1HWNCoC0", diagonal, x, 0),
        ("FRACTAL_NZ", fractal_nz(matrices), matrices, 0),
        ("FRACTAL_NZ", fractal_nz(matrices[0, 0], 32), matrices[0, 0], 0),
        ("FRACTAL_NZ", fractal_nz(matrices[0, 0, :1]), matrices[0, 0, 0], 0),
        ("NHWC", x.transpose(0, 2, 3, 1), x, 0),
        ("HWCN", x.transpose(2, 3, 1, 0), x, 0),
    ]
    tensors = [
        stored(array, None, layout, want.shape, groups=groups) for layout, array, want, groups in cases
    ]
    write_operator(cli.cwd / "dump", 1, "layouts", tensors, tensors)
    run = cli.imported("dump")
    run.assert_clean()
    assert run.report["findings"] == []
    arrays = cli.arrays(run)
    for index, (layout, _, want, _) in enumerate(cases):
        for side in ("input", "output"):
            np.testing.assert_array_equal(arrays[0, f"{side}.{index}"], want, f"{index} {layout}")
        tensor = run.report["launches"][0]["tensors"][index]
        assert (tensor["layout"], tensor["shape"], tensor["max"]) == (layout, list(want.shape), want.max())


def test_a_layout_that_cannot_be_undone_is_unchecked_and_its_padding_blames_nobody(cli):
    padded = nc1hwc0(counting(1, 3, 2, 2))
    outputs = [
        stored(padded, None, "FRACTAL_ZN_LSTM", (3, 4)),
        stored(padded, None, "NC1HWC0", (2**64 - 1, 3, 2, 2)),
    ]
    write_operator(cli.cwd / "dump", 1, "lstm", [ONES], outputs)
    run = cli.imported("dump")
    assert [tensor["shape"] for tensor in run.report["launches"][0]["tensors"][1:]] == [
        list(padded.shape)
    ] * 2
    assert run.errors == []
    assert "FRACTAL_ZN_LSTM is left as stored" in reasons(run)[0] and "no logical shape" in reasons(run)[1]


def test_every_type_gives_its_values(cli):
    plain = {
        1: "float32",
        2: "float16",
        3: "int8",
        4: "uint8",
        5: "int16",
        6: "uint16",
        7: "int32",
        8: "int64",
    }
    plain |= {9: "uint32", 10: "uint64", 11: "bool", 12: "float64", 14: "int8", 15: "uint8", 16: "complex64"}
    plain |= {17: "complex128", 18: "int8", 19: "int16", 20: "int32", 21: "uint8", 22: "uint16", 23: "int64"}
    # Their number, their bytes, and the dtype and values that they become.
    packed = [
        (0, "ff02", "int8", [-1, 2]),
        (27, "803f20c0", "bfloat16", [1, -2.5]),
        (28, "8f07", "int8", [-1, -8, 7]),
        (29, "a0", "uint8", [1, 0, 1, 0]),
        (30, "e4", "int8", [0, 1, -2, -1]),
        (31, "e4", "uint8", [0, 1, 2, 3]),
        (32, "003c00c0", "complex64", [1 - 2j]),
        (33, "0888106e01", "float32", [1, -1, 2, 32768, 2**-22]),
        (34, "3cc0", "float8_e5m2", [1, -2]),
        (35, "38fe", "float8_e4m3fn", [1, -448]),
        (36, "7f81", "float8_e8m0fnu", [1, 4]),
        (37, "cc0f", "float32", [1, -28]),
        (38, "c80f", "float32", [1, -7.5]),
        (39, "f2", "float32", [1, -6]),
        (40, "f4", "float32", [1, -1.75]),
    ]
    arrays = [np.array([3, 0, 100]).astype(name) for name in plain.values()]
    inputs = [stored(array, number) for number, array in zip(plain, arrays, strict=True)]
    outputs = [
        stored(np.frombuffer(bytes.fromhex(digits), np.uint8), number, shape=[len(values)])
        for number, digits, _, values in packed
    ]
    write_operator(cli.cwd / "dump", 1, "types", inputs, outputs)
    others = [
        stored(np.frombuffer(b"text", np.uint8), 13),
        stored(np.float64(3.25)),
        stored(np.zeros((0, 4), "f")),
    ]
    write_operator(cli.cwd / "dump", 2, "others", others)
    run = cli.imported("dump")
    run.assert_clean()
    saved, tensors = cli.arrays(run), run.report["launches"][0]["tensors"]
    for index, array in enumerate(arrays):
        np.testing.assert_array_equal(saved[0, f"input.{index}"], array, strict=True)
    for index, (number, _, dtype, values) in enumerate(packed):
        tensor = tensors[len(arrays) + index]
        assert tensor["dtype"] == dtype, number
        if dtype.startswith("float8"):
            assert [tensor["min"], tensor["max"]] == sorted(values)
        else:
            np.testing.assert_array_equal(saved[0, f"output.{index}"], values, str(number))
    text, single, empty = run.report["launches"][1]["tensors"]
    assert (text["problem"], single["shape"], single["max"]) == ("STRING holds no numbers", [], 3.25)
    assert (empty["shape"], empty["max"]) == ([0, 4], None)


def test_names_give_order_ranks_and_steps_and_unknown_fields_are_skipped(cli):
    long_name = "layer_" * 50
    for device in (0, 1):
        for step in (2, 10):
            folder = cli.cwd / f"dump/20260101120000/{device}/net/1/{step}"
            put(
                folder / f"Relu.z_first.9.{TIME}",
                binary("z/first", [ONES], extra=field(99, b"new")) + b"tail",
            )
            put(folder / f"Add.a_last.1.3.{TIME + 9}.4.2.1", binary("", [ONES]))
            put(folder / ("7" * 32), binary(long_name, [ONES], [stored(np.ones(2, "f"), original="conv1")]))
            put(folder / "mapping.csv", f"\ufeff{'7' * 32},Conv.{long_name}.4.3.{TIME + 5}\r\n")
    run = cli.imported("dump")
    run.assert_clean()
    assert [(one["rank"], one["step"], one["op"]) for one in run.report["launches"]] == [
        (rank, step, op) for rank in (0, 1) for step in (2, 10) for op in ("z/first", long_name, "a_last")
    ]
    operator = run.report["launches"][1]["described"]
    assert (operator["type"], operator["originals"]) == ("Conv", ["conv1"])


@pytest.mark.parametrize(
    ("record", "unit"),
    [
        (fixed_record(7, 3), "AI Core"),
        (fixed_record(7, 3, 0, 512), "DHA Atomic Add"),
        (fixed_record(7, 3, 128, 768), "L2 Atomic Add"),
        (tagged_record(7, 3, 0, [0, 1, 2, 3, 4, 32]), "AIC"),
        (tagged_record(7, 3, 1, [0, 1, 2, 3, 4, 0, 0, 0, 32], version=1), "AIV"),
        (tagged_record(7, 3, 2, [1, 0, 32], context=65535), "AICPU"),
        (tagged_record(7, 3, 3, [0, 1, 2, 3, 32]), "SDMA"),
        (fixed_record(7, 3, status=0), None),
        (tagged_record(7, 3, 0, [0, 1, 2, 3, 4, 0]), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_overflow_record_blames_the_operator_that_it_names(cli, record, unit):
    dump = cli.cwd / "dump"
    for task, stream, name in [(6, 3, "other_task"), (7, 2, "other_stream"), (7, 3, "saturated")]:
        write_operator(dump, task, name, [ONES], [stored(np.float16([65504]))], stream=stream)
    put(dump / f"Opdebug.Node_OpDebug.6.3.{TIME + 20}", opdebug(record))
    run = cli.imported(dump)
    if unit is None:
        run.assert_clean()
        return
    assert [run.error[key] for key in ("kind", "op", "source")] == ["nonfinite", "saturated", "overflow"]
    assert run.error["log"].startswith(f"{unit} reported status") and "0x20" in run.error["log"]


def test_an_overflow_record_heeds_contexts_and_is_an_error_without_its_operator(cli):
    dump = cli.cwd / "dump"
    for context in (1, 2):
        put(dump / f"Add.slice{context}.7.3.{TIME + context}.4.{context}.0", binary("", [ONES], [ONES]))
    put(dump / f"Opdebug.Node_OpDebug.1.4.{TIME + 5}", opdebug(tagged_record(7, 3, 2, [0, 0, 1], context=2)))
    put(dump / f"Opdebug.Node_OpDebug.2.4.{TIME + 6}", opdebug(fixed_record(99, 3)))
    named, stray = cli.imported(dump).errors
    assert (named["op"], stray["op"]) == ("slice2", None)
    assert "task 99 on stream 3" in stray["log"]


def test_the_first_nan_is_found_with_its_index(cli):
    good, bad = stored(np.float32([1, 2, 3])), stored(np.float32([1, NAN, NAN]))
    for task, (name, source, result) in enumerate(
        [("fine", good, good), ("div", good, bad), ("add", bad, bad)]
    ):
        write_operator(cli.cwd / "dump", task, name, [source], [result])
    error = cli.imported("dump").error
    assert [error[key] for key in ("op", "tensor", "first_index", "elements")] == ["div", "output.0", 1, 2]
    assert [one["op"] for one in error["consequences"]] == ["add"]


def test_extracted_and_reference_arrays(cli):
    values = np.float32([[1, 2], [3, INF]])
    put(cli.cwd / f"device/Exp.exp.1.3.{TIME}.input.0.npy", npy(values[0]))
    put(cli.cwd / f"device/Exp.exp.1.3.{TIME}.input.1.ND.INT16", np.int16([5, 6]).tobytes())
    put(cli.cwd / f"device/Exp.exp.1.3.{TIME}.output.0.ND.BF16.npy", npy(values))
    run = cli.imported("device")
    tensors = run.report["launches"][0]["tensors"]
    assert [(one["dtype"], one["max"]) for one in tensors] == [("float32", 2), ("int16", 6), ("bfloat16", 3)]
    assert (run.error["op"], run.error["value"]) == ("exp", "+Inf")

    for time, name in enumerate(["split.0", "split.1", "relu.0", "split.0", "split.1"]):
        put(cli.cwd / f"reference/{name}.{TIME + time}.npy", npy(np.float32([time])))
    launches = cli.imported("reference").report["launches"]
    assert [(one["op"], [tensor["max"] for tensor in one["tensors"]]) for one in launches] == [
        ("split", [0, 1]),
        ("relu", [2]),
        ("split", [3, 4]),
    ]


def as_spreadsheet(text):
    return text.replace(",", ";").replace("(2;3)", "(2,3)").replace(".", ",").replace("\n", "\r\n")


@pytest.mark.parametrize(
    "contents",
    [
        STATISTICS,
        STATISTICS.replace('"', ""),
        "\ufeffsep=;\r\n" + as_spreadsheet(STATISTICS) + ";;;;\r\n",
        ("Step 3\n\n" + STATISTICS.replace(",", "\t").replace("(2\t3)", "(2, 3)")).encode("utf-16"),
        STATISTICS.replace("Format,", "").replace("ND,", "").replace("Max Value", " max value"),
        STATISTICS.replace("Log,", STATISTICS.splitlines()[0] + "\nLog,", 1),
        as_spreadsheet(STATISTICS)
        .replace("1700000000000", "1\xa0700\xa0000\xa0000\xa0000\xa0")
        .encode("latin-1"),
        STATISTICS.replace("-1.25", "\u22121.25"),
        STATISTICS.replace("-1.25", "(1.25)"),
        STATISTICS.replace(str(TIME + 1), "1.7E+15").replace(str(TIME + 2), "1.7E+15"),
    ],
    ids=lambda _: "",
)
def test_statistic_csv_reads_the_same_however_it_was_saved(cli, contents):
    run = cli.imported(put(cli.cwd / "dump/statistic.csv", contents).parent)
    assert (ops(run), reasons(run), run.error["op"], run.error["elements"]) == (
        ["relu1", "log1"],
        [],
        "log1",
        2,
    )
    first = run.report["launches"][0]["tensors"][0]
    keys = ("dtype", "shape", "max", "min", "mean", "l2")
    assert [first[key] for key in keys] == ["float32", [2, 3], 4.5, -1.25, 0.5, 6.75]


@pytest.mark.parametrize(
    "short_name",
    [
        "1.23457E+31",
        "1,23457E+31",
        "12345678901234500000000000000000",
        "12.345.678.901.234.500.000.000.000.000.000",
    ],
)
def test_mapping_csv_survives_a_spreadsheet_that_rounds_its_names(cli, short_name):
    put(cli.cwd / "dump/12345678901234567890123456789012", binary("", [ONES]))
    put(
        cli.cwd / "dump/mapping.csv",
        f"{short_name};Relu.long.9.3.{TIME}\r\n9,87654E+31;Relu.other.1.3.{TIME}\r\n",
    )
    run = cli.imported("dump")
    assert (ops(run), reasons(run)) == (["long"], [])


def test_an_operators_own_table_and_checksums(cli):
    head = "Input/Output,Index,Data Size,Data Type,Format,Shape,Count,Max Value,l2norm"
    put(cli.cwd / f"own/Mul.mul.4.3.{TIME}.csv", f"{head}\nOutput,1,8,DT_FLOAT16,ND,2x2,4,3,5\n")
    (tensor,) = cli.imported("own").report["launches"][0]["tensors"]
    assert [tensor[key] for key in ("name", "dtype", "max", "min", "l2")] == [
        "output.1",
        "float16",
        3,
        None,
        5,
    ]

    head = STATISTICS.split("Max Value")[0] + "MD5 Value"
    put(
        cli.cwd / "sums/statistic.csv",
        f"{head}\nMul,mul,4,3,{TIME},input,0,24,float32,ND,(2,3),{'ab' * 16}\n",
    )
    run = cli.imported("sums")
    assert run.report["launches"][0]["tensors"][0]["hash"] == "md5:" + "ab" * 16
    assert "NaN and infinities in those are not found" in reasons(run)[0]


def test_bad_files_are_named_with_their_cause_and_the_others_import(cli):
    whole = binary("bad", [ONES], [ONES])
    cases = {
        "output.0 takes 16 bytes": whole[:-1],
        "the header takes": whole[:20],
        "the header takes 4611686018427387904 bytes": struct.pack("<Q", 2**62) + whole[8:],
        "it is empty": b"",
        "no Protocol Buffers message": struct.pack("<Q", 3) + b"\xff\xff\xff",
        "nano format": b"ZZZZ" + whole,
        "too few for FLOAT of the shape [1099511627776]": binary(
            "a", [stored(np.ones(1, "f"), shape=[2**40])]
        ),
        "impossibly large": binary("b", [stored(np.ones(1, "f"), shape=[2**40, 2**40])]),
        "more axes than the limit of 24": binary("c", [stored(np.ones(1, "f"), shape=[1] * 25)]),
        "unknown type 77": binary("d", [stored(np.ones(1, "f"), 77)]),
        "what follows the tensors": binary("e", extra=field(5, field(3, 100))),
    }
    dump = cli.cwd / "dump"
    files = [
        put(dump / f"Add.bad.{task}.3.{TIME + task}", contents)
        for task, contents in enumerate(cases.values())
    ]
    record = put(dump / f"Opdebug.Node_OpDebug.1.4.{TIME + 50}", opdebug(fixed_record(7, 3)[:1000]))
    table = put(dump / "statistic.csv", STATISTICS.replace("6.75", "many")[:-9])
    write_operator(dump, 99, "good", [ONES], [ONES])
    run = cli.imported(dump)
    assert (run.status, ops(run)[-1]) == (0, "good")
    expected = [*zip(files, cases, strict=True), (record, "truncated"), (table, 'line 2 is left out: "many"')]
    for file, cause in [*expected, (table, "line 5 is left out: it is truncated")]:
        assert any(file.name in reason and cause in reason for reason in reasons(run)), cause
        assert file.name in run.err

    alone = cli("import", files[0], "-o", "nothing")
    assert (alone.returncode, "truncated" in alone.stderr) == (2, True)
    assert not (cli.cwd / "nothing").exists()


def test_the_samples_give_their_expected_values(cli):
    if not SAMPLES.is_dir():
        pytest.skip("there is no shared/ascend beside the checkout")
    expected = json.loads((SAMPLES / "expected.json").read_text())
    for folder, facts in expected["real"].items():
        run = cli.imported(SAMPLES / folder)
        run.assert_clean()
        assert run.report["launch_count"] == facts["entries"]
        assert ops(run) == list(json.loads((SAMPLES / folder / "dump.json").read_text())["data"])

    run = cli.imported(SAMPLES / "synthetic")
    assert reasons(run) == []
    keys = ("dtype", "shape", "min", "max", "nan")
    for launch, want in zip(run.report["launches"], expected["synthetic"].values(), strict=True):
        assert launch["op"] == want["op_name"]
        for role in ("input", "output"):
            tensors = [one for one in launch["tensors"] if one["role"] == role]
            assert [{key: one[key] for key in keys} | {"format": one["layout"]} for one in tensors] == want[
                role
            ]
        if record := want.get("record"):
            status = " ".join(map(hex, np.atleast_1d(record["status"])))
            place = (
                f"task {record['task_id']} on stream {record['stream_id']}, in a {record['layout']} record"
            )
            assert f"{record['unit']} reported status {status} for {place}" in run.error["log"]
    assert run.error["op"] == "nd_dtypes"
    for (launch, _), array in cli.arrays(run).items():
        if ops(run)[launch] == "private_layouts":
            np.testing.assert_array_equal(array, counting(*array.shape))


def test_mindspores_table_has_a_time_in_each_row(cli):
    rows = [
        "Op Type,Op Name,Task ID,Stream ID,Timestamp,IO,Slot,Data Size,Data Type,Shape,Max Value,Min Value"
    ]
    for result in ("2,1", "nan,nan"):
        for side, values in [("input,0", "4,0"), ("input,1", "2,0"), ("output,0", result)]:
            rows.append(f'Div,Default_Div-op0,0,0,{TIME + 70 * len(rows)},{side},8,float32,"(2)",{values},')
    for order in (rows, [rows[0], *rows[:0:-1]]):
        run = cli.imported(put(cli.cwd / "rank_0/Net/0/3/statistic.csv", "\n".join(order) + "\n"))
        assert [len(launch["tensors"]) for launch in run.report["launches"]] == [3, 3]
        assert (run.error["launch"], run.error["source"], run.error["step"], reasons(run)) == (
            1,
            "computed",
            3,
            [],
        )
