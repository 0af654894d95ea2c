"""The model's view of a conversation. It changes only by events, so replaying the log restores it exactly."""

import json
from dataclasses import replace

from proofmend.core import events
from proofmend.core.messages import ImagePart, Message, Part, TextPart, Thinking, ToolCall, ToolResult

CHARACTERS_A_TOKEN = 3
"""This is lower than is usual, so that estimates err on the side of fitting."""
_LOST = "The result of this call was lost."


def tokens_in(message: Message) -> int:
    text = sum(_size_of(part) // CHARACTERS_A_TOKEN + 20 for part in message.parts)
    return text + sum(image.tokens for image in message.images)


def _size_of(part: Part) -> int:
    if isinstance(part, ImagePart):
        return len(part.label)
    if isinstance(part, Thinking) and not part.text:
        return len(json.dumps(part.block)) * 3 // 4  # most of it is Base64
    return len(json.dumps(part.arguments) if isinstance(part, ToolCall) else part.text)


class Transcript:
    """Builds the messages for the model's next request from the conversation's events."""

    def __init__(self) -> None:
        self.unanswered: events.Replied | None = None
        """The last reply, until the model has been told anything beyond its calls' results."""
        self.results: dict[str, ToolResult] = {}
        """The results of the last reply's calls, by their ids."""
        self.refused_images: dict[str, set[str]] = {}
        """The blobs of the images that each model has refused."""
        self._closed: list[Message] = []
        """The messages up to and including the last reply."""
        self._inputs: list[events.ModelInputAdded] = []
        self._counted: int | None = None

    def __bool__(self) -> bool:
        return bool(self._closed or self._inputs)

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._calls if call.id not in self.results]

    @property
    def messages(self) -> list[Message]:
        return [*self._closed, self._next_message()]

    def view(self, context_digest: str) -> list[Message]:
        """Return the messages for a request. Thinking from another model, prompt or set of tools is left out."""
        return [each if each.context_digest == context_digest else each.without_thinking for each in self.messages]

    def tokens(self, overhead: int) -> int:
        """Estimate the size of the next request. `overhead` is the size of what it holds beside the messages."""
        if self._counted:
            return self._counted + tokens_in(self._next_message())
        return overhead + sum(map(tokens_in, self.messages))

    def apply(self, event: events.Event) -> None:
        match event:
            case events.ModelInputAdded():
                self._inputs.append(event)
                self.unanswered = None
                self._forget_refusals(event.images)
            case events.ToolReturned() if any(call.id == event.id for call in self.open_calls):
                self.results[event.id] = ToolResult(event.id, event.text, event.failed, event.images)
                self._forget_refusals(event.images)
            case events.ImagesRefused():
                self.refused_images.setdefault(event.model, set()).update(event.blobs)
            case events.Replied():
                if event.drops_thinking:
                    self._closed = [message.without_thinking for message in self._closed]
                self._closed += [self._next_message(), event.message]
                self._inputs, self.results, self.unanswered, self._counted = [], {}, event, event.tokens
            case events.Compacted():
                self._compact(event)

    def _forget_refusals(self, images: tuple[ImagePart, ...]) -> None:
        for refused in self.refused_images.values():
            refused.difference_update(image.blob for image in images)

    @property
    def _calls(self) -> list[ToolCall]:
        return self._closed[-1].calls if self._closed else []

    def _next_message(self) -> Message:
        parts: list[Part] = [self.results.get(c.id) or ToolResult(c.id, _LOST, failed=True) for c in self._calls]
        for added in self._inputs:
            parts += added.images
            if added.joins_result and parts and isinstance(last := parts[-1], ToolResult):
                parts[-1] = replace(last, text=f"{last.text}\n\n{added.text}")
            else:
                parts.append(TextPart(added.text))
        return Message("user", tuple(parts) or (TextPart("Go on."),))

    def _compact(self, event: events.Compacted) -> None:
        # Thinking is signed together with all that came before it, which is now gone.
        kept = [message.without_thinking for message in self._closed[len(self._closed) - event.kept + 1 :]]
        if event.kept:
            self._closed = [Message("user", (*event.images, TextPart(event.opening))), *kept]
        else:
            opening = events.ModelInputAdded(event.opening, images=event.images)
            self._closed, self._inputs, self.results = [], [opening], {}
        self.unanswered = self._counted = None
