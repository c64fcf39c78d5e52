"""kautopsy from Python: watch a block of code, mark what a program is doing, and read a run."""

from ._marks import inspect, is_recording, pause, range, step
from ._run import Finding, Launch, Location, Run, Tensor, open_run
from ._watch import FindingError, WatchedRun, watch

__all__ = [
    "Finding",
    "FindingError",
    "Launch",
    "Location",
    "Run",
    "Tensor",
    "WatchedRun",
    "inspect",
    "is_recording",
    "open_run",
    "pause",
    "range",
    "step",
    "watch",
]
