"""Waiting for things to happen, and finding processes by a word in their command line."""

import time

import psutil


def running_with(word):
    found = psutil.process_iter(["cmdline", "status"])
    return [p for p in found if word in (p.info["cmdline"] or ()) and p.info["status"] != psutil.STATUS_ZOMBIE]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
