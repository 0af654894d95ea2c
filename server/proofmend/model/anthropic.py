"""The Anthropic provider, on its SDK."""

from __future__ import annotations

import asyncio
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.words import cut
from proofmend.model.messages import Opaque, Part, PassingError, Prompt, Prose, Reply, ToolCall, ToolResult
from proofmend.model.prices import priced

if TYPE_CHECKING:  # the SDK takes two seconds to import, so that happens in a thread while the tests run
    import anthropic

_MAX_TOKENS = 16_000
_IDLE_SECONDS = 120
_PASSING_STATUSES = (200, 408, 409, 429)  # an error event in a stream comes with its status of 200
_THINKS_ADAPTIVELY = re.compile(r"claude-[a-z]+-(4-[6-9]|[5-9])")


class Anthropic:
    def __init__(self, name: str) -> None:
        self.name = name
        self._client: anthropic.AsyncAnthropic | None = None
        self._loading = threading.Lock()

    def prepare(self) -> None:
        def load_quietly() -> None:
            with suppress(ProofmendError):  # `reply` meets it again
                self._load()

        threading.Thread(target=load_quietly, daemon=True).start()

    def _load(self) -> anthropic.AsyncAnthropic:
        with self._loading:
            import anthropic

            if self._client is None:
                try:
                    # Retries are the agent's: the SDK's own obey any retry-after, and end once a stream starts.
                    client = anthropic.AsyncAnthropic(max_retries=0, timeout=_IDLE_SECONDS)
                except Exception as error:
                    raise SetupError("bad-provider", f"The Anthropic client cannot be set up: {error}") from None
                if not (client.api_key or client.auth_token or client.credentials):
                    advice = "Set ANTHROPIC_API_KEY, or use --model none for the model-free search."
                    raise SetupError("no-key", f"There is no key for {self.name}.", advice)
                client.messages  # noqa: B018 (it imports the rest)
                priced(self.name, "anthropic", fresh=0, cached=0, written=0, output=0)
                self._client = client
            return self._client

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        client = await asyncio.to_thread(self._load)
        import anthropic

        try:
            async with client.messages.stream(**self._request(prompt)) as stream:
                async for text in stream.text_stream:
                    on_text(text)
                message = await stream.get_final_message()
        except anthropic.APIStatusError as error:
            raise self._explained(error, client) from None
        except anthropic.APIConnectionError as error:
            raise PassingError(f"The connection to {client.base_url.host} failed: {error.message}") from None
        except anthropic.AnthropicError as error:
            raise ProviderError("provider-error", f"The Anthropic client failed: {error}") from None
        except (AssertionError, RuntimeError, ValueError):  # an empty stream, events out of order, broken JSON
            raise PassingError("The model's reply was malformed.") from None
        return self._reply(message)

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        return {
            "model": self.name,
            "max_tokens": _MAX_TOKENS,
            "system": prompt.system,
            "tools": [{"name": t.name, "description": t.description, "input_schema": t.schema} for t in prompt.tools],
            "messages": [{"role": m.role, "content": list(map(_block, m.parts))} for m in prompt.messages],
            "cache_control": {"type": "ephemeral"},
            **({"thinking": {"type": "adaptive"}} if _THINKS_ADAPTIVELY.match(self.name) else {}),
        }

    def _reply(self, message: anthropic.types.Message) -> Reply:
        if message.stop_reason is None:
            raise PassingError("The model's reply broke off.")
        if message.stop_reason == "refusal":
            raise ProviderError("refusal", f"{self.name} declined the task.", "Try another model.")
        used = message.usage
        usage = priced(
            self.name,
            "anthropic",
            fresh=used.input_tokens or 0,
            cached=used.cache_read_input_tokens or 0,
            written=used.cache_creation_input_tokens or 0,
            output=used.output_tokens or 0,
        )
        parts = [_part(block) for block in message.content if block.type != "text" or block.text.strip()]
        whole = message.stop_reason in ("end_turn", "tool_use", "stop_sequence")
        return Reply(tuple(parts), usage, cut_short=not whole)

    def _explained(self, error: anthropic.APIStatusError, client: anthropic.AsyncAnthropic) -> ProofmendError:
        detail = error.body.get("error") if isinstance(error.body, dict) else None
        said = cut(str(detail.get("message") if isinstance(detail, dict) else error.message), 300).rstrip(".")
        for secret in filter(None, (client.api_key, client.auth_token)):
            said = said.replace(secret, "[the key]")
        status = error.status_code
        if status in (401, 403):
            return SetupError("rejected-key", f"The provider rejected the key ({said}).", "Check ANTHROPIC_API_KEY.")
        if status == 404:
            message = f"{client.base_url.host} does not know the model {self.name} ({said})."
            return SetupError("bad-model", message, "Check --model and ANTHROPIC_BASE_URL.")
        if status in _PASSING_STATUSES or status >= 500:
            wait = error.response.headers.get("retry-after", "")
            return PassingError(
                f"The provider failed: {said}.", float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else None
            )
        return ProviderError("provider-error", f"The provider refused the request: {said}.")


def _part(block: anthropic.types.ContentBlock) -> Part:
    if block.type == "text":
        return Prose(block.text)
    if block.type == "tool_use":
        return ToolCall(block.id, block.name, block.input if isinstance(block.input, dict) else {})
    return Opaque(block.to_dict())


def _block(part: Part) -> dict[str, object]:
    match part:
        case Prose():
            return {"type": "text", "text": _encodable(part.text)}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        case ToolResult():
            block = {"type": "tool_result", "tool_use_id": part.call, "content": _encodable(part.text)}
            return {**block, "is_error": True} if part.failed else dict(block)
        case Opaque():
            return dict(part.block)


def _encodable(text: str) -> str:
    """Bytes that were not UTF-8 reach us as lone surrogates, which no request can carry."""
    return text.encode("utf-8", "backslashreplace").decode()
