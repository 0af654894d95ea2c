"""The text of a child's `sitecustomize`, to which a call of `start` is added.

Any version of Python may load it, so it has no newer syntax. It leaves the environment, the import path and the
imported modules as the child would have found them.
"""

import os
import sys


def start(folder, probe_parent, reporting):
    # type: (str, str, str) -> None
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    others = [entry for entry in os.environ.pop("PYTHONPATH", folder).split(os.pathsep) if entry != folder]
    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    this = sys.modules.pop("sitecustomize")  # noqa: F841 (Python 2 would empty a module that nothing refers to)
    try:
        __import__("sitecustomize")  # if there is no other, `site` expects this very error
    finally:
        _trace(folder, probe_parent, reporting)


def _trace(folder, probe_parent, reporting):
    # type: (str, str, str) -> None
    path, known = sys.path[:], set(sys.modules)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # A module of the project's may have the name of a standard one.
    sys.path[:] = [probe_parent] + [entry for entry in path if entry not in map(os.path.abspath, given)]
    try:
        trace_this_process = __import__(reporting, fromlist=["*"]).trace_this_process
    except Exception:  # this Python is too old, and the trace will say that a child was not traced
        return
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - known:
            if str(getattr(sys.modules[name], "__file__", "")).endswith(".py"):
                del sys.modules[name]
    trace_this_process(folder)
