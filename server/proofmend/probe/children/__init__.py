"""Traces the Python processes that a test starts, and keeps the stderr of those that fail.

The test's process makes a folder, and puts it on its children's `PYTHONPATH` (`launches.py`). The `sitecustomize` in
that folder (`startup.py`) starts a tracer, which logs to a file there as it goes (`reporting.py`), since a child may be
killed or outlive the test. After each test, the logs join the test's trace (`collecting.py`). Only traced runs do this.
"""
