"""The entry point of the worker process, which `WorkerProcess` starts."""

import asyncio
import gc
import os
import threading
from contextlib import suppress

import psutil

from proofmend.core.process_marks import MARK_VARIABLE, commands_started_under
from proofmend.core.stdio import take_stdio

_GRACE_SECONDS = 8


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
        await service.serve(reader, on_disconnect=_limit_time_to_end)
    collecting.cancel()


def _limit_time_to_end() -> None:
    """End by force if the work does not stop in time, since the front end may no longer be there to do that."""

    def end() -> None:
        for process in commands_started_under(os.environ[MARK_VARIABLE]):
            with suppress(psutil.Error):
                process.kill()
        os._exit(1)

    timer = threading.Timer(_GRACE_SECONDS, end)
    timer.daemon = True
    timer.start()


if __name__ == "__main__":
    gc.set_threshold(200_000)  # as in the terminal: most objects are the libraries' own, and never garbage
    asyncio.run(_serve())
    gc.freeze()
