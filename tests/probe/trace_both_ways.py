"""A script that traces some code with each source of events, and prints the traces as JSON.

It runs on the Python under test, with the folder that holds the probe on its path.
"""

import asyncio
import json
import math
import os
import sys
import threading
import unittest
from contextlib import contextmanager, suppress
from functools import partial

from probe import tracer
from probe.event_sources import SETTRACE, choose_source
from probe.logpoints import LogpointTracer
from probe.project_files import ProjectFiles
from probe.records import Logpoint


def half(number):
    if number < 0:
        raise ValueError(number)
    return number // 2


def rows(count):
    try:
        for number in range(count):
            yield half(number)
    finally:
        half(8)


@contextmanager
def forgiving():
    with suppress(ValueError):
        yield "ready"


async def fetch(number):
    await asyncio.sleep(0)
    return half(number)


async def fetch_two():
    task = asyncio.ensure_future(asyncio.Event().wait())
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
    return await asyncio.gather(fetch(2), fetch(4))


def depth(number):
    return depth(number - 1) + 1 if number else 0


class Shown:
    def __repr__(self):
        return "only in a report"


def branches():
    with forgiving():
        half(-1)
    return [half(number) for number in range(3)], sum(n for n in range(3)), depth(3)


def generators():
    first = rows(3)
    next(first)
    first.close()
    return list(rows(2))


def coroutines():
    return asyncio.run(fetch_two())


def threads():
    thread = threading.Thread(target=half, args=[6])
    thread.start()
    thread.join()


def reports():
    with suppress(AssertionError):
        unittest.TestCase().assertIsNone(Shown())  # noqa: PT009 (unittest words the failure)


def sum_halves(count):
    total = 0
    for number in range(count):
        total += half(number)
        if number == count - 2:
            with forgiving():
                half(-1)
    return total


def heavy():
    sum_halves(500)
    return half(1234)


def pause(reached, go_on):
    reached.set()
    go_on.wait()
    return "went on"


def trace_after_an_older_thread(source):
    """Trace a function whose last line has just been run by a thread from an earlier test."""
    reached, go_on = threading.Event(), threading.Event()
    thread = threading.Thread(target=pause, args=[reached, go_on])
    trace("calls", source, lambda: thread.start() or reached.wait())
    return trace("calls", source, go_on.set, thread.join, partial(pause, reached, go_on))


def trace(kind, source, *actions):
    project, file = ProjectFiles(os.path.dirname(__file__)), os.path.basename(__file__)
    if kind == "logpoint":
        line = half.__code__.co_firstlineno + 1
        made = LogpointTracer(project, Logpoint(file, line, line, ["number"], [1, 400]))
    else:
        made = tracer.Tracer(project) if kind == "lines" else tracer.CallTracer(project)
    made.source = source
    made.start(file, 10**6 if kind == "neighbour" else math.inf)
    for action in actions:
        action()
    return made.stop()


if __name__ == "__main__":
    tracer._HOT_RUNS = 50
    assert choose_source() is not SETTRACE
    cases = [
        (kind, action)
        for kind in ("lines", "calls", "neighbour", "logpoint")
        for action in (branches, generators, coroutines, threads, reports, heavy)
    ]
    sources = (SETTRACE, choose_source())
    traces = [{f"{kind} {action.__name__}": trace(kind, each, action) for kind, action in cases} for each in sources]
    for found, each in zip(traces, sources, strict=True):
        found["older thread"] = trace_after_an_older_thread(each)
    json.dump(traces, sys.stdout, default=vars)
