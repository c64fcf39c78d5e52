"""Ascend's log, its error text as people paste it, and its dumps of failed tasks."""

import itertools
import random
import textwrap

import numpy as np
import pytest
from ascend_text import CAUSE, ROWS, TABLE, WORKSPACE, error_text, exception_dump, plog, write_dump
from dumps import TIME, binary, put, reasons, stored
from harness import ROOT, errors, strict_json

LOGS = ROOT / "tests/logs"
PLOG = "plog-85483_20240419181310123.log"
GATHER = "GatherV3_7869a97190b9b4d296d9414a005b954b_high_performance_80330"
DIVISION = "RealDiv_ee98c6628030785f610b924ab1557b31_high_precision_210000000"
FACTS = ("kernel", "device", "stream", "task", "kind", "cause", "offset")
REPORTS = {
    "gather.txt": (GATHER, 0, 2, 28475, "vector core exception", "timeout or trap error", 0xEF0),
    "padded_name.txt": (
        "fused_recurrent_gated_delta_rule_fwd_kernel_46",
        0,
        2,
        31025,
        "vector core exception",
        None,
        None,
    ),
    "cut_off.txt": (None, None, None, None, "aicore exception", CAUSE, 0x164),
    "aicpu.txt": (None, 0, 2, 19016, "aicpu exception", "inner error", None),
    "one_line.txt": (None, 0, 3, 0, "aicpu exception", None, None),
    "only_code.txt": (None, None, None, None, "vector core exception", None, None),
    PLOG: (DIVISION, 0, 2, 57783, "aicore exception", CAUSE, 0x2B4),
}


def facts_of(finding):
    return tuple(finding["logged"][key] for key in FACTS)


def faults_in(cli, text):
    report = cli.show(put(cli.cwd / "pasted", text))
    assert report["unchecked"] == []
    return errors(report)


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def at_column(width, prefix=""):
    return each_line(
        lambda line: "\n".join(prefix + line[at : at + width] for at in range(0, len(line), width))
    )


PASTINGS = {
    "from Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "coloured": each_line(lambda line: f"\x1b[1;31m{line[:9]}\x1b[0m{line[9:]}"),
    "colours spelt out": each_line(lambda line: f"^[[36m{line}[0m"),
    "quoted": at_column(70, "> "),
    "vLLM": at_column(90, "ERROR 08-28 02:33:28 [core.py:634] "),
    "CI": at_column(100, "2025-07-09T09:55:41.7170359Z "),
    "80 columns": at_column(80),
    "wrapped at words": each_line(lambda line: textwrap.fill(line, 100, break_on_hyphens=False)),
    "one line": lambda text: " ".join(text.split()),
    "empty lines": lambda text: text.replace("\n", "\n\n"),
    "from a web page": lambda text: text.replace(" ", "\xa0"),
    "twice": lambda text: text + text,
    "after much else": lambda text: "loss 0.25 at step 7\n" * 30_000 + text,
}


@pytest.mark.parametrize("name", REPORTS)
def test_public_reports_however_they_are_pasted(cli, name):
    (fault,) = errors(cli.show(LOGS / name))
    assert (fault["kind"], fault["op"], facts_of(fault)) == ("fault", REPORTS[name][0], REPORTS[name])
    for how, change in PASTINGS.items():
        found = faults_in(cli, change((LOGS / name).read_text()))
        assert [facts_of(one) for one in found] == [REPORTS[name]], how


def test_the_text_of_a_fault(cli):
    text = cli("show", LOGS / "gather.txt").stdout
    assert (
        f"fault: kernel {GATHER} failed as task 28475 on stream 2 of device 0: vector core exception" in text
    )
    assert "assertion gather_v3_base.h:137: `(0 <= val && val < this->gxSize_)' Index 2938 out of" in text
    assert "at offset 0xef0 in the kernel, on vector core 4, block 45" in text
    assert "gather.txt:8, at 2025-07-09 09:55:37.362" in text and "process 4167087, rank 0" in text


def test_a_log_is_imported_with_its_arguments_and_reported(cli):
    run = cli.imported(LOGS / PLOG)
    assert (run.status, run.error["process"], run.error["error_code"]) == (0, 85483, 507015)
    assert run.error["logged"]["arguments"][:2] == ["0x4f453840", "0x124201ea7400"]
    assert len(run.error["logged"]["arguments"]) == 9
    assert cli("report", run.folder, "-o", "page.html").returncode == 0
    assert DIVISION in cli("show", run.folder, "--sarif").stdout


def test_standard_input(cli):
    for verb in (["show", "-"], ["import", "-", "-o", "piped"]):
        with open(LOGS / "gather.txt") as text:
            result = cli(*verb, stdin=text)
        assert "the run is in -" not in result.stdout
        assert result.returncode == 0 and GATHER in result.stdout + result.stderr
    assert cli.show("piped")["findings"][0]["op"] == GATHER
    assert "no log of a fault" in cli("show", "-").stderr


@pytest.mark.parametrize(
    "prefix",
    [
        "[rank{0}]: ",
        "[default{0}]:",
        "[1,{0}]<stderr>:",
        "{0}: ",
        "(Worker pid=10{0}) ",
        "[SERVER] (Worker pid=10{0}) ",
    ],
)
def test_ranks_whose_lines_are_mixed(cli, prefix):
    kernels = ["Add_1", "Add_1", "Mul_2"]
    ranks = [
        [
            prefix.format(rank) + line
            for line in error_text(100 + rank, kernel=kernel, device=rank, offset=len(kernel) + rank // 2)
        ]
        for rank, kernel in enumerate(kernels)
    ]
    found = faults_in(cli, "\n".join(itertools.chain(*zip(*ranks, strict=True))))
    assert [
        (one["process"], one["op"], one["logged"]["device"], one["logged"]["offset"]) for one in found
    ] == [
        (100, "Add_1", 0, 5),
        (101, "Add_1", 1, 5),
        (102, "Mul_2", 2, 6),
    ]
    assert [one["rank"] for one in found] == ([None] * 3 if "pid" in prefix else [0, 1, 2])
    text = cli("show", "pasted").stdout
    assert text.count("error: fault") == 2 and "2 processes have this" in text


def test_threads_and_cut_off_text_lend_nothing_to_another_fault(cli):
    threads = [plog(thread=50 + n, device=n, kernel=f"K_{n}", offset=n).splitlines() for n in range(2)]
    found = faults_in(cli, "\n".join(itertools.chain(*zip(*threads, strict=True))))
    assert [(one["op"], one["logged"]["offset"]) for one in found] == [("K_0", 0), ("K_1", 1)]
    first, second = error_text(5), error_text(6, kernel="Other_1", device=1)
    found = faults_in(cli, "\n".join([*first[:2], second[0], "EZ9999: [PID: 6] " + second[-1]]))
    assert [(one["op"], one["logged"]["offset"]) for one in found] == [(None, 0x154), ("Other_1", None)]


def test_an_assertion_of_no_known_rank_is_given_to_none(cli):
    assertion = (LOGS / "gather.txt").read_text().splitlines()[0]
    report = cli.show(
        put(cli.cwd / "a.txt", "\n".join([assertion, *error_text(5), *error_text(6, device=1)]))
    )
    assert [one["logged"]["assertion"] for one in errors(report)] == [None, None]
    assert "line 1 has an assertion" in report["unchecked"][0]["reason"]


def test_a_log_without_a_fault_is_no_all_clear(cli):
    memory = (
        "[ERROR] RUNTIME(9,a):2025-06-11-17:15:38.186.318 [pool.cc:1]9 Alloc:out of memory, result = 207001\n"
    )
    for name, text, cause in [
        (
            "plog-9_1.log",
            memory,
            "tells of no kernel's fault, and its other errors are not read. The first is at line 1",
        ),
        ("plog-9_2.log", plog().replace("ERROR", "INFO"), "it has no errors"),
        ("plog-9_3.log", b"\x7fELF" + bytes(60), "it is no text"),
        (
            "cuda.txt",
            "RuntimeError: kernel execution failed, task_id=3, error code 5070351\n",
            "no log of a fault",
        ),
    ]:
        result = cli("import", put(cli.cwd / name, text), "-o", "never")
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_limits_are_said_and_names_stay_text(cli):
    many = "".join(plog(task=task) for task in range(30_000))
    report = cli.show(put(cli.cwd / "plog-41_1.log", many))
    assert len(errors(report)) == 200
    assert ["100000 messages" in one["reason"] for one in report["unchecked"]] == [True, False]
    text = cli("show", put(cli.cwd / "odd.txt", plog(kernel="a\x1b]0;title\x07b"))).stdout
    assert "\x1b" not in text and r"kernel a\x1b]0;title\x07b failed" in text


def test_randomly_damaged_text_never_crashes(cli):
    numbers = random.Random(14)
    texts = [(LOGS / name).read_bytes() for name in REPORTS]
    for number in range(150):
        text = bytearray(numbers.choice(texts))
        for _ in range(numbers.randrange(1, 30)):
            at, other = numbers.randrange(len(text) + 1), numbers.choice(texts)
            start = numbers.randrange(len(other))
            text[at : at + numbers.randrange(40)] = other[start : start + numbers.randrange(60)]
        put(cli.cwd / f"d/{number}.txt", bytes(text[: numbers.randrange(len(text) // 2, len(text))]))
    assert {finding["kind"] for finding in cli.imported("d").errors} == {"fault"}


def test_an_exception_dump_is_a_fault_with_its_memory(cli):
    run = cli.imported(write_dump(cli.cwd, device=3))
    assert facts_of(run.error)[:4] == (None, 3, 2, 7)
    assert [finding["kind"] for finding in run.report["findings"]] == ["fault"]
    assert [launch["status"] for launch in run.report["launches"]] == ["failed"]
    arrays = cli.arrays(run)
    assert np.array_equal(arrays[0, "input.0"], TABLE) and np.array_equal(arrays[0, "input.1"], ROWS)
    assert np.isnan(arrays[0, "output.0"]).all() and arrays[0, "workspace"].tobytes() == WORKSPACE
    assert "read from its name" in run.err and "min 1, max 99" in run.err


def test_dumps_without_shapes_or_with_other_names(cli):
    bare = [stored(ROWS, dtype=0, shape=()), stored(ROWS, shape=())]
    write_dump(cli.cwd / "d", f"Gather.embed.9.{TIME}", contents=binary("embed", bare))
    fault = cli.imported("d").error
    assert (fault["op"], fault["logged"]["task"]) == ("embed", 9)
    assert [(tensor["dtype"], tensor["shape"]) for tensor in fault["tensors"]] == [
        ("int8", [16]),
        ("int64", [2]),
    ]


@pytest.mark.parametrize("name", ["2.7.20250611171538370", "7.2.20250611171538370", f"2.7.{TIME}"])
def test_a_dump_joins_its_log_line(cli, name):
    dump = write_dump(cli.cwd / "d", f"exception_info.{name}")
    put(cli.cwd / "d/log/debug/plog/plog-41_1.log", plog())
    put(cli.cwd / "d/console/output.txt", "\n".join(error_text(41)))
    run = cli.imported("d")
    assert facts_of(run.error) == (
        "GatherV3_00ff_high_performance_1",
        0,
        2,
        7,
        "vector core exception",
        CAUSE,
        0x154,
    )
    assert (run.error["logged"]["dump"], len(run.error["tensors"]), reasons(run)) == (str(dump), 4, [])


def test_a_dump_joins_no_other_fault(cli):
    write_dump(cli.cwd / "d")
    put(cli.cwd / "d/plog-1_1.log", plog(pid=1, time="2025-06-11-09:00:00"))
    put(cli.cwd / "d/plog-2_1.log", plog(pid=2, device=1))
    put(cli.cwd / "d/plog-3_1.log", plog(pid=3, task=8))
    assert [(one["process"], bool(one["logged"]["dump"])) for one in cli.imported("d").errors] == [
        (1, False),
        (2, False),
        (3, False),
        (None, True),
    ]
    put(cli.cwd / "d/plog-4_1.log", plog(pid=4))
    put(cli.cwd / "d/plog-5_1.log", plog(pid=5, time="2025-06-11-17:13:00"))
    assert [one["process"] for one in cli.imported("d").errors if one["logged"]["dump"]] == [4]


def test_a_damaged_dump_is_still_a_fault_and_links_are_not_followed(cli):
    write_dump(cli.cwd / "d", contents=exception_dump()[:-70])
    (cli.cwd / "d/plog-41_1.log").symlink_to(put(cli.cwd / "outside.log", plog()))
    report = strict_json(cli("show", "d", "--json").stdout)
    assert [(one["op"], one["tensors"]) for one in errors(report)] == [
        ("exception_info.2.7.20250611171538370", [])
    ]
    truncated, link = (one["reason"] for one in report["unchecked"])
    assert "it is truncated" in truncated and "is not followed" in link
