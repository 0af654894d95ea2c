"""Forwards connections from a sandbox with no network to the few services that the user has allowed."""

import asyncio
import json
import socket
import sys
from collections.abc import Coroutine, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from proofmend.core.endpoints import Endpoint


class PortForwarder:
    """Accepts connections on sockets that `port_listener.py` opens in a sandbox, and relays them to the services."""

    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        names = dict.fromkeys(e.host for e in endpoints if not e.is_address and not e.is_localhost)
        self._aliases = {name: f"127.77.{number // 250}.{number % 250 + 1}" for number, name in enumerate(names)}
        self._routes = {(address, e.port): e for e in endpoints for address in self._addresses_inside(e)}
        self._ours, self._theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._tasks: set[asyncio.Task[None]] = set()

    def _addresses_inside(self, endpoint: Endpoint) -> list[str]:
        return ["127.0.0.1", "::1"] if endpoint.is_localhost else [self._aliases.get(endpoint.host, endpoint.host)]

    @property
    def hosts_file(self) -> str:
        """The text of an /etc/hosts that gives each allowed host name a loopback address."""
        lines = [("127.0.0.1", f"localhost {socket.gethostname()}"), ("::1", "localhost")]
        return "".join(f"{address} {name}\n" for address, name in [*map(reversed, self._aliases.items()), *lines])

    @property
    def listener_command(self) -> list[str]:
        """The words to put before a bubblewrap command, so that `port_listener.py` listens in its network."""
        script, addresses = Path(__file__).with_name("port_listener.py"), list(self._routes)
        return [sys.executable, "-I", "-S", str(script), str(self._theirs.fileno()), json.dumps(addresses)]

    @property
    def pass_fds(self) -> list[int]:
        return [self._theirs.fileno()]

    async def __aenter__(self) -> Self:
        asyncio.get_running_loop().add_reader(self._ours, self._take_listener)
        return self

    async def __aexit__(self, *error: object) -> None:
        asyncio.get_running_loop().remove_reader(self._ours)
        self._ours.close()
        self._theirs.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)

    def _take_listener(self) -> None:
        if sys.platform == "win32":
            raise NotImplementedError("Only bubblewrap forwards ports.")
        index, (descriptor,), _, _ = socket.recv_fds(self._ours, 16, 1)
        self._start(self._accept(socket.socket(fileno=descriptor), list(self._routes.values())[int(index)]))

    async def _accept(self, listener: socket.socket, endpoint: Endpoint) -> None:
        with listener:
            listener.setblocking(False)
            while True:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                self._start(self._relay(connection, endpoint))

    async def _relay(self, connection: socket.socket, endpoint: Endpoint) -> None:
        client_reader, client_writer = await asyncio.open_connection(sock=connection)
        with closing(client_writer), suppress(OSError):
            service_reader, service_writer = await dial(endpoint)
            with closing(service_writer):
                await asyncio.gather(_pump(client_reader, service_writer), _pump(service_reader, client_writer))


async def dial(endpoint: Endpoint) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Open a connection to the real service."""
    with suppress(OSError):
        if endpoint.host == "localhost":  # which not every machine resolves to both
            return await asyncio.open_connection("::1", endpoint.port)
    return await asyncio.open_connection(endpoint.host, endpoint.port)


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(2**16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
