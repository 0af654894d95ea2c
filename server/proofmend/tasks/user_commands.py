"""Running a shell command that the user has typed in the chat, in the sandbox and on the draft."""

from proofmend.core.errors import SetupError
from proofmend.core.events import CommandRan, Finished, Step
from proofmend.core.text import format_list, truncate_middle
from proofmend.sandbox.shell import Shell
from proofmend.session_api.chat_commands import SHELL_MARK
from proofmend.session_api.requests import RunCommand
from proofmend.tasks.agent_run.rebase import load_rebased
from proofmend.tasks.consent import agree_to_no_sandbox
from proofmend.tasks.turn import Turn
from proofmend.tools.shell import check_command

_LONGEST_RUN_SECONDS = 600
_LONGEST_OUTPUT = 12_000


async def run_command(turn: Turn, request: RunCommand) -> None:
    """Run the command and report its output. What it writes is dropped, so that a proposal keeps its verdict."""
    if not (command := check_command(request.command.strip())):
        raise SetupError("bad-arguments", f"{SHELL_MARK} needs a command after it, such as {SHELL_MARK}pytest -x.")
    if not turn.state.opening:  # only a conversation with a request can be found again
        turn.begin("run", label=SHELL_MARK + command)
        turn.emit(Finished())
    async with turn.runner(()) as runner:
        environment, shadow = runner.environment, runner.environment.shadow
        if draft := await load_rebased(turn, turn.state.agent.draft, shadow):
            await agree_to_no_sandbox(turn, environment.sandbox)
        await shadow.set(draft)
        shell = Shell(environment.sandbox)
        shadow.on_release.push_async_callback(shell.close)
        turn.emit(Step("Running your command"))
        result = await shell.run(command, await environment.any_python(), _LONGEST_RUN_SECONDS)
    headline = f"It {result.finished.ending}."
    if changed := [*result.changes.kept, *result.changes.dropped]:
        headline += f" It ran on a copy of the project, so its changes to {format_list(changed)} were not kept."
    turn.emit(CommandRan(command, headline, truncate_middle(result.finished.output.rstrip(), _LONGEST_OUTPUT)))
