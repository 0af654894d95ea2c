"""What `proofmend setup` has stored for each provider: an address, and the key for that address.

They are in one private file, outside every project. A key that is in the system's keyring has only its fingerprint
there, so that it can be recognised and redacted without opening the keyring.
"""

import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from proofmend.core import system_keyring
from proofmend.core.errors import SetupError
from proofmend.core.folders import state_folder, state_path
from proofmend.core.secrets import Fingerprint, Redactor, secrets_among
from proofmend.core.trust import check_format

KeyStore = Literal["keyring", "file"]


class Login(BaseModel):
    """One provider's address, or a cloud's region, and the key that may be sent there and nowhere else."""

    model_config = ConfigDict(extra="allow", frozen=True)  # what a later version has added is kept

    address: str
    key: str | None = Field(default=None, repr=False)
    fingerprint: Fingerprint | None = Field(default=None, repr=False)
    """It stands for a key that is in the keyring."""

    @property
    def store(self) -> KeyStore | None:
        """Where its key is, or None if it has none."""
        return "keyring" if self.fingerprint else "file" if self.key else None

    def has_key(self, value: str) -> bool:
        return self.fingerprint.matches(value) if self.fingerprint else value == self.key

    def read_key(self, account: str) -> str:
        """Return its key, or "". This can wait for the keyring, so it belongs in a thread."""
        return _read_from_keyring(account, self.fingerprint) if self.fingerprint else self.key or ""

    def move_key_to_keyring(self, account: str) -> Self:
        """Write its key to the keyring, and return a login that only refers to it."""
        assert self.key
        system_keyring.write_key(account, self.key)
        return self.model_copy(update={"key": None, "fingerprint": Fingerprint.of(self.key)})


class _LoginFile(BaseModel):
    model_config = ConfigDict(extra="allow")

    format: int = 1
    logins: dict[str, Login] = {}


def logins_file() -> Path:
    """Return the file's path. Its name counts as a secret's, and its folder holds nothing else."""
    return state_path().resolve() / "logins" / "credentials.json"


def make_logins_folder() -> Path:
    (folder := state_folder(logins_file().parent.name)).chmod(0o700)
    return folder


def load_logins() -> dict[str, Login]:
    """Return the logins by their accounts. Raise `SetupError` if the file cannot be read."""
    return _load().logins


def readable_logins() -> dict[str, Login]:
    """Return the logins, or none if their file cannot be read. That must not stop work that needs no model."""
    with suppress(SetupError):
        return load_logins()
    return {}


def save_login(account: str, login: Login | None) -> None:
    """Store the login, or with None remove it. The keyring is left as it is."""
    file = logins_file()
    try:
        folder = make_logins_folder()
        with FileLock(folder / "lock"):
            stored = _load()
            stored.logins = {name: each for name, each in (stored.logins | {account: login}).items() if each}
            with tempfile.TemporaryDirectory(dir=folder) as staging:
                (staged := Path(staging, file.name)).touch(0o600)
                staged.write_text(stored.model_dump_json(indent=2, exclude_none=True), "utf-8")
                staged.replace(file)
    except OSError as error:
        message = f"Cannot write {file}: {error.strerror}."
        raise SetupError("cannot-write", message, "Make room there, or correct its owner or mode.") from None


def make_redactor() -> Redactor:
    """Return a redactor for Proofmend's own secrets: those in its environment, and the stored keys."""
    logins = readable_logins().values()
    keys = filter(None, (login.key for login in logins))
    return Redactor((*secrets_among(os.environ), *keys), filter(None, (login.fingerprint for login in logins)))


def _load() -> _LoginFile:
    file = logins_file()
    try:
        check_format(data := file.read_bytes(), file)
        return _LoginFile.model_validate_json(data)
    except (FileNotFoundError, NotADirectoryError):
        return _LoginFile()
    except (OSError, ValidationError):
        advice = "Move it away, and run `proofmend setup` in a terminal."
        raise SetupError("bad-provider", f"The stored keys in {file} cannot be read.", advice) from None


@cache
def _read_from_keyring(account: str, fingerprint: Fingerprint) -> str:
    advice = f"Run `proofmend setup {account}` in a terminal, to store the key again."
    try:
        key = system_keyring.read_key(account)
    except system_keyring.KeyringError as error:
        message = f"The key for {account} is in the keyring. {error.message}"
        other_way = f"Unlock it, or run `proofmend setup {account} --store file` in a terminal and paste the key."
        raise SetupError("no-key", message, error.next_step or other_way) from None
    if not key or not fingerprint.matches(key):  # another key may be for another address
        raise SetupError("no-key", f"The system's keyring no longer holds the key for {account}.", advice)
    return key
