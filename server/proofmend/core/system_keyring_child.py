"""The process that `system_keyring` starts. It reads one request from stdin, and prints one answer."""

import faulthandler
import json
import sys

import keyring
from keyring.errors import KeyringLocked, NoKeyringError

_SERVICE = "proofmend"


def _answer(action: str, account: str, key: str) -> dict[str, str | None]:
    try:
        if action == "write":
            keyring.set_password(_SERVICE, account, key)
        elif action == "delete" and keyring.get_password(_SERVICE, account) is not None:
            keyring.delete_password(_SERVICE, account)
        return {"key": keyring.get_password(_SERVICE, account)}
    except NoKeyringError:
        return {"error": "none is running"}
    except KeyringLocked:
        return {"error": "it is locked"}
    except Exception as error:  # each system's library has errors of its own
        return {"error": " ".join(str(error).split()).rstrip(".") or type(error).__name__}


if __name__ == "__main__":
    request = json.load(sys.stdin)
    faulthandler.dump_traceback_later(request["seconds"] + 5, exit=True)  # in case Proofmend has ended meanwhile
    print(f"\n{json.dumps(_answer(request['action'], request['account'], request['key']))}")
