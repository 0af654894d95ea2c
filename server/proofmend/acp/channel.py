"""Sends one chat's updates and permission requests to the editor, in the order in which they were made."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import acp
from acp import schema

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.SessionInfoUpdate
    | schema.UsageUpdate
)


class Channel:
    """The connection to the editor, for one of its chats. `send` only queues, since a task waits for its events."""

    def __init__(self, editor: acp.Client, session_id: str) -> None:
        self.editor = editor
        self.session_id = session_id
        self._queue: deque[Update] = deque()
        self._sending: asyncio.Task[None] | None = None

    def send(self, update: Update) -> None:
        self._queue.append(update)
        if not self._sending or self._sending.done():
            self._sending = asyncio.create_task(self._send_queued())

    async def flush(self) -> None:
        """Wait until all the updates so far have been sent."""
        if self._sending:
            await asyncio.shield(self._sending)

    async def ask(self, call: schema.ToolCallStart, options: Sequence[schema.PermissionOption]) -> str | None:
        """Show the call, and return the id of the option that the user picks. None means that they picked none."""
        self.send(call)
        await self.flush()
        about = schema.ToolCallUpdate.model_validate(call.model_dump(exclude_none=True, exclude={"session_update"}))
        try:
            response = await self.editor.request_permission(self.session_id, about, list(options))
        except (acp.RequestError, ConnectionError, ValueError):
            return None
        return response.outcome.option_id if isinstance(response.outcome, schema.AllowedOutcome) else None

    async def _send_queued(self) -> None:
        while self._queue:
            with suppress(ConnectionError):  # work that is being ended still reports, to an editor that has gone
                await self.editor.session_update(self.session_id, self._queue.popleft())
