"""Recognising secrets by their names and shapes, and hiding their values. It is a best effort."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, TypeVar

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
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(-----END [A-Z ]*-----)?"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,200}:([^\s/@]{1,500})@")


def is_secret_file(path: str) -> bool:
    *folders, name = path.lower().rstrip("/").split("/")
    return bool(_FILE.fullmatch(name)) or (not _FOLDERS.isdisjoint(folders) and not name.endswith(".py"))


def is_secret_variable(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _URL_PASSWORD.search(value) or _SHAPES.search(value))


def secrets_among(variables: Mapping[str, str], from_a_secret_file: bool = False) -> Iterator[str]:
    for name, value in variables.items():
        yield from _URL_PASSWORD.findall(value)
        is_named_so = _NAME.search(name) and not _ONLY_ABOUT_ONE.search(name)
        if (is_named_so or (from_a_secret_file and _RANDOM.search(value))) and not os.path.exists(value):
            yield value


class Redactor:
    """Replaces known secret values, and anything shaped like a well-known key, with `[redacted]`."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        # A short plain word, such as the password `postgres`, would be hidden wherever it is just a word.
        distinctive = {v for v in values if len(v) >= _SHORTEST and not (v.isalpha() and v.islower() and len(v) < 12)}
        self.values = sorted(distinctive, key=len, reverse=True)

    def knowing(self, values: Iterable[str]) -> "Redactor":
        return Redactor({*self.values, *values})

    def __call__(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, HIDDEN)
            # pytest shortens a long value to its two ends.
            if "..." in text and (value[:_SHORTEST] in text or value[-_SHORTEST:] in text):
                for size in range(len(value), _SHORTEST - 1, -1):
                    text = text.replace(f"{value[:size]}...", f"{HIDDEN}...")
                    text = text.replace(f"...{value[-size:]}", f"...{HIDDEN}")
        return _SHAPES.sub(HIDDEN, text)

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
