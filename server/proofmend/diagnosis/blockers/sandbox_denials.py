"""Recognises failures that come from what the sandbox keeps out, or from a service that is down."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread
from proofmend.core.endpoints import EVERYWHERE, Endpoint
from proofmend.core.errors import BlockedError, SetupError
from proofmend.core.providers import is_ours
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import truncate_middle
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.probe.records import Failure
from proofmend.runners.environment import TestEnvironment
from proofmend.runners.members import pytest_settings_text
from proofmend.runners.run import failure_signature, title_of
from proofmend.runners.runner import TestRunner, request_for
from proofmend.sandbox.environment import allowed_variables, secret_variables
from proofmend.sandbox.sandbox import Sandbox
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.draft import Draft

_UNREACHABLE = re.compile(
    r"Connection ?[Rr]efused|Connect call failed|Network is unreachable|[Ff]ailure in name resolution|Failed to resolve"
    r"|Name or service not known|Is the server running|server closed the connection|Connection reset|Can't connect to"
    r"|RemoteDisconnected|Cannot assign requested address|nodename nor servname|getaddrinfo failed|actively refused"
)
_FAILED_LOOKUP = re.compile(r"resol|service not known|nodename nor servname|getaddrinfo failed")
_ADDRESSES = (
    r"""\(['"]([\w.:-]+)['"], ?(\d+)""",  # a socket address
    r"""(?:host=|server at )['"]?([\w.:-]+)['"]?(?: \([^)]*\))?, port[= ](\d+)""",  # urllib3, PostgreSQL
    r"\b(localhost|\d+\.\d+\.\d+\.\d+|(?<=//)[\w.-]+):(\d+)\b",
)
_NOT_FOUND = re.compile(r"No such file|NotFound|not permitted|not exist")
_QUOTED_PATH = re.compile(r"""['"]([^'"\n\0]{1,1000})['"]""")
_MOST_TRIED_VARIABLES = 3
_FIRST_EPHEMERAL_PORT = 32768
_HIDDEN = "The likely cause is the sandbox, which hides it."
_NO_NETWORK = "The likely cause is the sandbox, which has no network."


async def find_denial(group: FailureGroup, evidence: Evidence, runner: TestRunner) -> SetupError | None:
    """Return an error if the test needs a service, a path or a variable that it cannot reach. It may rerun the test."""
    failure, environment = group.failure, runner.environment
    shadow = environment.shadow
    code = [b"".join((shadow.read(f.file) or b"").splitlines()[f.line - 1 : f.line]) for f in failure.frames]
    crash_output = failure.output if failure.phase == "crash" else ""
    text = "\n".join([f"{failure.kind}: {failure.message}", *failure.causes, crash_output])
    context = "\n".join([*failure.addresses, text, *(line.decode(errors="replace") for line in code)])
    imported = await run_in_thread(_imported_text, evidence, shadow)
    error = (
        _service_error(group, environment.sandbox, text, context, imported)
        or _hidden_path_error(group, environment, text, context)
        or _read_only_error(group, environment.sandbox, text)
        or _refusal_error(group, environment.sandbox, text)
        or await _variable_error(group, runner, text, imported)
    )
    needs_network = error and (error.code == "service-down" or getattr(error, "setting", "") == "allowNetwork")
    if error and needs_network and environment.sandbox.backend.image:
        advice = "No setting lets a container reach a service: choose another --sandbox for this test."
        return SetupError("sandbox-blocked", error.message, advice)
    return error


def _imported_text(evidence: Evidence, shadow: Shadow) -> str:
    files = {*evidence.modules, *(frame.file for group in evidence.groups for frame in group.failure.frames)}
    return b"\n".join(shadow.read(file) or b"" for file in files if not os.path.isabs(file)).decode("latin-1")


def _service_error(group: FailureGroup, sandbox: Sandbox, text: str, context: str, imported: str) -> SetupError | None:
    """Return an error if the test could not connect to a service.

    `text` is what the failure says, `context` adds its addresses and lines of code, and `imported` is the source of the
    project's imported files.
    """
    frames = group.failure.frames
    is_real = "Errno" in text or "WinError" in text or not frames or not frames[-1].in_project  # and not a mock's
    is_denied = _is_refusal(text, sandbox) and bool(group.failure.addresses or "connect" in text.lower())
    if not (is_real and (is_denied or _UNREACHABLE.search(text))):
        return None
    allowed = sandbox.services
    is_open = not sandbox.backend.confines or EVERYWHERE in allowed
    endpoint = next(endpoints_in(context), None)
    if endpoint is None:
        # A test that raises such an error on purpose has no address. One whose name lookup failed needs none.
        if _FAILED_LOOKUP.search(text):
            message = f"{title_of(group.test)} cannot look up a host ({truncate_middle(group.failure.headline, 200)})."
            blocked = BlockedError(f"{message} {_NO_NETWORK}", "allowNetwork", EVERYWHERE)
            return _down_error(message) if is_open else blocked
        return None
    if endpoint.port < 10:
        return None  # tests of error handling choose such a port because nothing is there
    is_direct = endpoint.is_localhost and not sandbox.backend.mounts  # the tests share this machine's loopback
    is_blocked = not (is_open or is_direct) and str(endpoint) not in (str(Endpoint.parse(each)) for each in allowed)
    was_refused = is_direct and bool(re.search(r"(?i)connection ?refused|actively refused", text))
    if endpoint.is_localhost and not is_listening(endpoint.port, if_unknown=not was_refused):
        # A port that is written down nowhere is that of the test's own server, which is a bug like any other.
        written = " ".join([imported, *os.environ.values(), *allowed])
        is_fixed = endpoint.port < _FIRST_EPHEMERAL_PORT or re.search(rf"\b{endpoint.port}\b", written)
        if not is_fixed or re.search(r"\.bind\(|serve_forever|start_server|create_server", imported):
            return None
        also = f" The sandbox needs --allow-network {endpoint} too." if is_blocked else ""
        return _down_error(f"{title_of(group.test)} needs a service at {endpoint}, where nothing is listening.", also)
    if is_blocked:
        return BlockedError(
            f"{title_of(group.test)} cannot reach {endpoint}. {_NO_NETWORK}", "allowNetwork", str(endpoint)
        )
    return None if endpoint.is_localhost else _down_error(f"{title_of(group.test)} cannot reach {endpoint}.")


def _down_error(message: str, also: str = "") -> SetupError:
    return SetupError("service-down", message, f"Start the service, then try again.{also}")


def endpoints_in(text: str) -> Iterator[Endpoint]:
    for pattern in _ADDRESSES:
        for host, port in re.findall(pattern, text):
            if endpoint := Endpoint.parse(f"[{host}]:{port}" if ":" in host else f"{host}:{port}"):
                yield endpoint


def is_listening(port: int, if_unknown: bool = True) -> bool:
    """Return whether anything listens on the port.

    It reads the system's table, since we may not connect unasked. macOS shows that only to root.
    """
    with suppress(psutil.Error):
        return any(c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in psutil.net_connections("tcp"))
    return if_unknown


def _hidden_path_error(group: FailureGroup, environment: TestEnvironment, text: str, context: str) -> SetupError | None:
    """Return an error if the test did not find a file or a socket that exists outside the sandbox."""
    if not environment.sandbox.backend.confines or not _NOT_FOUND.search(text):
        return None
    settings, root = environment.settings, environment.shadow.snapshot.root
    for name in _QUOTED_PATH.findall(context):
        path = Path(os.path.realpath(root / environment.member_for(group.test) / name))
        if "/" not in name and (program := shutil.which(name)) and Path(program).is_relative_to(Path.home()):
            path = Path(program).parent
        if os.path.exists(path) and path.is_socket() and name not in settings.allow_network:
            message = f"{title_of(group.test)} cannot reach the socket {name}. {_HIDDEN}"
            return BlockedError(message, "allowNetwork", name)
        is_hidden = os.path.exists(path) and not path.is_relative_to(root) and not Path.home().is_relative_to(path)
        if is_hidden and name in text and str(path) not in settings.allow_folders and not is_secret_file(name):
            message = f"{title_of(group.test)} cannot find {name}. {_HIDDEN}"
            return BlockedError(message, "allowFolders", str(path))
    return None


def hidden_import(group: FailureGroup, runner: TestRunner) -> SetupError | None:
    """Return an error if the missing module is in a folder outside the project that pytest's settings name."""
    environment, module = runner.environment, group.failure.missing_module
    member = environment.shadow.snapshot.root / environment.member_for(group.test)
    for name in re.findall(r"\.\./[\w./-]*", pytest_settings_text(member)) if module else ():
        folder = Path(os.path.normpath(member / name))
        is_there = any(os.path.exists(folder / file) for file in (f"{module}", f"{module}.py"))
        if is_there and environment.sandbox.backend.confines and str(folder) not in environment.settings.allow_folders:
            why = "The sandbox hides that, as it is outside the project."
            message = f"{title_of(group.test)} imports {module} from {folder}. {why}"
            return BlockedError(message, "allowFolders", str(folder))
    return None


def _read_only_error(group: FailureGroup, sandbox: Sandbox, text: str) -> SetupError | None:
    if "Read-only file system" not in text:
        return None
    headline = truncate_middle(group.failure.headline, 200)
    message = f"{title_of(group.test)} writes where the sandbox only lets it read ({headline})."
    advice = "Large folders are read-only there. Have the test write to a temporary folder, or pass --sandbox none."
    if sandbox.backend.image:
        advice = "The container's image and large folders are read-only. Have the test write in /tmp."
    return SetupError("sandbox-blocked", message, advice)


def _refusal_error(group: FailureGroup, sandbox: Sandbox, text: str) -> SetupError | None:
    if not _is_refusal(text, sandbox):
        return None
    headline = truncate_middle(group.failure.headline, 200)
    message = f"{title_of(group.test)} does something that the sandbox probably denies ({headline})."
    advice = "Tests may write only in the project and in $TMPDIR. If this one needs more, pass --sandbox none."
    return SetupError("sandbox-blocked", message, advice)


def _is_refusal(text: str, sandbox: Sandbox) -> bool:
    return sandbox.backend.refusal is not None and sandbox.backend.refusal in text


def looks_confined(failure: Failure | None, sandbox: Sandbox) -> bool:
    """Guess cheaply whether the sandbox caused a failure, for tests that are not worth a closer look."""
    if failure is None:
        return False
    is_refused = _is_refusal(f"{failure.message}\n{failure.output}", sandbox)
    return is_refused or bool(_UNREACHABLE.search(failure.message)) or "Read-only file system" in failure.message


async def _variable_error(group: FailureGroup, runner: TestRunner, text: str, imported: str) -> SetupError | None:
    """Return an error if the failure changes once a withheld variable has a value.

    Only variables that the failure or the imported code names are tried, and never with their real values.
    """
    settings, root = runner.environment.settings, runner.environment.shadow.snapshot.root
    hidden = set(secret_variables(settings)) - allowed_variables(settings, root).keys()
    named = [name for name in sorted(hidden) if re.search(rf"(?i)\b{re.escape(name)}\b", text)]
    quoted = [name for name in sorted(hidden) if f"'{name}'" in imported or f'"{name}"' in imported]
    for name in dict.fromkeys([*named, *quoted][:_MOST_TRIED_VARIABLES]):
        run = await runner.run(Draft(), request_for([group.test]), env={name: "placeholder"})
        signatures = [failure_signature(result.failure) for result in run.under(group.test)]
        if signatures != [failure_signature(group.failure)]:
            why = "The likely cause is the sandbox, which withholds secrets."
            message = f"{title_of(group.test)} needs the variable {name}. {why}"
            if is_ours(os.environ[name], settings):
                advice = "The model's API key is never let in. Give the tests a dummy value with --env-file."
                return SetupError("sandbox-blocked", message, advice)
            return BlockedError(message, "allowEnv", name)
    return None
