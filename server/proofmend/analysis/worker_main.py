"""A worker's own side of `worker.py`. It stands apart so that the process starts without asyncio or pydantic."""

import json
import sys
from collections.abc import Callable


def serve(**actions: Callable[..., object]) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        action, arguments = json.loads(line)
        print(json.dumps(actions[action](**arguments), default=vars), file=answers, flush=True)
