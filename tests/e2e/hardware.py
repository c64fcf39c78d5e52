"""Which tests the device suite runs, and which need a real GPU. The suite sets TEST_GPU where it finds one.

PYTEST_DONT_REWRITE
"""

import json
import os

import pytest

HAS_GPU = os.environ.get("TEST_GPU") == "1"
# Each line is the latest news of one test, so that those which the suite's time limit cuts off are named too.
RESULTS = os.environ.get("TEST_RESULTS")


def note(test, outcome, **more):
    if RESULTS and os.environ.get("PYTEST_XDIST_WORKER") is None:
        with open(RESULTS, "a") as file:
            print(json.dumps({"test": test, "outcome": outcome, **more}), file=file)


def pytest_configure(config):
    config.addinivalue_line("markers", "on_device: the device suite runs it, with or without a GPU")
    config.addinivalue_line("markers", "needs_gpu: only the device suite runs it, on a GPU")


def pytest_collection_modifyitems(config, items):
    if not HAS_GPU:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("needs_gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("needs_gpu")]


def pytest_collection_finish(session):
    for item in session.items:
        note(item.nodeid, "out of time")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(ids):
    for test in ids:
        note(test, "out of time")


def pytest_collectreport(report):
    if report.failed:
        # Tests of other things import what this machine may lack.
        outcome = "skipped" if "ModuleNotFoundError" in report.longreprtext else "failed"
        note(report.nodeid, outcome, details=report.longreprtext)


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        details = "" if report.passed else (report.capstdout[-6000:] + report.longreprtext)
        note(report.nodeid, report.outcome, seconds=round(report.duration, 1), details=details)
