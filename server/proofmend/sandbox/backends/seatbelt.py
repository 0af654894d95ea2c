"""The macOS back end, on `sandbox-exec`. It has never run on a Mac: only the self-check vouches for it.

There are no mounts or network namespaces here. So imports are redirected, the user's folders are
denied rather than absent, and a test run, which may need loopback, can reach all of localhost.
"""

import json
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from proofmend.sandbox.backend import AccessPolicy, Backend, Launch
from proofmend.sandbox.process import ProcessResult

_USERS_FOLDERS = ("/Users", "/Volumes", "/private/tmp", "/private/var/folders")


class Seatbelt(Backend):
    name = "sandbox-exec"

    def __init__(self, program: str) -> None:
        self._program = program

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], view: AccessPolicy) -> AsyncIterator[Launch]:
        yield Launch([self._program, "-p", profile(view), *argv])

    def is_own_failure(self, finished: ProcessResult) -> bool:
        return finished.output.startswith("sandbox-exec: ")


def profile(view: AccessPolicy) -> str:
    """Of two rules that match, the later wins."""
    writable = _under([view.shadow, view.temporary, *view.writable])
    rules = ["(version 1)", "(allow default)", "(deny appleevent-send)", "(deny lsopen)", "(deny job-creation)"]
    rules += ["(deny signal)", "(allow signal (target same-sandbox))"]
    rules += ['(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.pasteboard.1"))']
    rules += ["(deny file-write*)", f'(allow file-write* {writable} (subpath "/dev"))']
    if not view.reads_everything:
        rules.append(f"(deny file-read-data {_under([Path.home(), view.project, *map(Path, _USERS_FOLDERS)])})")
        rules.append(f"(allow file-read-data {writable} {_under([*view.readable, *view.borrowed])})")
    if view.hidden:
        rules.append(f"(deny file-read-data {_under(view.hidden)})")
    if not view.has_open_network:
        rules += ["(deny network*)", f"(allow network* {_under([view.temporary, *view.sockets])})"]
        # A rule can name a port, but no host other than localhost.
        remotes = [f"{'localhost' if e.is_localhost else '*'}:{e.port}" for e in view.endpoints]
        if view.is_test_run:
            rules.append('(allow network-bind network-inbound (local ip "localhost:*"))')
            remotes.append("localhost:*")
        rules += [f'(allow network-outbound (remote ip "{remote}"))' for remote in remotes]
        if not all(endpoint.is_localhost for endpoint in view.endpoints):
            rules.append('(allow network-outbound (literal "/private/var/run/mDNSResponder"))')
    return "\n".join(rules)


def _under(paths: Iterable[Path]) -> str:
    return " ".join(f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)
