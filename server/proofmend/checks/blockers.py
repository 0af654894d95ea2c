"""Failures that no edit can mend, recognised before any money is spent on them."""

import re
import sys
from difflib import get_close_matches

from proofmend.analysis.imports import module_parts
from proofmend.checks.evidence import Cause, Evidence
from proofmend.checks.installer import install_command
from proofmend.checks.runner import USAGE_ERROR, Runner
from proofmend.core.errors import SetupError
from proofmend.core.words import cut
from proofmend.sandbox.python import Python

_UNREACHABLE = re.compile(
    r"Connection refused|Connect call failed|Network is unreachable|Temporary failure in name resolution"
    r"|Name or service not known|Is the server running"
)


async def blocker(cause: Cause, evidence: Evidence, runner: Runner) -> SetupError | None:
    failure, member = cause.failure, runner.member_for(cause.test)
    if failure.kind == USAGE_ERROR:
        said = cut(failure.output.rpartition("ERROR: ")[2].rpartition("error: ")[2], 400).partition("\n  inifile")[0]
        return SetupError("pytest-usage", f"pytest did not start: {said}", "Check --pytest-arg and pytest's settings.")
    python = await runner.python(member)
    if (module := failure.missing_module) and _is_uninstalled(module, evidence, runner, python):
        command = install_command(runner.shadow.snapshot.root, member, python, module)
        message = f"{cause.test} needs the module {module}, which is not installed for {python.executable}."
        return SetupError("missing-package", message, f"Run `{command}`, then try again.")
    if (
        any(_UNREACHABLE.search(text) for text in (failure.message, *failure.causes))
        and failure.kind != "AssertionError"
    ):
        message = f"{cause.test} cannot reach a service ({cut(failure.headline, 200)})."
        if runner.sandbox.backend.confines:
            return SetupError("sandbox-blocked", f"{message} The sandbox has no network.", "Try --sandbox none.")
        return SetupError("service-down", message, "Start the service, then try again.")
    return None


def _is_uninstalled(module: str, evidence: Evidence, runner: Runner, python: Python) -> bool:
    """Not if the name is a misspelling, or is or was one of the project's own: an edit can mend those."""
    own = {
        part
        for path in (*runner.shadow.paths, *evidence.changes)
        if path.endswith(".py")
        for part in module_parts(path)
    }
    installed = {entry.name.partition(".")[0] for folder in python.site_folders for entry in folder.glob("*")}
    return "." not in module and not get_close_matches(module, own | installed | sys.stdlib_module_names, cutoff=0.75)
