"""Decides which of a conversation's images go with a request. A sentence stands in for each of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from proofmend.agent.transcript import Transcript
from proofmend.core.events import Emit, ImagesRefused, Notice, Retrying
from proofmend.core.messages import ImagePart, Message, Part, TextPart, ToolResult
from proofmend.core.text import format_list
from proofmend.model.protocol import ImagesRefusedError

MOST_IMAGES = 20
"""With more in one request, Anthropic's API takes only small ones."""
MOST_BYTES = 12_000_000
"""In base64 this leaves room for the text in the 20 MB that Bedrock takes."""
_REFUSED = "your provider did not take it. Do not guess what it shows"
_OLD = "only the latest images are sent"
_LOST = "its stored copy is gone"


@dataclass(frozen=True)
class ImageSelection:
    """The images of one request."""

    data: dict[str, bytes]
    """The data of those that are sent, by their blobs."""
    left_out: dict[int, str]
    """Why each other one is not sent, by its place among the conversation's images."""

    def apply(self, messages: Sequence[Message]) -> list[Message]:
        """Return the messages with a sentence in place of each image that is left out."""
        places = count()

        def explain(image: ImagePart) -> str:
            why = self.left_out.get(next(places))
            return f"[You cannot see the image {image.name}: {why}.]" if why else ""

        def convert(part: Part) -> Part:
            if isinstance(part, ImagePart) and (remark := explain(part)):
                return TextPart(remark)
            if isinstance(part, ToolResult) and part.images:
                remarks = [(image, explain(image)) for image in part.images]
                text = "\n".join([part.text, *(remark for _, remark in remarks if remark)])
                return replace(part, text=text, images=tuple(image for image, remark in remarks if not remark))
            return part

        return [replace(message, parts=tuple(map(convert, message.parts))) for message in messages]


class ImageSelector:
    """Keeps requests within the providers' limits, and leaves out the images that a model has refused.

    No list says which models take images, so each new image is tried. A refusal is logged and shown only once the
    request has succeeded without the images, which shows that they were its cause.
    """

    def __init__(self, transcript: Transcript, get_blob: Callable[[str], bytes | None], emit: Emit) -> None:
        self._transcript = transcript
        self._get_blob = get_blob
        self._emit = emit
        self._suspected: dict[str, dict[str, str]] = {}
        """The names, by their blobs, of the images that each model's request is being tried without."""
        self._refusal = ""
        self._sent: list[ImagePart] = []

    def select(self, model: str) -> ImageSelection:
        images = dict(enumerate(image for message in self._transcript.messages for image in message.images))
        refused = self._transcript.refused_images.get(model, set()) | set(self._suspected.get(model, ()))
        latest = _latest({place: image for place, image in images.items() if image.blob not in refused})
        data = {image.blob: content for image in latest.values() if (content := self._get_blob(image.blob))}
        left_out = {
            place: _REFUSED if image.blob in refused else _LOST if place in latest else _OLD
            for place, image in images.items()
            if place not in latest or image.blob not in data
        }
        if _OLD in left_out.values():
            limits = f"{MOST_IMAGES} images or {MOST_BYTES // 10**6} MB of them"
            self._emit(Notice(f"A request holds at most {limits}, so the model no longer sees the earliest."))
        self._sent = [image for image in latest.values() if image.blob in data]
        return ImageSelection(data, left_out)

    def note_refusal(self, model: str, error: ImagesRefusedError) -> None:
        """Leave out the newest images first, since one of those may be damaged, and all if that is not enough."""
        images = [image for image in self._sent if image in self._transcript.messages[-1].images] or self._sent
        if not images:
            raise error
        self._suspected.setdefault(model, {}).update((image.blob, image.name) for image in images)
        self._refusal = error.message
        self._emit(Retrying(error.message))

    def note_success(self, model: str) -> None:
        if refused := self._suspected.pop(model, None):
            self._emit(ImagesRefused(model, tuple(sorted(refused))))
            names, advice = format_list(refused.values()), "If it does not take images, choose a model that does."
            self._emit(Notice(f"{self._refusal} It goes on without seeing {names}. {advice}"))


def _latest(images: dict[int, ImagePart]) -> dict[int, ImagePart]:
    """Return the latest images that fit. Too many are cut by half, since each change costs the provider's cache."""
    kept: list[int] = []
    for place in images:
        kept.append(place)
        if len(kept) > MOST_IMAGES:
            del kept[: MOST_IMAGES // 2]
        while sum(images[each].size for each in kept) > MOST_BYTES:
            del kept[0]
    return {place: images[place] for place in kept}
