"""Graphs of any backend. Nothing of ours may become part of one, and a replay is a launch."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import backends, hooks

METHODS = ("capture_begin", "capture_end", "replay")


class Capture:
    """What the bridge knows of one graph's tensors."""

    def __init__(self, bridge: ctypes.CDLL) -> None:
        self.bridge, self.is_open = bridge, True
        self.handle = ctypes.c_void_p(bridge.kautopsy_bridge_begin_capture())

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self.bridge.kautopsy_bridge_end_capture(self.handle)

    def __del__(self) -> None:
        self.close()
        self.bridge.kautopsy_bridge_release_graph(self.handle)


def watch_class(graph_class: Any, bridge: ctypes.CDLL, unchecked: Callable[[str], None]) -> None:
    begin, end, replay = (getattr(graph_class, name) for name in METHODS)
    captures: weakref.WeakKeyDictionary[Any, Capture] = weakref.WeakKeyDictionary()
    attachment = hooks.attachment()

    @functools.wraps(begin)
    def capture_begin(graph: Any, *arguments: Any, **options: Any) -> Any:
        if attachment.is_resting:
            captures.pop(graph, None)
            return begin(graph, *arguments, **options)
        capture = Capture(bridge)
        try:
            result = begin(graph, *arguments, **options)
        except BaseException:
            capture.close()
            raise
        captures[graph] = capture
        unchecked("the operators in a graph are not recorded; run its code without the graph to see them")
        return result

    @functools.wraps(end)
    def capture_end(graph: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return end(graph, *arguments, **options)
        finally:
            if graph in captures:
                captures[graph].close()

    @functools.wraps(replay)
    def watched_replay(graph: Any, *arguments: Any, **options: Any) -> Any:
        if attachment.is_resting:
            return replay(graph, *arguments, **options)
        capture = captures.get(graph)
        if capture is None:
            unchecked("a graph that was captured while nothing was recorded is not seen when it is replayed")
        if capture is None or not bridge.kautopsy_bridge_begin_replay(capture.handle):
            return replay(graph, *arguments, **options)
        has_thrown = True
        try:
            result = replay(graph, *arguments, **options)
            has_thrown = False
        finally:
            bridge.kautopsy_bridge_end_replay(capture.handle, has_thrown)
        return result

    graph_class.capture_begin, graph_class.capture_end = capture_begin, capture_end
    graph_class.replay = watched_replay


def watch(torch: ModuleType, bridge: ctypes.CDLL, unchecked: Callable[[str], None]) -> None:
    bridge.kautopsy_bridge_begin_capture.restype = ctypes.c_void_p
    bridge.kautopsy_bridge_begin_replay.restype = ctypes.c_bool
    watched: list[type] = []

    def watch_backend(name: str, module: ModuleType) -> None:
        for value in list(getattr(module, "__dict__", {}).values()):
            is_graph = isinstance(value, type) and all(method in vars(value) for method in METHODS)
            if is_graph and value not in watched:
                watched.append(value)
                watch_class(value, bridge, unchecked)

    backends.for_each(torch, watch_backend)
