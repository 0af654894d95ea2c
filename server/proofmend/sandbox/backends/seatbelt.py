"""The macOS back end, on `sandbox-exec`. It has never run on a Mac: only the self-check vouches for it.

There are no mounts or network namespaces here. So imports are redirected, the user's folders are
denied rather than absent, and a test run, which may need loopback, can reach all of localhost.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from proofmend.sandbox.backend import AccessPolicy, Launch, ProgramBackend

_USERS_FOLDERS = ("/Users", "/Volumes", "/private/tmp", "/private/var/folders")


class Seatbelt(ProgramBackend):
    """Confines a command with a profile for macOS's `sandbox-exec` program."""

    name = "sandbox-exec"

    def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AbstractAsyncContextManager[Launch]:
        return nullcontext(Launch([self.program, "-p", profile(policy), *argv]))

    def hides(self, path: Path, policy: AccessPolicy) -> bool:
        return not policy.names(path) and any(path.is_relative_to(each) for each in (Path.home(), *_USERS_FOLDERS))


def profile(policy: AccessPolicy) -> str:
    """Return the `sandbox-exec` profile for a policy. Of two rules that match, the later wins."""
    writable = _under([policy.shadow, policy.temporary, *policy.writable])
    rules = ["(version 1)", "(allow default)", "(deny appleevent-send)", "(deny lsopen)", "(deny job-creation)"]
    rules += ["(deny signal)", "(allow signal (target same-sandbox))"]
    rules += ['(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.pasteboard.1"))']
    rules += ["(deny file-write*)", f'(allow file-write* {writable} (subpath "/dev"))']
    if not policy.reads_everything:
        rules.append(f"(deny file-read-data {_under([Path.home(), policy.project, *map(Path, _USERS_FOLDERS)])})")
        rules.append(f"(allow file-read-data {writable} {_under([*policy.readable, *policy.borrowed])})")
    if policy.hidden:
        rules.append(f"(deny file-read-data {_under(policy.hidden)})")
    if not policy.has_open_network:
        rules += ["(deny network*)", f"(allow network* {_under([policy.temporary, *policy.sockets])})"]
        # A rule can name a port, but no host other than localhost.
        remotes = [f"{'localhost' if e.is_localhost else '*'}:{e.port}" for e in policy.endpoints]
        if policy.is_test_run:
            rules.append('(allow network-bind network-inbound (local ip "localhost:*"))')
            remotes.append("localhost:*")
        rules += [f'(allow network-outbound (remote ip "{remote}"))' for remote in remotes]
        if not all(endpoint.is_localhost for endpoint in policy.endpoints):
            rules.append('(allow network-outbound (literal "/private/var/run/mDNSResponder"))')
    return "\n".join(rules)


def _under(paths: Iterable[Path]) -> str:
    return " ".join(f"(subpath {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)
