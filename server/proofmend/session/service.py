"""What the worker process does for a front end: it holds the real sessions, and answers the queries."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from proofmend.core.events import Event
from proofmend.session import queries
from proofmend.session.connection import Connection, Write, result_of
from proofmend.session.remote import SessionHandle
from proofmend.session.session import Session
from proofmend.session.worker import GREETING
from proofmend.session_api.client import Capabilities, Client


def load_tasks() -> None:
    """Import what the first request is most likely to need."""
    for name in ("fix", "fix_steps", "proposals.lifecycle"):
        import_module(f"proofmend.tasks.{name}")


class _ForwardingClient(Client):
    """Passes a session's events, and every coroutine method of `Client`, on to the front end's own client."""

    session: Session | None = None

    def __init__(self, connection: Connection, key: int, capabilities: Capabilities) -> None:
        self.capabilities = capabilities
        self._connection = connection
        self._key = key
        self._sent: dict[str, object] = {}
        for name, method in inspect.getmembers(Client, inspect.iscoroutinefunction):
            setattr(self, name, partial(self._forward, method))

    async def _forward(self, method: Callable[..., Any], *args: object, **kwargs: object) -> object:
        (bound := inspect.signature(method).bind(self, *args, **kwargs)).apply_defaults()
        return await self._connection.call("call_client", self._key, method.__name__, *bound.args[1:])

    def on_event(self, event: Event) -> None:
        self.send_update(event)

    def send_update(self, event: Event | None = None) -> None:
        """Send those attributes of the `RemoteSession` that have changed, with the event."""
        if not (session := self.session):  # it is being restored, and the user has seen its notices
            return
        status: dict[str, object] = {"conversation": session.conversation, "is_saved": session.is_saved}
        if session.has_turn:
            status |= {"turn": session.turn, "offered": session.latest_proposal()}
            status["keeps_debug_log"] = session.keeps_debug_log
        changes = {name: value for name, value in status.items() if name not in self._sent or self._sent[name] != value}
        self._sent = status
        if changes or event:
            self._connection.notify("update", self._key, changes, event)


class Service:
    """The methods that a `Worker` calls. A session that an earlier process held is restored when it is first named."""

    def __init__(self, write: Write) -> None:
        self.activity = asyncio.Event()
        """This is set by each call."""
        self._write = write
        self._connection = Connection(write, self)
        self._clients: dict[int, _ForwardingClient] = {}

    @property
    def is_busy(self) -> bool:
        return self._connection.is_serving

    async def serve(self, reader: asyncio.StreamReader) -> None:
        """Serve until the front end has gone, and then stop all work."""
        self._write(GREETING)
        try:
            await self._connection.listen(reader)
        finally:
            # To a task this is a cancel and no error, so it keeps the undo record of an edit that it has sent.
            await self._connection.end(asyncio.CancelledError())

    def keep_only(self, keys: set[int]) -> None:
        """Forget the sessions that the front end has let go of. This comes before each call."""
        self._clients = {key: client for key, client in self._clients.items() if key in keys}
        self.activity.set()

    async def query(self, name: str, args: tuple[object, ...], kwargs: Mapping[str, object]) -> object:
        function = partial(getattr(queries, name), *args, **kwargs)
        return await (function() if inspect.iscoroutinefunction(function) else asyncio.to_thread(function))

    def create(self, key: int, capabilities: Capabilities, root: Path, is_logged: bool) -> None:
        client = _ForwardingClient(self._connection, key, capabilities)
        self._keep(key, client, Session.create(client, root, is_logged))

    async def reopen(self, key: int, capabilities: Capabilities, wanted: str | Path) -> None:
        client = _ForwardingClient(self._connection, key, capabilities)
        self._keep(key, client, await asyncio.to_thread(Session.reopen, client, wanted))

    async def call_session(self, handle: SessionHandle, method: str, *args: object) -> object:
        client = self._find(handle)
        try:
            return await result_of(getattr(client.session, method), *args)
        finally:
            client.send_update()

    def tell_session(self, handle: SessionHandle, method: str) -> None:
        getattr(self._find(handle).session, method)()

    def _find(self, handle: SessionHandle) -> _ForwardingClient:
        if handle.key not in self._clients:
            client = _ForwardingClient(self._connection, handle.key, handle.capabilities)
            session = Session.restore(client, handle.root, handle.conversation, handle.is_logged)
            if handle.overrides:
                session.begin_turn(handle.overrides, so_far=handle.turn)
            self._keep(handle.key, client, session)
        return self._clients[handle.key]

    def _keep(self, key: int, client: _ForwardingClient, session: Session) -> None:
        self._clients[key], client.session = client, session
        client.send_update()
