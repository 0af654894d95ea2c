"""A script that runs pytest, or the warm runner, as the `pytest` command would.

Usage: launch.py WAY MODULE ARGUMENT...

With the way `module`, the current folder can be imported from too, as with `python -m pytest`.
"""

import os
import runpy
import sys
from importlib import import_module


def main() -> None:
    way, module = sys.argv[1:3]
    commands = os.path.dirname(sys.executable)
    sys.argv[:3] = [os.path.join(commands, "pytest")]
    if os.environ.pop("PROOFMEND_CHOSE_SEED", None):  # a test's child processes get seeds of their own, as usual
        os.environ.pop("PYTHONHASHSEED", None)
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = commands
        if way == "module":
            import_module("proofmend_probe.cwd_imports").put_cwd_on_path()
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    main()
