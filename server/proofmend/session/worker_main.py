"""The entry point of the worker process, which `WorkerProcess` starts. Its argument is the front end's process id."""

import asyncio
import gc
import os
import sys
import threading
import time
from contextlib import suppress

import psutil

from proofmend.core.process_marks import MARK_VARIABLE, kill_commands_started_under
from proofmend.core.stdio import take_stdio
from proofmend.session import worker

_POLL_SECONDS = 2


async def _serve() -> None:
    reader, writer = take_stdio()  # before the imports, so that what they print cannot garble a message
    from proofmend.session.environments import keep_environments
    from proofmend.session.gc_tuning import collect_between_tasks
    from proofmend.session.service import Service, load_tasks

    load_tasks()
    gc.freeze()
    service = Service(writer.write)
    collecting = asyncio.create_task(collect_between_tasks(lambda: service.is_busy, service.activity))
    async with keep_environments():
        await service.serve(reader)
    collecting.cancel()


def _end_after(front_end: int) -> None:
    """End by force some time after the front end has gone, in case the work is stuck and cannot be stopped."""
    with suppress(psutil.Error):
        process = psutil.Process(front_end)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_POLL_SECONDS)
    time.sleep(worker.GRACE_SECONDS)
    kill_commands_started_under(os.environ[MARK_VARIABLE])
    os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # as in the terminal: most objects are the libraries' own, and never garbage
    sys.setswitchinterval(0.0002)  # and the loop must not wait 5 ms at a time for the thread that loads an SDK
    threading.Thread(target=_end_after, args=(int(sys.argv[1]),), daemon=True).start()
    asyncio.run(_serve())
    gc.freeze()
