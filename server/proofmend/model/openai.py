"""What the clients of OpenAI's two APIs share: the address, the connection, the errors and the cost.

The APIs are spoken directly, since the servers that copy them each stray a little, and the SDK would add a third to
the install.
"""

from __future__ import annotations

import asyncio
import json
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from proofmend.core.errors import SetupError
from proofmend.core.messages import ImagePart, ToolResult
from proofmend.core.settings import Effort
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.access import Access
from proofmend.model.connection_errors import SECONDS_TO_CONNECT, explain_client_error, explain_connection_error
from proofmend.model.http_errors import ErrorClassifier, wrong_address
from proofmend.model.prices import listed_window, priced, vendor_at
from proofmend.model.protocol import MalformedError, ModelRequest, Reply, StreamCallback

if TYPE_CHECKING:
    import httpx2

_CHARACTERS_A_TOKEN = 4
_LARGEST_EVENT = 32 * 2**20  # the last event of a response repeats all of it
_NEXT_LOWER: dict[Effort, Effort] = {"max": "xhigh", "xhigh": "high"}
_ABOUT_EFFORT = re.compile(r"(?i)reasoning.?effort|thinking.?level|does not support thinking")


def safe_name(name: str) -> str:
    """Return a tool's name as OpenAI takes it. One that the model has made up goes back in every later request."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def result_text(result: ToolResult) -> str:
    return encodable(f"Error: {result.text}" if result.failed else result.text)


def data_url(image: ImagePart, request: ModelRequest) -> str:
    return f"data:{image.media_type};base64,{request.in_base64(image)}"


@dataclass(frozen=True)
class Counts:
    """What a server says that a request used. A count of 0 may mean that it does not count."""

    input: int = 0
    """All the input tokens, with those read from the cache or written to it."""
    cached: int = 0
    written: int = 0
    output: int = 0
    model: str | None = None
    """The model that answered."""
    dollars: float | None = None


class Accumulator(Protocol):
    """Puts a reply together from the events of a stream, and passes each piece on as it comes."""

    @property
    def characters(self) -> int: ...

    @property
    def counts(self) -> Counts: ...

    def add(self, event: dict[str, Any]) -> None: ...

    def reply(self, usage: Usage) -> Reply:
        """Return the whole reply. Raise `ValueError` if a call's arguments are not JSON."""


class ApiError(Exception):
    """An error as the server sent it. One in a stream has the status that it would have had by itself, or 200."""

    def __init__(self, status: int, body: object, headers: httpx2.Headers | None = None) -> None:
        self.status, self.body, self.headers = status, body, headers


class _WebPageError(Exception):
    """The server sent a web page in place of a reply."""


class OpenAIClient(ABC):
    """A `Model` behind one of OpenAI's APIs. A subclass writes the requests and reads the streams."""

    api_tag: str
    path: str
    max_output_tokens = 0  # no limit is sent, since servers disagree on its name and on what to do when it is too high
    searches_web = False

    def __init__(self, name: str, access: Access) -> None:
        self.name = name
        self.window = 128_000
        self.failed_usage = Usage()
        self._access = access
        self._provider = access.provider
        self._key = ""
        self._url = access.url(self.path)
        self._vendor: str | None = None
        self._refused_efforts: set[Effort] = set()
        self._client: httpx2.AsyncClient | None = None

    @abstractmethod
    def _body(self, request: ModelRequest) -> dict[str, Any]:
        """Return the request in the API's form."""

    @abstractmethod
    def _accumulator(self, on_event: StreamCallback) -> Accumulator:
        """Return a reader for one stream."""

    @abstractmethod
    def _learn(self, refusal: str) -> None:
        """Note what a refusal says about this model, so that later requests can be written to suit it."""

    def prepare(self) -> None:  # noqa: B027
        """Do nothing, since this client has no slow set-up."""

    async def ready(self) -> None:
        self._client = self._client or await asyncio.to_thread(self._connect)

    def _connect(self) -> httpx2.AsyncClient:
        import httpx2

        access, provider = self._access, self._provider
        if not access.address:
            variables = f"{provider.address_variable} and {provider.key_variables[0]}"
            advice = f"Run `proofmend setup {provider.name}` in a terminal, or set {variables}."
            raise SetupError("bad-provider", f"There is no address for {self.name}.", advice)
        self._key = access.check_key(access.read_key())
        if not self._key and access.is_own_address and not provider.is_local:
            raise access.missing_key(self.name)
        if not provider.is_local:
            self._vendor = vendor_at(self._url)
            self.window = listed_window(self.name, self._vendor) or listed_window(self.name, None) or self.window
        # llama.cpp drops a connection that is used for a second stream.
        headers = {"Connection": "close", "Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        try:
            if httpx2.URL(self._url).scheme not in ("http", "https"):
                raise ValueError("it must start with http:// or https://")
            return httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=SECONDS_TO_CONNECT))
        except (httpx2.InvalidURL, ValueError, ImportError, OSError) as error:
            raise explain_client_error(error, self.name, f"Check {access.address_source} and the key.") from None

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def reply(self, request: ModelRequest, on_event: StreamCallback) -> Reply:
        """Get a reply. No list says which options a model takes, so a request is adapted to what is refused."""
        await self.ready()
        import httpx2

        source, host = self._access.address_source, httpx2.URL(self._url).netloc.decode()
        while True:
            adapted = self._with_known_effort(request)
            body = self._body(adapted)
            try:
                return await self._send(body, request, on_event)
            except ApiError as error:
                if error.status in (400, 422):
                    self._learn(str(error.body))
                    if adapted.effort and _ABOUT_EFFORT.search(str(error.body)):
                        self._refused_efforts.add(adapted.effort)
                    if self._body(self._with_known_effort(request)) != body:
                        continue
                classifier = ErrorClassifier(
                    self.name, host, self._access.key_advice, source, [self._key], bool(request.images)
                )
                raise classifier.error(error.status, error.body, error.headers or {}) from None
            except _WebPageError:
                raise wrong_address(host, "it sent a web page", source) from None
            except httpx2.RequestError as error:
                raise explain_connection_error(error, self._url, source) from None
            except (ValueError, TypeError, AttributeError, LookupError):
                raise MalformedError from None

    def _with_known_effort(self, request: ModelRequest) -> ModelRequest:
        effort = request.effort
        while effort and effort in self._refused_efforts:
            effort = _NEXT_LOWER.get(effort)
        return replace(request, effort=effort)

    async def _send(self, body: dict[str, Any], request: ModelRequest, on_event: StreamCallback) -> Reply:
        assert self._client
        text, accumulator, served = json.dumps(body), self._accumulator(on_event), None
        sent = _estimate_tokens(text, request)
        try:
            async with self._client.stream("POST", self._url, content=text) as response:
                served = response.headers.get("x-ms-served-model")  # Azure's stream names only the deployment
                async for event in _events(response):
                    accumulator.add(event)
            if served:
                self.window = listed_window(served, self._vendor) or self.window
            return accumulator.reply(self._usage(accumulator, sent, served))
        finally:
            is_billed = accumulator.characters or accumulator.counts.input
            self.failed_usage = replace(self._usage(accumulator, sent, served), calls=0) if is_billed else Usage()

    def _usage(self, accumulator: Accumulator, sent: int, served: str | None) -> Usage:
        """Return what the request used. Where the server does not count tokens, the estimate `sent` is used."""
        counts = accumulator.counts
        total, output = counts.input or sent, counts.output or accumulator.characters // _CHARACTERS_A_TOKEN
        cached = min(total, counts.cached)
        if self._provider.is_local:
            return Usage(1, total, cached, output)
        if counts.dollars is not None:
            return Usage(1, total, cached, output, counts.dollars)
        written = min(total - cached, counts.written)
        tokens = {"fresh": total - cached - written, "cached": cached, "written": written, "output": output}
        return priced(self.name, self._vendor, **tokens, served=served or counts.model)


async def _events(response: httpx2.Response) -> AsyncIterator[dict[str, Any]]:
    import httpx2

    if not response.is_success:
        raise ApiError(response.status_code, _parse_error(await response.aread()), response.headers)
    if response.headers.get("content-type", "").startswith("text/html"):
        raise _WebPageError
    async for event in httpx2.EventSource(response, max_event_size=_LARGEST_EVENT):
        if event.data.strip() not in ("", "[DONE]"):
            yield json.loads(event.data)


def _estimate_tokens(body: str, request: ModelRequest) -> int:
    images = [image for message in request.messages for image in message.images]
    characters = len(body) - sum(image.size * 4 // 3 for image in images)  # without their base64
    return characters // _CHARACTERS_A_TOKEN + sum(image.tokens for image in images)


def _parse_error(body: bytes) -> object:
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")
