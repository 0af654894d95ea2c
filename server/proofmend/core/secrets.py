"""Recognising secrets by their names and shapes, and hiding their values. It is a best effort."""

import dataclasses
import hashlib
import os
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, Self, TypeVar

T = TypeVar("T")

HIDDEN = "[redacted]"
_SHORTEST = 8
_NAME = re.compile(
    r"(?i)^ANTHROPIC_|SECRET|PASSW|CREDENTIAL|WEBHOOK|(?<!^OLD)(?<=.)PWD$"
    r"|(^|_)(API_?KEY|KEY|TOKEN|AUTH|PASS|PW|PAT|DSN|SALT|COOKIE)S?($|_)"
)
_ONLY_ABOUT_ONE = re.compile(r"(?i)_(PREFIX|NAME|HEADER|BACKEND|FILE|PATH|MODEL|BASE_URL|SOCK)$")
_RANDOM = re.compile(r"(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[A-Za-z0-9+=]{20,}")
_FOLDERS = frozenset({".ssh", ".aws", ".gnupg", ".envs", ".secrets", "secrets"})
_FILE = re.compile(
    r"\.env(rc)?(\.(?!example$|sample$|template$|dist$).+)?|.+\.(env|pem|key|p12|pfx|jks|keystore|tfvars|tfstate)"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(netrc|pypirc|npmrc|pgpass|git-credentials)|credentials(\.json)?"
    r"|\.?secrets?(\.(toml|ya?ml|json|ini|txt))?|(service.?account|client.?secret).*\.json"
)
_SHAPES = re.compile(
    r"\b(sk-[\w-]{20,}|[sr]k_(live|test)_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|AKIA[0-9A-Z]{16}"
    r"|xox[abprs]-[\w-]{10,}|AIza[\w-]{35}|pypi-AgE[\w-]{30,}|hf_[A-Za-z0-9]{30,})"
    # The lines of a key may start with a diff's minus sign, or with a number and its mark.
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----([A-Za-z0-9+/=\s\\]|(?<=\n)-(?!----END)|(?<=\d)[|>])*(-----END [A-Z ]*-----)?"
)
_CUT = re.compile(r"(\s\[\.\.\.(?: [\d,]+ (?:characters|bytes) cut \.\.\.)?\]\s?)")
"""Finds the mark that Proofmend leaves where it has shortened a text."""
_KEY_CHARACTERS = f"{string.ascii_letters}{string.digits}_+-"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_ANY_RENDERING = r"(?:[^\x00-\x7f]|\\{1,2}(?:x\w\w|u\w{4})|\?)"
_FEWEST_INDEXED = 200
URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,200}:([^\s/@]{1,500})@")
_URL_TOKEN = re.compile(r"https?://([^\s:/@]{8,500}):?@")


def hide_logins(text: str) -> str:
    """Return the text without the user names and passwords in its URLs."""
    return URL_LOGIN.sub("", text)


def is_secret_file(path: str) -> bool:
    *folders, name = path.lower().rstrip("/").split("/")
    return bool(_FILE.fullmatch(name)) or (not _FOLDERS.isdisjoint(folders) and not name.endswith(".py"))


def is_secret_variable(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _URL_PASSWORD.search(value) or _URL_TOKEN.search(value) or _SHAPES.search(value))


def secrets_among(variables: Mapping[str, str], from_a_secret_file: bool = False) -> Iterator[str]:
    for name, value in variables.items():
        yield from (*_URL_PASSWORD.findall(value), *_URL_TOKEN.findall(value))
        is_named_so = _NAME.search(name) and not _ONLY_ABOUT_ONE.search(name)
        looks_random = from_a_secret_file and _RANDOM.search(_NOT_ASCII.sub("", value))
        if (is_named_so or looks_random) and not os.path.exists(value):
            yield value


def _is_distinctive(value: str) -> bool:
    # A short plain word, such as the password `postgres`, would be hidden wherever it is just a word.
    return len(value) >= _SHORTEST and not (value.isalpha() and value.islower() and len(value) < 12)


def _find_key_part(word: str) -> str:
    """Return the word if it may be a part of a key, as a long mix of letters and digits may. Else return nothing."""
    runs = re.findall(r"[A-Za-z0-9]{12,}", word)
    return word if any(not (run.isalpha() or run.isdigit()) for run in runs) else ""


def _match_in_any_encoding(value: str) -> re.Pattern[str] | None:
    """Return a pattern for a value whose characters outside ASCII may have been decoded, escaped or dropped.

    It is None if the value has so little ASCII that the pattern would match ordinary text.
    """
    parts = _NOT_ASCII.split(value)
    if sum(map(len, parts)) < _SHORTEST // 2:
        return None
    # Dropped characters leave only the rest, which must then be distinctive by itself.
    fewest = 0 if _is_distinctive("".join(parts)) else 1
    gaps = [f"{_ANY_RENDERING}{{{fewest},{4 * len(gap)}}}" for gap in _NOT_ASCII.findall(value)]
    return re.compile("".join(re.escape(part) + gap for part, gap in zip(parts, [*gaps, ""], strict=True)))


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Recognises a secret without holding it. Its first characters say where in a text to look."""

    start: str
    length: int
    sha256: str

    @classmethod
    def of(cls, secret: str) -> Self:
        return cls(secret[: min(4, len(secret) // 4)], len(secret), _sha256(secret))

    def matches(self, value: str) -> bool:
        return len(value) == self.length and _sha256(value) == self.sha256

    def find(self, text: str) -> str | None:
        """Return the secret, if it is in the text."""
        places = re.finditer(f"(?={re.escape(self.start)})", text) if self.length >= _SHORTEST else ()
        return next(filter(self.matches, (text[each.start() : each.start() + self.length] for each in places)), None)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class Redactor:
    """Replaces known secret values, and anything shaped like a well-known key, with `[redacted]`."""

    def __init__(self, values: Iterable[str] = (), fingerprints: Iterable[Fingerprint] = ()) -> None:
        self.fingerprints = frozenset(fingerprints)
        whole = set(filter(_is_distinctive, values))
        foreign = sorted((value for value in whole if not value.isascii()), key=len, reverse=True)
        self._patterns = list(filter(None, map(_match_in_any_encoding, foreign)))
        parts = (part for value in foreign for part in _NOT_ASCII.split(value))
        self.values = sorted(whole.union(filter(_is_distinctive, parts)), key=len, reverse=True)
        self._by_end: dict[str, list[str]] = {}
        for value in self.values:
            for end in (value[:_SHORTEST], value[-_SHORTEST:]):
                self._by_end.setdefault(end, []).append(value)

    def knowing(self, values: Iterable[str], fingerprints: Iterable[Fingerprint] = ()) -> "Redactor":
        return Redactor({*self.values, *values}, self.fingerprints.union(fingerprints))

    def __call__(self, text: str) -> str:
        for fingerprint in self.fingerprints:
            if (secret := fingerprint.find(text)) and _is_distinctive(secret):
                text = text.replace(secret, HIDDEN)
        for pattern in self._patterns:
            text = pattern.sub(HIDDEN, text)
        for value in self._values_to_try(text):
            text = text.replace(value, HIDDEN)
            # pytest shortens a long value to its two ends.
            if "..." in text and (value[:_SHORTEST] in text or value[-_SHORTEST:] in text):
                for size in range(len(value), _SHORTEST - 1, -1):
                    text = text.replace(f"{value[:size]}...", f"{HIDDEN}...")
                    text = text.replace(f"...{value[-size:]}", f"...{HIDDEN}")
        text = _SHAPES.sub(HIDDEN, text)
        return self._hide_beside_cuts(text) if "[..." in text else text

    def _hide_beside_cuts(self, text: str) -> str:
        """Hide the start of a secret before a cut, and its end after one, since neither is recognised on its own."""
        pieces = _CUT.split(text)
        for place in range(1, len(pieces), 2):
            before, after = pieces[place - 1], pieces[place + 1]
            start = _find_key_part(before[len(before.rstrip(_KEY_CHARACTERS)) :])
            end = _find_key_part(after[: len(after) - len(after.lstrip(_KEY_CHARACTERS))])
            for value in self._values_to_try(before + after):
                sizes = range(_SHORTEST, len(value))
                if value[:_SHORTEST] in before:
                    start = max([start, *filter(before.endswith, (value[:size] for size in sizes))], key=len)
                if value[-_SHORTEST:] in after:
                    end = max([end, *filter(after.startswith, (value[-size:] for size in sizes))], key=len)
            pieces[place - 1] = before.removesuffix(start) + HIDDEN if start else before
            pieces[place + 1] = HIDDEN + after.removeprefix(end) if end else after
        return "".join(pieces)

    def _values_to_try(self, text: str) -> list[str]:
        """Return the values that may be in the text, the longest first. A folder of keys can hold thousands."""
        if len(self.values) < _FEWEST_INDEXED:
            return self.values
        ends = self._by_end.keys() & (text[start : start + _SHORTEST] for start in range(len(text)))
        return sorted({value for end in ends for value in self._by_end[end]}, key=len, reverse=True)

    def within(self, value: T) -> T:
        """Return the same data, with every string in it redacted."""
        found: Any = value
        if isinstance(found, str) and not isinstance(found, Enum):
            found = type(found)(self(found))
        elif isinstance(found, list | tuple):
            found = type(found)(map(self.within, found))
        elif isinstance(found, Mapping):
            found = {key: self.within(item) for key, item in found.items()}
        elif dataclasses.is_dataclass(found) and not isinstance(found, type):
            fields = {field.name: getattr(found, field.name) for field in dataclasses.fields(found)}
            found = dataclasses.replace(found, **self.within(fields))
        redacted: T = found
        return redacted
