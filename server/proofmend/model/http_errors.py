"""Works out what an HTTP error from a provider means, and what can be done about it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time

from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.text import truncate_middle
from proofmend.model.protocol import (
    ContextOverflowError,
    ImagesRefusedError,
    RefusalError,
    RetryableError,
    ThinkingRefusedError,
)

_RETRYABLE_STATUSES = (200, 408, 409, 429)  # an error event in a stream comes with its status of 200
_STATUSES_IN_A_STREAM = {"throttlingException": 429, "serviceUnavailableException": 503, "validationException": 400}
_STATUSES_IN_A_STREAM |= {"rate_limit_error": 429, "invalid_request_error": 400}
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
_NO_CREDIT = re.compile(r"(?i)credit balance|current quota|spend_limit_reached|insufficient_quota")
_STATED_WAIT = re.compile(r"(?i)(?:retry|try again) in (\d+(?:\.\d+)?)s\b")
_BAD_KEY = re.compile(r"API key not valid|pass a valid API key")  # Gemini says so with 400
_NO_TOOLS = re.compile(r"(?i)(not|n't|found that) support (tool|function.call)|requires --(jinja|enable-auto-tool)")
_NO_SUCH_MODEL = re.compile(r"(?i)not a valid model|model not exist|model identifier is invalid|supported API model")
_ABOUT_A_MODEL = re.compile(r"(?i)model|deployment")
_WEB_PAGE = re.compile(r"(?i)\s*<(!doctype|html)")


@dataclass(frozen=True)
class ErrorClassifier:
    """Turns one provider's HTTP errors into ours: a set-up error, an overflow, a retryable error or a refusal."""

    model: str
    host: str
    key_advice: str
    address_source: str
    secrets: Iterable[str | None] = ()
    has_images: bool = False

    def error(self, status: int, body: object, headers: Mapping[str, str]) -> ProofmendError:
        status = _status_in_stream(body) if status == 200 else status
        said = "" if _WEB_PAGE.match(str(body)) else _message(body)
        for secret in filter(None, self.secrets):
            said = said.replace(secret, "[the key]")
        said = excerpt_of(said) or f"status {status}"
        if error := self._set_up_error(status, said, body):
            return error
        if _STALE_THINKING.search(said):
            return ThinkingRefusedError(self.model, said)
        is_overflow = _OVERFLOW.search(said) or "context_length_exceeded" in str(body)
        # Servers word this in too many ways to list, so a request with images is tried again without them.
        may_be_images = status in _BAD_REQUEST_STATUSES or (status != 429 and _ABOUT_IMAGES.search(said))
        if self.has_images and may_be_images and not (is_overflow or _NO_CREDIT.search(str(body))):
            return ImagesRefusedError(self.model, said)
        if status == 404 or (status == 400 and _NO_SUCH_MODEL.search(said)):
            has_api = _ABOUT_A_MODEL.search(said)
            unknown = f"the model {self.model}" if has_api else "the API's path or the model"
            message = f"{self.host} does not know {unknown} ({said})."
            return SetupError("bad-model", message, f"Check --model and {self.address_source}.")
        if status == 413 or is_overflow:
            return ContextOverflowError(said)
        # Gemini words its limits as a lack of credit, and names a short wait even for one that lasts all day.
        stated_wait = None if "PerDay" in str(body) else _STATED_WAIT.search(str(body))
        if status == 402 and "retry-after" in headers:  # OpenRouter limits what requests under way may spend
            status = 429
        elif status == 402 or (_NO_CREDIT.search(str(body)) and not stated_wait):
            message = f"The account has no credit or quota left ({said})."
            return ProviderError("provider-error", message, "Add credit or raise its limit, or use another model.")
        if (status in _RETRYABLE_STATUSES or status >= 500) and headers.get("x-should-retry") != "false":
            is_overload = status in _OVERLOAD_STATUSES or "overloaded" in str(body).lower()
            wait = _seconds(headers.get("retry-after") or (stated_wait[1] if stated_wait else ""))
            return RetryableError(f"The provider failed: {said}.", wait, is_overload)
        return ProviderError("provider-error", f"The provider refused the request: {said}.")

    def _set_up_error(self, status: int, said: str, body: object) -> ProofmendError | None:
        """Return the error if the key, the address or the choice of model is at fault, whatever the request held."""
        if status == 403 and "flagged_input" in str(body):  # OpenRouter's moderation
            return RefusalError(self.model, said)
        if status == 403:
            advice = f"The account may lack access to this model or region. {self.key_advice}"
            return SetupError("rejected-key", f"The provider denied access ({said}).", advice)
        if status == 401 or _BAD_KEY.search(said):
            return SetupError("rejected-key", f"The provider rejected the key ({said}).", self.key_advice)
        if status == 407:
            advice = "Put them in HTTPS_PROXY or HTTP_PROXY, as in http://NAME:PASSWORD@HOST:PORT."
            return SetupError("bad-provider", "The proxy wants a name and a password.", advice)
        if status == 405 or 300 <= status < 400:
            return wrong_address(self.host, said, self.address_source)
        if _NO_TOOLS.search(said):
            message = f"{self.model} cannot call tools there, and Proofmend needs them ({said})."
            return ProviderError("provider-error", message, "Choose another model, or have the server allow tools.")
        return None


def excerpt_of(said: str) -> str:
    """Return a provider's words as one short line, to be quoted inside a sentence."""
    return truncate_middle(" ".join(said.split()), 300).rstrip(".")


def wrong_address(host: str, sign: str, address_source: str) -> SetupError:
    message = f"What answers at {host} is not the provider's API ({sign})."
    return SetupError("bad-provider", message, f"Check {address_source}, and whether your network wants a sign-in.")


def _status_in_stream(body: object) -> int:
    """Return the status that an error in a stream would have had by itself. OpenRouter gives it as the code."""
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return 200
    code = error.get("code")
    is_status = isinstance(code, int) and 400 <= code < 600
    return int(str(code)) if is_status else _STATUSES_IN_A_STREAM.get(str(error.get("type")), 200)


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
