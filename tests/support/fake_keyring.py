"""A back end for the `keyring` library that keeps its secrets in the file that FAKE_KEYRING names.

FAKE_KEYRING_FAULT makes it `locked` or `silent`.
"""

import json
import os
import threading
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked


class Keyring(KeyringBackend):
    priority = 1

    def get_password(self, service, username):
        return self._read().get(f"{service} {username}")

    def set_password(self, service, username, password):
        self._write(self._read() | {f"{service} {username}": password})

    def delete_password(self, service, username):
        self._write({name: value for name, value in self._read().items() if name != f"{service} {username}"})

    def _read(self):
        if os.environ.get("FAKE_KEYRING_FAULT") == "locked":
            raise KeyringLocked
        if os.environ.get("FAKE_KEYRING_FAULT") == "silent":
            threading.Event().wait()
        return json.loads(Path(os.environ["FAKE_KEYRING"]).read_text())

    def _write(self, secrets):
        Path(os.environ["FAKE_KEYRING"]).write_text(json.dumps(secrets))
