"""Works out where a provider's requests go, and with which key.

The address is the environment's, or else the stored one, or else the provider's own. A key goes only to the address
that it came with: the environment's key to the environment's address, and a stored key to the one stored beside it.
If both are for the address in use, the environment's wins.
"""

import os
import re
from dataclasses import dataclass
from typing import Literal

from proofmend.core.errors import SetupError
from proofmend.core.logins import Login, load_logins
from proofmend.core.providers import Provider

ANTHROPIC_SIGN_INS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")


@dataclass(frozen=True)
class Access:
    """The address of one provider, and where its key comes from."""

    provider: Provider
    address: str
    """It is as the user gave it. For a cloud it is the region, and may be empty."""
    key_source: Literal["environment", "stored", "pasted"] | None
    """A pasted key is one that the guided set-up tries before it stores it."""
    login: Login | None = None

    def url(self, path: str = "") -> str:
        return build_url(self.provider, self.address, path)

    def read_key(self) -> str:
        """Return the key, or "". This can wait for the keyring, so it belongs in a thread."""
        if self.key_source == "environment":
            return os.environ.get(self.provider.key_variables[0], "").strip()
        return self.login.read_key(self.provider.account) if self.login and self.key_source else ""

    @property
    def is_own_address(self) -> bool:
        return is_same_address(self.provider, self.address, self.provider.default_address)

    @property
    def is_environments_address(self) -> bool:
        """Whether a library that knows only the environment would use this address."""
        usual = address_in_environment(self.provider) or self.provider.default_address
        return is_same_address(self.provider, self.address, usual)

    @property
    def address_source(self) -> str:
        """What a message tells the user to check if the address seems wrong."""
        is_ours = self.login and self.address != address_in_environment(self.provider)
        return "the address that you set up" if is_ours else self.provider.address_variable

    @property
    def key_advice(self) -> str:
        """What the user can do if the key is missing or rejected."""
        variable = find_key_variable(self.provider) or self.provider.key_variables[0]
        set_up = f"`proofmend setup {self.provider.name}` in a terminal"
        match self.key_source:
            case "environment" if self._has_stored_key:
                return f"Check {variable}. It is used in place of the stored key."
            case "environment":
                return f"Check {variable}."
            case "stored":
                return f"Run {set_up}, to replace the stored key."
            case "pasted":
                return "Check that you have copied all of it, and that it has not been revoked."
        if self.login and self._has_stored_key:
            mismatch = f"The stored key is only for {self.login.address}, and {self.address_source} names another."
            return f"{mismatch} Unset that, or set {variable}."
        return f"Run {set_up}, or set {variable}."

    @property
    def _has_stored_key(self) -> bool:
        return bool(self.login and self.login.store)

    def check_key(self, key: str) -> str:
        """Return the key without the space around it, if it can be sent. The HTTP client's error would quote it."""
        if not ((key := key.strip()).isascii() and key.isprintable()):
            message = "The key has a line break or another character that no key has."
            raise SetupError("rejected-key", message, self.key_advice)
        return key

    def missing_key(self, model: str) -> SetupError:
        return SetupError("no-key", f"There is no key for {model}.", self.key_advice)


def find_access(provider: Provider) -> Access:
    login = load_logins().get(provider.account)
    address = address_in_environment(provider) or (login.address if login else provider.default_address)
    if is_key_in_environment(provider, address):
        return Access(provider, address, "environment", login)
    is_stored = login and login.store and is_same_address(provider, login.address, address)
    return Access(provider, address, "stored" if is_stored else None, login)


def address_in_environment(provider: Provider) -> str:
    return os.environ.get(provider.address_variable, "").strip()


def find_key_variable(provider: Provider) -> str | None:
    """Return the first variable that is set, of those that sign the user in to the provider."""
    variables = ANTHROPIC_SIGN_INS if provider.name == "anthropic" else provider.key_variables[:1]
    return next((name for name in variables if os.environ.get(name, "").strip()), None)


def is_key_in_environment(provider: Provider, address: str) -> bool:
    """Return whether the environment has a key for that address. Azure's has no address of its own, so any will do."""
    its_address = address_in_environment(provider) or provider.default_address or address
    return bool(find_key_variable(provider)) and is_same_address(provider, its_address, address)


def is_same_address(provider: Provider, first: str, second: str) -> bool:
    return build_url(provider, first) == build_url(provider, second)


def build_url(provider: Provider, given: str, path: str = "") -> str:
    """Return the base URL of the provider's API, or the URL of `path` in it, from an address as people give it."""
    address, mark, query = given.partition("?")
    address = re.sub(r"(/chat/completions|/responses)?/*$", "", address)
    if provider.name == "anthropic":  # its SDK adds this
        address = re.sub(r"/v1(/messages)?$", "", address)
    if provider.name == "azure":  # its portal shows several addresses for one resource, most with a dated version
        return re.sub(r"(?<!/)/(openai|api/projects)(/.*)?$", "", address) + f"/openai/v1{path}"
    if provider.is_local:  # it is named as its own tools name it, by its host alone
        if "://" not in address:
            port = "" if ":" in address else f":{provider.default_address.rpartition(':')[2]}"
            address = f"http://{address}{port}"
        address = f"{address.removesuffix('/v1')}/v1"
    return f"{address}{path}{mark}{query}"


def host_of(address: str) -> str:
    """Return the host in an address, which may be malformed."""
    return re.split(r"[/:?]", address.partition("://")[2])[0].lower()
