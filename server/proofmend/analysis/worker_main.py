"""The main loop of a worker process. It is apart from `worker.py` so that it starts without asyncio or pydantic."""

import json
import sys
from collections.abc import Callable


def serve(**actions: Callable[..., object]) -> None:
    """Answer each request with the result of the action that it names. `sandbox/channel.py` describes the protocol."""
    replies, sys.stdout = sys.stdout, sys.stderr
    for request in map(json.loads, sys.stdin):
        result = actions[request["action"]](**request["arguments"])
        print(request["mark"] + json.dumps(result, default=vars), file=replies, flush=True)
