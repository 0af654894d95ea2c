"""Waiting for things to happen, and looking at processes, any of which may end while it is looked at."""

import time
from contextlib import suppress

import psutil


def running_with(word):
    found = psutil.process_iter(["cmdline", "status"])
    return [p for p in found if word in (p.info["cmdline"] or ()) and p.info["status"] != psutil.STATUS_ZOMBIE]


def children_with(text):
    """Return this process's children, at any depth, that have this text in their command line."""
    below = psutil.Process().children(recursive=True)
    return [p for p in psutil.process_iter(["cmdline"]) if p in below and text in " ".join(p.info["cmdline"] or ())]


def have_ended(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_alive, processes))


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
