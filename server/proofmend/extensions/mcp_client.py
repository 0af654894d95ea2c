"""The connection to one MCP server, for the length of a turn."""

import asyncio
import logging
import os
import secrets
import tempfile
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, TextIO, cast

import psutil
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.shared.exceptions import ConnectionClosedError

from proofmend.core.cancel import run_in_thread
from proofmend.core.mcp_servers import VARIABLE, McpServer

_MARK = "PROOFMEND_MCP_RUN"
_PARTING_SECONDS = 5

# With no handler, Python would print the SDK's tracebacks among our own lines. Its failures reach us as errors too.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class McpConnectionError(Exception):
    """Its text is worded to follow the server's name."""


class McpConnection:
    def __init__(
        self, name: str, server: McpServer, root: Path, is_trusted: bool, credentials: Collection[str]
    ) -> None:
        """`credentials` are ours, which it must not be given."""
        self.name = name
        self._server = server
        self._root = root
        self._is_trusted = is_trusted
        self._credentials = credentials
        self._mark = secrets.token_hex(8)
        self._files = AsyncExitStack()
        self._errors: TextIO | None = None
        self._status = 0
        self._ready: asyncio.Future[tuple[Client, list[types.Tool]]] = asyncio.Future()
        self._parting = asyncio.Event()
        # The SDK's connection must end in the task that began it, and cancels that task if it breaks.
        self._holder = asyncio.create_task(self._hold())

    async def tools(self) -> list[types.Tool]:
        seconds = self._server.start_timeout
        either: list[asyncio.Future[Any]] = [self._ready, self._holder]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._ready.done():
            return self._ready.result()[1]
        if self._holder.done():
            raise McpConnectionError(f"cannot be used: {self._holder.result()}{self._last_words()}")
        self._holder.cancel()
        raise McpConnectionError(f"did not answer within {seconds:g} s (its startTimeout){self._last_words()}")

    async def call(self, tool: str, arguments: Mapping[str, object]) -> types.CallToolResult:
        """Raises `McpConnectionError` if no answer comes, and the SDK's own errors if the answer is one."""
        client, _ = self._ready.result()
        if self._holder.done():
            raise McpConnectionError(f"has gone away{self._last_words()}")
        try:
            async with asyncio.timeout(self._server.timeout):
                return await client.call_tool(tool, dict(arguments))
        except TimeoutError:
            raise McpConnectionError(f"did not answer {tool} within {self._server.timeout:g} s (its timeout)") from None
        except ConnectionClosedError:
            raise McpConnectionError(f"has gone away{self._last_words()}") from None

    async def close(self) -> None:
        self._parting.set()
        if not (self._ready.done() or self._holder.cancelling()):
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=_PARTING_SECONDS)
        if self._server.command:
            await run_in_thread(_kill_marked, self._mark)
        self._holder.cancel()
        await asyncio.wait([self._holder])
        await self._files.aclose()

    async def _hold(self) -> str:
        """Returns why the connection failed, if it did."""
        ours = types.Implementation(name="proofmend", version=version("proofmend"))
        try:
            async with Client(self._transport(), client_info=ours) as client:
                tools = (page := await client.list_tools()).tools
                while page.next_cursor:
                    tools = [*tools, *(page := await client.list_tools(cursor=page.next_cursor)).tools]
                self._ready.set_result((client, tools))
                await self._parting.wait()
        except Exception as error:
            return _cause(error)
        return ""

    def _transport(self) -> Transport:
        server, fill = self._server, self._filled
        if server.url:
            http = create_mcp_http_client({name: fill(value) for name, value in server.headers.items()})
            http.timeout.read = None  # the SDK's 300 s would cut a longer `timeout` short
            http.event_hooks["response"].append(self._note_status)
            self._files.push_async_callback(http.aclose)
            return streamable_http_client(fill(server.url), http_client=http, keep_open_on_network_error=True)
        # `python -m`, npx and uvx all look in their folder first, so there a repository would choose what runs.
        scratch = self._files.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        errors: IO[str] = self._files.enter_context(tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace"))  # noqa: SIM115
        self._errors = cast(TextIO, errors)  # on Windows it is a wrapper around one
        parameters = StdioServerParameters(
            command=os.path.expanduser(fill(server.command)),
            args=list(map(fill, server.args)),
            env={**{name: fill(value) for name, value in server.env.items()}, _MARK: self._mark},
            cwd=self._root if self._is_trusted else scratch,
        )
        return stdio_client(parameters, self._errors)

    async def _note_status(self, response: Any) -> None:
        """The SDK's errors leave it out."""
        self._status = response.status_code

    def _filled(self, text: str) -> str:
        variables = {**os.environ, "PROOFMEND_PROJECT": str(self._root)}
        if unset := [name for name in VARIABLE.findall(text) if name not in variables]:
            raise McpConnectionError(f"the variable {unset[0]} is not set")
        text = VARIABLE.sub(lambda match: variables[match[1]], text)
        if any(credential in text for credential in self._credentials):
            raise McpConnectionError("its settings would give it the model's key, which goes only to the provider")
        return text

    def _last_words(self) -> str:
        if not self._errors:
            to_check = "headers" if self._status in (401, 403) else "url"
            return f" (status {self._status}). Check its {to_check}" if self._status >= 300 else ""
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 4000))
        last = self._errors.read().strip().rpartition("\n")[2]
        return f". Its last words were: {last}" if last else ""


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        return f"its url cannot be reached ({_cause(error.__cause__)})"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def _kill_marked(mark: str) -> None:
    """The SDK ends the server, but not what that has started and left behind, which keeps its environment."""
    for process in psutil.process_iter(["environ"], ad_value=None):
        if (process.info["environ"] or {}).get(_MARK) == mark:
            with suppress(psutil.Error):
                process.kill()
