"""Fits a chat's work to the protocol's prompts, each of which is a request that ends with a stop reason."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from acp import schema

from proofmend.acp.chat import Chat
from proofmend.acp.commands import Commands, announce_commands
from proofmend.acp.prompts import Block, Prompt, read_prompt
from proofmend.core.errors import ProofmendError, SetupError
from proofmend.session.remote import queries
from proofmend.session_api.chat_commands import parse_chat_command

_ANNOUNCE_SECONDS = 0.1
"""An editor drops the updates for a chat until it has taken in the response that opens it."""


class Turns:
    """Runs one piece of work at a time. That outlives its prompt if it needs an answer in words, which is the next."""

    def __init__(self, chat: Chat, notices: Sequence[str]) -> None:
        """The `notices` are shown with the first reply."""
        self.chat = chat
        self._client = chat.client
        self._commands = Commands(chat)
        self._notices = list(notices)
        self._work: asyncio.Task[None] | None = None
        self._announced: schema.AvailableCommandsUpdate | None = None
        self._opening = asyncio.create_task(self._announce(_ANNOUNCE_SECONDS))

    async def take_prompt(self, blocks: Sequence[Block]) -> schema.StopReason:
        if self._client.is_cancelled:
            await self._stop_work()
        if not self._work or self._work.done():
            self.chat.forget_last_ending()
        self._client.transcript.begin_reply()
        while self._notices:
            self._client.transcript.tell(self._notices.pop(0))
        try:
            prompt = await read_prompt(self.chat.worker, blocks, self.chat.root, self._client.files.can_read)
            self._client.files.watch(prompt.named_files(self.chat.root))
            reason = await self._dispatch(prompt)
        except ProofmendError as error:
            self._client.transcript.tell(str(error))
            reason = "cancelled" if self._client.is_cancelled else "end_turn"
        except asyncio.CancelledError:
            self.chat.cancel()
            raise
        await self._announce()  # an accepted proposal may have added a skill
        await self._client.channel.flush()
        return reason

    async def close(self) -> None:
        """Stop the work, and wait until its processes have ended."""
        self._opening.cancel()
        await self._stop_work()

    async def _dispatch(self, prompt: Prompt) -> schema.StopReason:
        command, _ = parse_chat_command(prompt.typed) or (None, "")
        is_waiting = self._client.needs_words.is_set()
        if is_waiting and command and not command.works_during_a_turn:
            await self._stop_work()
            self.chat.forget_last_ending()
        if not self._work or self._work.done():
            self._work = asyncio.create_task(self._work_on(prompt))
        elif command and command.works_during_a_turn:
            await self._commands.carry_out(prompt)
            return "end_turn"
        elif is_waiting:
            self._client.answer_in_words(prompt.text)
        elif self.chat.is_running:
            await self.chat.session.steer(prompt.text)
        else:
            raise SetupError("busy", "The last message has not been dealt with.", "Answer its question, or cancel it.")
        return await self._wait_for(self._work)

    async def _wait_for(self, work: asyncio.Task[None]) -> schema.StopReason:
        asking = asyncio.create_task(self._client.needs_words.wait())
        try:
            await asyncio.wait([work, asking], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        if work.done():
            work.result()
        if self._client.is_cancelled:
            return "cancelled"
        return "max_turn_requests" if self.chat.has_hit_limit else "end_turn"

    async def _work_on(self, prompt: Prompt) -> None:
        transcript = self._client.transcript
        await self.chat.begin_turn()
        try:
            await self._commands.carry_out(prompt)
        except ProofmendError as error:
            transcript.end_turn(is_done=False)
            transcript.tell(str(error))
            if self.chat.session.turn.has_worked:
                self.chat.say_what_is_left()
        finally:
            transcript.end_turn()

    async def _stop_work(self) -> None:
        if self._work and not self._work.done():
            self.chat.cancel()
            await asyncio.wait([self._work])

    async def _announce(self, delay: float = 0) -> None:
        await asyncio.sleep(delay)
        with suppress(ProofmendError):  # the worker has gone, which the next prompt reports
            commands = announce_commands(await self.chat.worker.query(queries.list_slash_commands, self.chat.root))
            if commands != self._announced:
                self._announced = commands
                self._client.channel.send(commands)
