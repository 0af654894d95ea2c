"""The chat completions API of OpenAI, and of the many servers that copy it.

It is spoken directly, since the copies each stray from it a little, and its SDK would add a third to the install.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from proofmend.core.errors import SetupError
from proofmend.core.messages import Message, Thinking, ToolResult
from proofmend.core.providers import Provider
from proofmend.core.text import encodable
from proofmend.core.usage import Usage
from proofmend.model.http_errors import ErrorClassifier
from proofmend.model.openai_stream import CALL_EXTRAS, StreamAccumulator
from proofmend.model.prices import listed_window, priced
from proofmend.model.protocol import MalformedError, ModelRequest, RefusalError, Reply, RetryableError, StreamCallback

if TYPE_CHECKING:
    import httpx2

_CHARACTERS_A_TOKEN = 4


def address_of(provider: Provider) -> str:
    address = (os.environ.get(provider.address_variable) or provider.default_address).rstrip("/")
    if not provider.is_local:
        return address
    # A local server is named as its own tools name it, by its host alone.
    if "://" not in address:
        address = f"http://{address}" + ("" if ":" in address else f":{provider.default_address.rpartition(':')[2]}")
    return f"{address.removesuffix('/v1')}/v1"


class OpenAI:
    most_output = 0  # no limit is sent, since servers disagree on its name and on what to do when it is too high
    searches_web = False

    def __init__(self, name: str, provider: Provider) -> None:
        self.name = name
        self.window = 128_000
        self.wasted = Usage()
        self._provider = provider
        self._key_variable = provider.key_variables[0]
        self._key = os.environ.get(self._key_variable, "").strip()
        self._client: httpx2.AsyncClient | None = None

    def prepare(self) -> None:
        pass

    async def ready(self) -> None:
        self._client = self._client or await asyncio.to_thread(self._connect)

    def _connect(self) -> httpx2.AsyncClient:
        import httpx2

        provider, address = self._provider, address_of(self._provider)
        if not (self._key or provider.is_local or address != provider.default_address):
            advice = f"Set {self._key_variable}, or {provider.address_variable} for another server."
            raise SetupError("no-key", f"There is no key for {self.name}.", advice)
        if not self._key.isprintable():  # httpx2's own error would quote it
            raise SetupError("rejected-key", "The key has a line break in it.", f"Check {self._key_variable}.")
        if not provider.is_local:
            self.window = listed_window(self.name, None) or self.window
        # llama.cpp drops a connection that is used for a second stream.
        headers = {"Connection": "close", **({"Authorization": f"Bearer {self._key}"} if self._key else {})}
        try:
            client = httpx2.AsyncClient(base_url=address, headers=headers, timeout=None)
            if client.base_url.scheme not in ("http", "https"):
                raise ValueError("it must start with http:// or https://")
        except (httpx2.InvalidURL, ValueError) as error:
            message = f"The client for {self.name} cannot be set up: {error}."
            raise SetupError("bad-provider", message, f"Check {provider.address_variable} and the key.") from None
        return client

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def reply(self, prompt: ModelRequest, listen: StreamCallback) -> Reply:
        await self.ready()
        import httpx2

        assert self._client
        variable, host = self._provider.address_variable, self._client.base_url.netloc.decode()
        service = ErrorClassifier(self.name, host, f"Check {self._key_variable}.", variable, [self._key])
        body, assembly = json.dumps(self._request(prompt)), StreamAccumulator(listen)
        try:
            async with self._client.stream(
                "POST", "chat/completions", content=body, headers={"Content-Type": "application/json"}
            ) as response:
                if not response.is_success:
                    raise service.error(response.status_code, _parsed(await response.aread()), response.headers)
                async for event in httpx2.EventSource(response):
                    if event.data.strip() not in ("", "[DONE]"):
                        if (chunk := json.loads(event.data)).get("error"):
                            raise service.error(200, chunk, {})
                        assembly.add(chunk)
            if assembly.is_declined:
                raise RefusalError(self.name)
            return assembly.reply(self._usage(assembly, len(body)))
        except httpx2.RequestError as error:
            hint = f" Is the server running there ({variable})?" * isinstance(error, httpx2.ConnectError)
            raise RetryableError(f"The connection to {host} failed: {str(error).rstrip('.')}.{hint}") from None
        except (ValueError, TypeError, AttributeError):
            raise MalformedError from None
        finally:
            self.wasted = replace(self._usage(assembly, len(body)), calls=0) if assembly.characters else Usage()

    def _request(self, prompt: ModelRequest) -> dict[str, object]:
        functions = [{"name": t.name, "description": t.description, "parameters": t.schema} for t in prompt.tools]
        return {
            "model": self.name,
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"tools": [{"type": "function", "function": function} for function in functions]} if functions else {}),
            "messages": [
                {"role": "system", "content": prompt.system},
                *(m for one in prompt.messages for m in _wire(one)),
            ],
        }

    def _usage(self, assembly: StreamAccumulator, sent: int) -> Usage:
        """Estimated, where the server does not count."""
        counted = assembly.usage
        total = counted.get("prompt_tokens") or sent // _CHARACTERS_A_TOKEN
        output = counted.get("completion_tokens") or assembly.characters // _CHARACTERS_A_TOKEN
        cached = min(total, (counted.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        if self._provider.is_local:
            return Usage(1, total, cached, output)
        return priced(self.name, None, fresh=total - cached, cached=cached, output=output)


def _parsed(body: bytes) -> object:
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")


def _wire(message: Message) -> Iterator[dict[str, Any]]:
    if message.role == "user":
        for result in (part for part in message.parts if isinstance(part, ToolResult)):
            text = f"Error: {result.text}" if result.failed else result.text
            yield {"role": "tool", "tool_call_id": result.call, "content": encodable(text)}
        if texts := [part.text for part in message.parts if part.kind == "prose"]:
            yield {"role": "user", "content": encodable("\n\n".join(texts))}
        return
    thought = {key: value for part in message.parts if isinstance(part, Thinking) for key, value in part.block.items()}
    extras: Any = thought.pop(CALL_EXTRAS, {})
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        | extras.get(call.id, {})
        for call in message.calls
    ]
    yield {"role": "assistant", "content": message.text, **thought, **({"tool_calls": calls} if calls else {})}
