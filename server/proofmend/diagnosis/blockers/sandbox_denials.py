"""Failures that come from what the sandbox keeps out, or from a service that is down."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from proofmend.core.cancel import run_in_thread
from proofmend.core.endpoints import EVERYWHERE, Endpoint
from proofmend.core.errors import SetupError
from proofmend.core.providers import is_ours
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import truncate_middle
from proofmend.diagnosis.evidence import Evidence, FailureGroup
from proofmend.probe.records import Failure
from proofmend.runners.members import pytest_settings_text
from proofmend.runners.run import failure_signature
from proofmend.runners.runner import TestRunner, request_for
from proofmend.sandbox.environment import allowed_variables, secret_variables
from proofmend.workspace.draft import Draft

_UNREACHABLE = re.compile(
    r"Connection ?[Rr]efused|Connect call failed|Network is unreachable|[Ff]ailure in name resolution|Failed to resolve"
    r"|Name or service not known|Is the server running|server closed the connection|Connection reset|Can't connect to"
    r"|RemoteDisconnected|Cannot assign requested address"
)
_ADDRESSES = (
    r"""\(['"]([\w.:-]+)['"], ?(\d+)""",  # a socket address
    r"""(?:host=|server at )['"]?([\w.:-]+)['"]?(?: \([^)]*\))?, port[= ](\d+)""",  # urllib3, PostgreSQL
    r"\b(localhost|\d+\.\d+\.\d+\.\d+|(?<=//)[\w.-]+):(\d+)\b",
)
_QUOTED_PATH = re.compile(r"""['"]([^'"\n\0]{1,1000})['"]""")
_FLAGS = {"allowNetwork": "--allow-network", "allowEnv": "--allow-env", "allowFolders": "--allow-folder"}
_MOST_TRIED_VARIABLES = 3
_FIRST_EPHEMERAL_PORT = 32768
_NO_NETWORK = "The likely cause is the sandbox, which has no network."


class BlockedError(SetupError):
    """The sandbox is the likely cause, and adding `value` to `setting` would allow it."""

    def __init__(self, message: str, setting: str, value: str) -> None:
        advice = f"To allow it, pass {_FLAGS[setting]} {shlex.quote(value)}, or add it to the {setting} setting."
        super().__init__("sandbox-blocked", message, advice)
        self.setting = setting
        self.value = value


async def find_denial(cause: FailureGroup, evidence: Evidence, runner: TestRunner) -> SetupError | None:
    failure, shadow = cause.failure, runner.environment.shadow
    lines = [shadow.read(frame.file) or b"" for frame in failure.frames]
    code = [
        b"".join(data.splitlines()[frame.line - 1 : frame.line])
        for frame, data in zip(failure.frames, lines, strict=True)
    ]
    said = "\n".join(
        [f"{failure.kind}: {failure.message}", *failure.causes, failure.output * (failure.phase == "crash")]
    )
    near = "\n".join([*failure.addresses, said, *(line.decode(errors="replace") for line in code)])
    imported = await run_in_thread(_imported_text, evidence, runner)
    error = (
        _service(cause, runner, said, near, imported)
        or _path(cause, runner, said, near)
        or _read_only(cause, runner, said)
        or await _variable(cause, runner, said, imported)
    )
    needs_network = error and (error.code == "service-down" or getattr(error, "setting", "") == "allowNetwork")
    if error and needs_network and runner.environment.sandbox.backend.image:
        advice = "No setting lets a container reach a service: choose another --sandbox for this test."
        return SetupError("sandbox-blocked", error.message, advice)
    return error


def _imported_text(evidence: Evidence, runner: TestRunner) -> str:
    files = {*evidence.modules, *(frame.file for cause in evidence.causes for frame in cause.failure.frames)}
    return b"\n".join(runner.environment.shadow.read(file) or b"" for file in files if not os.path.isabs(file)).decode(
        "latin-1"
    )


def _service(cause: FailureGroup, runner: TestRunner, said: str, near: str, imported: str) -> SetupError | None:
    frames = cause.failure.frames
    is_real = "Errno" in said or not frames or not frames[-1].in_project  # and not a mock's
    if not (is_real and _UNREACHABLE.search(said)):
        return None
    allowed = runner.environment.sandbox.services
    is_open = not runner.environment.sandbox.backend.confines or EVERYWHERE in allowed
    endpoint = next(_endpoints(near), None)
    if endpoint is None:
        # A test that raises such an error on purpose has no address. One whose name lookup failed needs none.
        if "resol" in said or "service not known" in said:
            message = f"{cause.test} cannot look up a host ({truncate_middle(cause.failure.headline, 200)})."
            return _down(message) if is_open else BlockedError(f"{message} {_NO_NETWORK}", "allowNetwork", EVERYWHERE)
        return None
    if endpoint.port < 10:
        return None  # tests of error handling choose such a port because nothing is there
    if endpoint.is_localhost and not _is_listening(endpoint.port):
        # A port that is written down nowhere is that of the test's own server, which is a bug like any other.
        written = " ".join([imported, *os.environ.values(), *allowed])
        is_fixed = endpoint.port < _FIRST_EPHEMERAL_PORT or re.search(rf"\b{endpoint.port}\b", written)
        if not is_fixed or re.search(r"\.bind\(|serve_forever|start_server|create_server", imported):
            return None
        also = (
            "" if is_open or _is_allowed(endpoint, allowed) else f" The sandbox needs --allow-network {endpoint} too."
        )
        return _down(f"{cause.test} needs a service at {endpoint}, where nothing is listening.", also)
    if not is_open and not _is_allowed(endpoint, allowed):
        return BlockedError(f"{cause.test} cannot reach {endpoint}. {_NO_NETWORK}", "allowNetwork", str(endpoint))
    return None if endpoint.is_localhost else _down(f"{cause.test} cannot reach {endpoint}.")


def _down(message: str, also: str = "") -> SetupError:
    return SetupError("service-down", message, f"Start the service, then try again.{also}")


def _endpoints(text: str) -> Iterator[Endpoint]:
    for pattern in _ADDRESSES:
        for host, port in re.findall(pattern, text):
            if endpoint := Endpoint.parse(f"[{host}]:{port}" if ":" in host else f"{host}:{port}"):
                yield endpoint


def _is_allowed(endpoint: Endpoint, allowed: tuple[str, ...]) -> bool:
    return str(endpoint) in (str(Endpoint.parse(service)) for service in allowed)


def _is_listening(port: int) -> bool:
    """Read from the system's table, since even connecting to a service is not ours to do unasked."""
    with suppress(psutil.Error):
        return any(c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in psutil.net_connections("tcp"))
    return True


def _path(cause: FailureGroup, runner: TestRunner, said: str, near: str) -> SetupError | None:
    """A file or a socket that the test did not find, though it is there."""
    if not runner.environment.sandbox.backend.confines or not re.search(
        r"No such file|NotFound|not permitted|not exist", said
    ):
        return None
    settings, root = runner.environment.settings, runner.environment.shadow.snapshot.root
    for name in _QUOTED_PATH.findall(near):
        path = Path(os.path.realpath(root / runner.environment.member_for(cause.test) / name))
        if "/" not in name and (program := shutil.which(name)) and Path(program).is_relative_to(Path.home()):
            path = Path(program).parent
        if os.path.exists(path) and path.is_socket() and name not in settings.allow_network:
            message = f"{cause.test} cannot reach the socket {name}. The likely cause is the sandbox, which hides it."
            return BlockedError(message, "allowNetwork", name)
        is_hidden = os.path.exists(path) and not path.is_relative_to(root) and not Path.home().is_relative_to(path)
        if is_hidden and name in said and str(path) not in settings.allow_folders and not is_secret_file(name):
            message = f"{cause.test} cannot find {name}. The likely cause is the sandbox, which hides it."
            return BlockedError(message, "allowFolders", str(path))
    return None


def hidden_import(cause: FailureGroup, runner: TestRunner) -> SetupError | None:
    """A module in a folder that pytest's settings name, beside the project."""
    member, module = (
        runner.environment.shadow.snapshot.root / runner.environment.member_for(cause.test),
        cause.failure.missing_module,
    )
    for name in re.findall(r"\.\./[\w./-]*", pytest_settings_text(member)) if module else ():
        folder = Path(os.path.normpath(member / name))
        is_there = any(os.path.exists(folder / file) for file in (f"{module}", f"{module}.py"))
        if (
            is_there
            and runner.environment.sandbox.backend.mounts
            and str(folder) not in runner.environment.settings.allow_folders
        ):
            message = (
                f"{cause.test} imports {module} from {folder}. The sandbox hides that, as it is outside the project."
            )
            return BlockedError(message, "allowFolders", str(folder))
    return None


def _read_only(cause: FailureGroup, runner: TestRunner, said: str) -> SetupError | None:
    if "Read-only file system" not in said:
        return None
    message = (
        f"{cause.test} writes where the sandbox only lets it read ({truncate_middle(cause.failure.headline, 200)})."
    )
    if runner.environment.sandbox.backend.image:
        return SetupError("sandbox-blocked", message, "The image and large folders are read-only: write in /tmp.")
    return SetupError("sandbox-blocked", message, "Large folders are read-only: empty it, or pass --sandbox none.")


def looks_confined(failure: Failure | None) -> bool:
    """A cheap guess, for tests that are not worth a closer look."""
    return bool(failure and (_UNREACHABLE.search(failure.message) or "Read-only file system" in failure.message))


async def _variable(cause: FailureGroup, runner: TestRunner, said: str, imported: str) -> SetupError | None:
    """It is the cause if the failure names it, or changes once the variable has a value. The real one is not tried."""
    hidden = set(secret_variables(runner.environment.settings))
    hidden -= allowed_variables(runner.environment.settings, runner.environment.shadow.snapshot.root).keys()
    named = [name for name in sorted(hidden) if re.search(rf"(?i)\b{re.escape(name)}\b", said)]
    quoted = [name for name in sorted(hidden) if f"'{name}'" in imported or f'"{name}"' in imported]
    for name in dict.fromkeys([*named, *quoted][:_MOST_TRIED_VARIABLES]):
        run = await runner.run(Draft(), request_for([cause.test]), env={name: "placeholder"})
        if [failure_signature(result.failure) for result in run.under(cause.test)] != [
            failure_signature(cause.failure)
        ]:
            message = (
                f"{cause.test} needs the variable {name}. The likely cause is the sandbox, which withholds secrets."
            )
            if is_ours(os.environ[name], runner.environment.settings):
                advice = "The model's own key is never let in: give the tests a placeholder with --env-file."
                return SetupError("sandbox-blocked", message, advice)
            return BlockedError(message, "allowEnv", name)
    return None
