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
MOST_JOBS = 8
_LONGEST_COMMAND = 100_000
_START_UP_SECONDS = 2
_DETACHES = re.compile(r"(?m) &( |$)")


async def run_command(desk: ToolContext, command: str, timeout: Seconds = 60, background: bool = False) -> str:
    """Run a shell command, with no network. Its folder and variables are remembered. Files that it changes join your
    edits."""
    shell, before = desk.working_copy.shell, desk.working_copy.draft
    if background and len(shell.jobs) >= MOST_JOBS:
        raise ToolError(f"{MOST_JOBS} jobs are running already. Stop one with check_job.")
    seconds = _START_UP_SECONDS if background else timeout
    ran = await shell.run(_passable(command), await desk.runner.environment.any_python(), seconds, background)
    hint = "\nWhat it began with & has ended with it. To keep a server running, use background."
    return await _told(desk, before, ran) + hint * bool(not background and _DETACHES.search(command))


async def run_python(desk: ToolContext, code: str, timeout: Seconds = 60) -> str:
    """Run Python code in the project's interpreter, as a command. Print what you want to see."""
    python, before = await desk.runner.environment.any_python(), desk.working_copy.draft
    argv = [str(python.executable), "-u", "-c", _passable(code)]
    return await _told(desk, before, await desk.working_copy.shell.run(argv, python, timeout))


async def check_job(
    desk: ToolContext, job: int, wait: Annotated[int, Field(ge=0, le=600)] = 0, stop: bool = False
) -> str:
    """See the new output of a background command, such as a server, which other commands reach on localhost."""
    if job not in desk.working_copy.shell.jobs:
        raise ToolError(f"No job {job} is running. Jobs end with the turn, and when the draft is judged.")
    said = await _told(desk, desk.working_copy.draft, await desk.working_copy.shell.check(job, wait, stop))
    return f"{said}\nThe time is {time.strftime('%H:%M:%S')}."  # so that waiting is not taken for going in circles


def _passable(text: str) -> str:
    if "\0" in text or len(text.encode(errors="replace")) > _LONGEST_COMMAND:
        raise ToolError(f"A command cannot hold a NUL character, or more than {_LONGEST_COMMAND:,} bytes.")
    return text


async def _told(desk: ToolContext, before: Draft, ran: CommandResult) -> str:
    draft, folder = desk.shadow.draft, desk.working_copy.shell.state.folder
    if barred := [path for path in ran.harvest.kept if not desk.may_change(path)]:
        allowed = {path: change for path, change in draft.items() if path not in barred}
        draft = Draft(allowed | {path: before[path] for path in barred if path in before})
    await desk.working_copy.set(draft)
    lists = {
        "It changed": [path for path in ran.harvest.kept if path not in barred],
        "A permission rule keeps commands from changing these, so that was undone": barred,
        "Its changes were undone (binary, secret, too large or too many) in": ran.harvest.dropped,
    }
    parts = [
        ran.finished.output.rstrip(),
        f"It {ran.finished.ending}" + f", as job {ran.job}" * bool(ran.job) + ".",
        f"The folder is {folder}." * (folder != "."),
        *(f"{title}: {format_list(paths, 30)}" for title, paths in lists.items() if paths),
    ]
    return "\n".join(filter(None, parts))
