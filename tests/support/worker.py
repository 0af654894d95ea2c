"""A worker that runs in the test's own process, where it starts at once and sees what the test has patched."""

import asyncio

from proofmend.session.service import Service


class InProcessWorker:
    """Takes the place of `WorkerProcess`. The two sides still exchange only bytes."""

    def __init__(self):
        self._input, self._output = asyncio.StreamReader(), asyncio.StreamReader()
        self.write = self._input.feed_data
        self.has_ended = False

    async def start(self):
        self._serving = asyncio.create_task(Service(lambda data: self._output.feed_data(data)).serve(self._input))
        return self._output

    def crash(self):
        """To the front end, this is as if the process had died."""
        self._output.feed_eof()
        self._output = asyncio.StreamReader()

    async def stop(self):
        self.write = lambda data: None
        self._input.feed_eof()
        await self._serving
        self.has_ended = True
        return "exited with status 0"
