"""What only the user can allow: things let into the sandbox, and running a model's work without one."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from proofmend.checks.confinement import BlockedError
from proofmend.core.errors import SetupError
from proofmend.core.projects import decide, decisions_for
from proofmend.core.settings import Settings
from proofmend.sandbox.sandbox import Sandbox
from proofmend.tasks.turn import Turn

T = TypeVar("T")
_ONCE, _ALWAYS, _ALLOW, _NO = "Once", "Always in this project", "Yes", "No"


async def offering_to_allow(turn: Turn, work: Callable[[], Awaitable[T]]) -> T:
    """Where the sandbox appears to be what a test fails on, offer the setting that would allow it, and start again."""
    while True:
        try:
            return await work()
        except BlockedError as blocked:
            answer = await turn.ask(f"{blocked.message} Let the tests use {blocked.value}?", _ONCE, _ALWAYS, _NO)
            if answer == _NO:
                raise
            if answer == _ALWAYS:
                decisions = decisions_for(turn.root)
                decisions.allowed.setdefault(blocked.setting, []).append(blocked.value)
                decide(turn.root, decisions)
            turn.allow(Settings.parse({} if answer == _ALWAYS else {blocked.setting: [blocked.value]}))


async def agree_to_no_sandbox(turn: Turn, sandbox: Sandbox) -> None:
    """Asked once for a project, before any of a model's drafts runs unconfined."""
    decisions = decisions_for(turn.root)
    if sandbox.backend.confines or turn.settings.sandbox == "none" or decisions.unconfined:
        return
    risk = "There is no sandbox, so code that the model writes would run with your access to files and the network."
    if await turn.ask(f"{risk} Allow that?", _ALWAYS, _NO) == _NO:
        raise SetupError("needs-consent", risk, "To agree to that, pass --sandbox none (set sandbox to none).")
    decide(turn.root, decisions.model_copy(update={"unconfined": True}))


async def approve_command(turn: Turn, command: str, danger: str) -> bool:
    return await turn.ask(f"The model wants to run a command, and {danger}:\n{command}\nRun it?", _ALLOW, _NO) == _ALLOW
