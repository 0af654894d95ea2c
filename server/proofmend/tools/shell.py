"""Tools that run the model's own commands in the sandbox."""

import re
import time
from typing import Annotated

from pydantic import Field

from proofmend.agent.tool import ToolError
from proofmend.core.text import format_list
from proofmend.sandbox.shell import CommandResult
from proofmend.tools.context import ToolContext
from proofmend.workspace.draft import Draft

Seconds = Annotated[int, Field(ge=1, le=600)]
_Wait = Annotated[int, Field(ge=0, le=600)]
MOST_JOBS = 8
_LONGEST_COMMAND = 100_000
_START_UP_SECONDS = 2
_DETACHES = re.compile(r"(?m) &( |$)")
_INSTALLS = re.compile(r"\b(pip[\d.]*|uv|poetry|pdm|pipenv|conda)( +-\S+)* +(add|install|sync|lock|update)\b")
_INSTALL_FAILED = re.compile(r"(?im)^\W*error\b|not found|No module named")


async def run_command(context: ToolContext, command: str, timeout: Seconds = 60, background: bool = False) -> str:
    """Run a shell command, with no network. Its folder and variables are remembered. Files that it changes join your
    edits."""
    shell = context.working_copy.shell
    if background and len(shell.jobs) >= MOST_JOBS:
        raise ToolError(f"{MOST_JOBS} jobs are running already. Stop one with check_job.")
    seconds = _START_UP_SECONDS if background else timeout
    result = await shell.run(check_command(command), await context.environment.any_python(), seconds, background)
    hint = "\nWhat it began with & has ended with it. To keep a server running, use background."
    said = await _collect(context, result)
    if context.approve_install and _INSTALLS.search(command) and not _has_installed(result):
        said += "\nA command cannot install packages. Use add_dependency, which asks the user."
    return said + hint if not background and _DETACHES.search(command) else said


async def run_python(context: ToolContext, code: str, timeout: Seconds = 60) -> str:
    """Run Python code in the project's interpreter, as a command. Print what you want to see."""
    python = await context.environment.any_python()
    argv = [str(python.executable), "-u", "-c", check_command(code)]
    return await _collect(context, await context.working_copy.shell.run(argv, python, timeout))


async def check_job(context: ToolContext, job: int, wait: _Wait = 0, stop: bool = False) -> str:
    """See the new output of a background command, such as a server, which other commands reach on localhost."""
    if job not in context.working_copy.shell.jobs:
        raise ToolError(f"No job {job} is running. Jobs end with the turn, and when the draft is judged.")
    said = await _collect(context, await context.working_copy.shell.check(job, wait, stop))
    # The time makes each result differ, so that a model that waits is not stopped for repeating itself.
    return f"{said}\nThe time is {time.strftime('%H:%M:%S')}."


def _has_installed(result: CommandResult) -> bool:
    """Return whether an install succeeded. The output counts too, since a pipe to `tail` hides the status."""
    finished = result.finished
    return not (finished.status or finished.stopped or _INSTALL_FAILED.search(finished.output))


def check_command(text: str) -> str:
    if "\0" in text or len(text.encode(errors="replace")) > _LONGEST_COMMAND:
        raise ToolError(f"A command cannot hold a NUL character, or more than {_LONGEST_COMMAND:,} bytes.")
    return text


async def _collect(context: ToolContext, result: CommandResult) -> str:
    """Add the files that a command changed to the model's draft, and return what the model is told."""
    # The command ran on the working copy, so the shadow now holds that with what the command has written.
    before, draft, folder = context.working_copy.draft, context.shadow.draft, context.working_copy.shell.state.folder
    if barred := [path for path in result.changes.kept if not context.may_change(path)]:
        allowed = {path: change for path, change in draft.items() if path not in barred}
        draft = Draft(allowed | {path: before[path] for path in barred if path in before})
    await context.working_copy.set(draft)
    lists = {
        "It changed": [path for path in result.changes.kept if path not in barred],
        "A permission rule keeps commands from changing these, so that was undone": barred,
        "Its changes to these were undone, as they are binary, secret, too large or too many": result.changes.dropped,
    }
    job = f", as job {result.job}" if result.job else ""
    context.show_user(f"{result.finished.ending}{job}", result.finished.output)
    lines = [result.finished.output.rstrip(), f"It {result.finished.ending}{job}."]
    if folder != ".":
        lines.append(f"The folder is {folder}.")
    lines += [f"{title}: {format_list(paths, 30)}" for title, paths in lists.items() if paths]
    return "\n".join(filter(None, lines))
