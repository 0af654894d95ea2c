"""Works out what an HTTP error from a provider means, and what can be done about it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time

from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.text import truncate_middle
from proofmend.model.protocol import ContextOverflowError, ImagesRefusedError, RetryableError, ThinkingRefusedError

_RETRYABLE_STATUSES = (200, 408, 409, 429)  # an error event in a stream comes with its status of 200
_OVERLOAD_STATUSES = (429, 503, 529)
_STALE_THINKING = re.compile(
    r"(?i)signature`? in `?thinking|bound to a different conv|thinking.* cannot be modified"
    r"|encrypted content.* could not be (verified|decrypted)|(invalid|corrupted) thought signature"
)
_OVERFLOW = re.compile(
    r"(?i)(prompt|input) is too long|(exceed|(long|larg)er than).{0,30} context.(length|limit|size|window)"
    r"|context.(length|window|size).{0,30}(is|exceed)|maximum prompt length|input token count.{0,30} exceeds"
)
_BAD_REQUEST_STATUSES = (400, 413, 415, 422)
_ABOUT_IMAGES = re.compile(r"(?i)\bimage|multi-?modal")  # llama.cpp and Ollama say so with 500, and OpenRouter with 404
_NO_CREDIT = re.compile(r"(?i)credit balance|current quota|spend_limit_reached")
_STATED_WAIT = re.compile(r"(?i)(?:retry|try again) in (\d+(?:\.\d+)?)s\b")
_BAD_KEY = re.compile(r"API key not valid|pass a valid API key")  # Gemini says so with 400


@dataclass(frozen=True)
class ErrorClassifier:
    """Turns one provider's HTTP errors into ours: a set-up error, an overflow, a retryable error or a refusal."""

    model: str
    host: str
    key_advice: str
    address_variable: str
    secrets: Iterable[str | None] = ()
    has_images: bool = False

    def error(self, status: int, body: object, headers: Mapping[str, str]) -> ProofmendError:
        said = _message(body)
        for secret in filter(None, self.secrets):
            said = said.replace(secret, "[the key]")
        said = truncate_middle(" ".join(said.split()), 300).rstrip(".") or f"status {status}"
        if status in (401, 403) or _BAD_KEY.search(said):
            return SetupError("rejected-key", f"The provider rejected the key ({said}).", self.key_advice)
        if _STALE_THINKING.search(said):
            return ThinkingRefusedError(self.model, said)
        is_overflow = _OVERFLOW.search(said) or "context_length_exceeded" in str(body)
        # Servers word this in too many ways to list, so a request with images is tried again without them.
        may_be_images = status in _BAD_REQUEST_STATUSES or (status != 429 and _ABOUT_IMAGES.search(said))
        if self.has_images and may_be_images and not (is_overflow or _NO_CREDIT.search(str(body))):
            return ImagesRefusedError(self.model, said)
        if status == 404:
            message = f"{self.host} does not know the model {self.model} ({said})."
            return SetupError("bad-model", message, f"Check --model and {self.address_variable}.")
        if status == 413 or is_overflow:
            return ContextOverflowError(said)
        # Gemini words its limits as a lack of credit, and names a short wait even for one that lasts all day.
        stated_wait = None if "PerDay" in str(body) else _STATED_WAIT.search(str(body))
        is_final = headers.get("x-should-retry") == "false" or (_NO_CREDIT.search(str(body)) and not stated_wait)
        if (status in _RETRYABLE_STATUSES or status >= 500) and not is_final:
            is_overload = status in _OVERLOAD_STATUSES or "overloaded" in str(body).lower()
            wait = _seconds(headers.get("retry-after") or (stated_wait[1] if stated_wait else ""))
            return RetryableError(f"The provider failed: {said}.", wait, is_overload)
        return ProviderError("provider-error", f"The provider refused the request: {said}.")


def _message(body: object) -> str:
    if isinstance(body, list) and body:
        return _message(body[0])
    if isinstance(body, dict):
        if isinstance(metadata := body.get("metadata"), dict) and metadata.get("raw"):
            return _message(metadata["raw"])  # OpenRouter's own message says only that the model's host failed
        return _message(body.get("error") or body.get("message") or body.get("detail") or str(body))
    return str(body or "")


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", retry_after):
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time())
    except ValueError:
        return None
