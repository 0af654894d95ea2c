"""The macOS back end, on `sandbox-exec`. It has never run on a Mac: only the self-check vouches for it.

There are no mounts or network namespaces here. So imports are redirected, the user's folders are
denied rather than absent, and a test run, which may need loopback, can reach all of localhost.
"""

import json
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from proofmend.sandbox.backend import AccessPolicy, HostCommand, ProgramBackend, shorten_temporary_folder

_USERS_FOLDERS = ("/Users", "/Volumes", "/private/tmp", "/private/var/folders")
_PLACES_IN_HOME = re.compile(r"HOME|XDG_\w+_HOME|GIT_CONFIG_GLOBAL")
_SYSCTL_PREFIXES = (
    *("hw.", "machdep.cpu.", "sysctl.proc_", "vm.loadavg"),
    *("kern.os", "kern.version", "kern.hostname", "kern.boottime", "kern.secure_kernel", "kern.proc.pid."),
    *("kern.argmax", "kern.max", "kern.ngroups", "kern.sysv.", "kern.usrstack"),
)
"""These describe the machine and its limits. `kern.procargs2`, which gives a process's variables, must stay out."""
_BASE_RULES = (
    "(version 1)",
    "(deny default)",
    "(allow process-exec process-fork file-map-executable)",
    "(allow signal (target same-sandbox))",
    # The default is reported not to cover this, and it is a second way to another process's variables.
    "(deny process-info*)",
    "(allow process-info* (target same-sandbox))",
    "(allow sysctl-read {})".format(" ".join(f'(sysctl-name-prefix "{name}")' for name in _SYSCTL_PREFIXES)),
    "(allow ipc-posix-sem ipc-posix-shm system-socket pseudo-tty)",
    # These two services tell the names of users and the proxy settings.
    '(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))',
    '(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))',
    '(allow file-write* file-ioctl (regex #"^/dev/(null|zero|ptmx|stdout|stderr|fd/[0-9]+)$"))',
    # Only a terminal that was opened in the sandbox has this extension.
    '(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))',
    "(allow file-read*)",
)
# The system's Bash may keep a here-document here, whatever TMPDIR says.
_HERE_DOCUMENTS = '(regex #"^/private/(var/)?tmp/sh-thd[^/]*$")'
# A lookup can carry data to any name server, so these are only for a command that may reach another machine.
_NAMES_AND_CERTIFICATES = (
    '(allow network-outbound (literal "/private/var/run/mDNSResponder"))',
    '(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"))',
    '(allow mach-lookup (global-name "com.apple.trustd.agent"))',
)


class Seatbelt(ProgramBackend):
    """Confines a command with a profile for macOS's `sandbox-exec` program."""

    name = "sandbox-exec"
    refusal = "Operation not permitted"

    @asynccontextmanager
    async def launch(self, argv: Sequence[str], policy: AccessPolicy) -> AsyncIterator[HostCommand]:
        variables = dict(policy.variables) | ({} if policy.reads_everything else _make_home(policy))
        # The system's git and python3 start through xcrun, whose usual cache is shared with programs outside.
        variables["xcrun_db"] = str(policy.temporary / "xcrun_db")
        with shorten_temporary_folder(variables, policy.temporary) as shortened:
            yield HostCommand([self.program, "-p", profile(policy), *argv], env=shortened)

    def hides(self, path: Path, policy: AccessPolicy) -> bool:
        return not policy.includes(path) and any(path.is_relative_to(each) for each in (Path.home(), *_USERS_FOLDERS))


def _make_home(policy: AccessPolicy) -> dict[str, str]:
    """Make a home folder that has only links to what the policy shows, and return the variables that lead there."""
    real, home = Path.home(), policy.temporary / "home"
    home.mkdir()
    shown = {path for path in (*policy.readable, *policy.writable) if real in path.parents and ".." not in path.parts}
    for path in shown:
        if shown.isdisjoint(path.parents) and path.exists():  # a link below another would land in the real home
            (link := home / path.relative_to(real)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    places = {name: Path(value) for name, value in policy.variables.items() if _PLACES_IN_HOME.fullmatch(name)}
    moved = {name: home / path.relative_to(real) for name, path in places.items() if path.is_relative_to(real)}
    return {"HOME": str(home)} | {name: str(path) for name, path in moved.items()}


def profile(policy: AccessPolicy) -> str:
    """Return the `sandbox-exec` profile for a policy. Of two rules that match, the later wins."""
    return "\n".join([*_BASE_RULES, *_file_rules(policy), *_network_rules(policy)])


def _file_rules(policy: AccessPolicy) -> Iterator[str]:
    tops = [policy.shadow, policy.temporary, *policy.writable]
    writable = f"{_under(tops)} {_HERE_DOCUMENTS}"
    yield f"(allow file-write* {writable})"
    # If a link took the place of one of these, the next profile would let commands write wherever it leads.
    yield f"(deny file-write-unlink {_filters('literal', tops)})"
    if not policy.reads_everything:
        yield _hide([Path.home(), policy.project, *map(Path, _USERS_FOLDERS)])
        yield f"(allow file-read-data {writable} {_under([*policy.readable, *policy.borrowed])})"
    if policy.hidden:
        yield _hide(policy.hidden)


def _hide(paths: Iterable[Path]) -> str:
    """Return a rule that has the paths seem absent, as on Linux. git would stop at a `.git/config` that is denied."""
    return f"(deny file-read-data (with errno ENOENT) {_under(paths)})"


def _network_rules(policy: AccessPolicy) -> Iterator[str]:
    if policy.has_open_network or not all(endpoint.is_localhost for endpoint in policy.endpoints):
        yield from _NAMES_AND_CERTIFICATES
    if policy.has_open_network:
        yield "(allow network*)"
        return
    yield f"(allow network* {_under([policy.temporary, *policy.sockets])})"
    # A rule can name a port, but no host other than localhost.
    remotes = [f"{'localhost' if e.is_localhost else '*'}:{e.port}" for e in policy.endpoints]
    if policy.is_test_run:
        yield '(allow network-bind network-inbound (local ip "localhost:*"))'
        remotes.append("localhost:*")
    yield from (f'(allow network-outbound (remote ip "{remote}"))' for remote in remotes)


def _under(paths: Iterable[Path]) -> str:
    return _filters("subpath", paths)


def _filters(kind: str, paths: Iterable[Path]) -> str:
    return " ".join(f"({kind} {json.dumps(str(path.resolve()), ensure_ascii=False)})" for path in paths)
