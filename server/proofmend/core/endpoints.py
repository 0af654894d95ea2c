"""Parsing the services that the `allowNetwork` setting lets the sandbox reach."""

import ipaddress
import re
from dataclasses import dataclass

EVERYWHERE = "*"
_HOST_AND_PORT = re.compile(r"(\[::1\]|[A-Za-z0-9_][A-Za-z0-9_.-]*):(\d{1,5})")


@dataclass(frozen=True)
class Endpoint:
    """A host and a TCP port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Endpoint | None":
        match = _HOST_AND_PORT.fullmatch(text)
        return cls(match[1].strip("[]").lower(), int(match[2])) if match and 0 < int(match[2]) < 2**16 else None

    @property
    def is_localhost(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1")

    @property
    def is_address(self) -> bool:
        try:
            ipaddress.ip_address(self.host)
        except ValueError:
            return False
        return True

    def __str__(self) -> str:
        return f"{'localhost' if self.is_localhost else self.host}:{self.port}"


def validate_service(text: str) -> str:
    if text == EVERYWHERE or text.startswith("/") or Endpoint.parse(text):
        return text
    raise ValueError("write HOST:PORT, the absolute path of a Unix socket, or * for everything")
