"""What only the user can allow: things let into the sandbox, running a model's work without one, and single calls."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from proofmend.agent.permissions import PermissionDecision
from proofmend.conversation.state import approval_of
from proofmend.core.errors import SetupError
from proofmend.core.events import Choice, PaidModelChosen
from proofmend.core.messages import ToolCall
from proofmend.core.settings import Settings
from proofmend.core.trust import load_grants, save_grants
from proofmend.diagnosis.blockers.sandbox_denials import BlockedError
from proofmend.model.factory import payment_for
from proofmend.sandbox.sandbox import Sandbox
from proofmend.tasks.turn import Turn

T = TypeVar("T")


async def retry_if_user_allows(turn: Turn, work: Callable[[], Awaitable[T]]) -> T:
    """Where the sandbox appears to be what a test fails on, offer the setting that would allow it, and start again."""
    while True:
        try:
            return await work()
        except BlockedError as blocked:
            question = f"{blocked.message} Let the tests use {blocked.value}?"
            if (answer := (await turn.ask(question, (Choice.ONCE, Choice.ALWAYS, Choice.NO))).answer) not in (
                Choice.ONCE,
                Choice.ALWAYS,
            ):
                raise
            if answer == Choice.ALWAYS:
                decisions = load_grants(turn.root)
                decisions.allowed.setdefault(blocked.setting, []).append(blocked.value)
                save_grants(turn.root, decisions)
            turn.override(Settings.parse({} if answer == Choice.ALWAYS else {blocked.setting: [blocked.value]}))


async def agree_to_no_sandbox(turn: Turn, sandbox: Sandbox) -> None:
    """Asked once for a project, before any of a model's drafts runs unconfined."""
    decisions = load_grants(turn.root)
    if sandbox.backend.confines or turn.settings.sandbox == "none" or decisions.unconfined:
        return
    risk = "There is no sandbox, so code that the model writes would run with your access to files and the network."
    if (await turn.ask(f"{risk} Allow that?", (Choice.ALWAYS, Choice.NO))).answer != Choice.ALWAYS:
        raise SetupError("needs-consent", risk, "To agree to that, pass --sandbox none (set sandbox to none).")
    save_grants(turn.root, decisions.model_copy(update={"unconfined": True}))


async def agree_to_pay(turn: Turn) -> None:
    """Announce a model that costs money. A front end that confirms costs asks once, and when the terms change."""
    if not (payment := payment_for(turn.settings)):
        return
    turn.emit(PaidModelChosen(str(payment)))
    if not turn.client.capabilities.confirms_cost or payment == load_grants(turn.root).payment:
        return
    if (await turn.ask(f"{payment} Go on?", (Choice.YES, Choice.NO), about=payment.question_key)).answer != Choice.YES:
        raise SetupError("needs-consent", "No model was called.", "The settings model and maxCost change the terms.")
    save_grants(turn.root, load_grants(turn.root).model_copy(update={"payment": payment}))


async def approve(turn: Turn, call: ToolCall, asks: Sequence[PermissionDecision]) -> str | None:
    """Returns why the call is refused, or None."""
    reasons = " and ".join(dict.fromkeys(ruling.why for ruling in asks))
    question = f"The model wants to use {call.name}, and {reasons}:\n{_shown(call)}\nAllow it?"
    choices = (
        (Choice.ONCE, Choice.NO)
        if any(ruling.target.is_opaque for ruling in asks)
        else (Choice.ONCE, Choice.ALWAYS, Choice.NO)
    )
    answered = await turn.ask(question, choices, "a reason to refuse", approval_of(call.id))
    if answered.answer == Choice.ALWAYS:
        approved = {(call.name, ruling.target.approval) for ruling in asks}
        decisions = load_grants(turn.root)
        save_grants(turn.root, decisions.model_copy(update={"approved": [*decisions.approved, *approved]}))
        turn.permissions.approved.update(approved)
    if answered.answer in (Choice.ONCE, Choice.ALWAYS):
        return None
    if answered.words:
        return f"The user refused this, and says: {answered.words}"
    if answered.answer:
        return "The user refused this. Go on without it."
    return f"Not done: it needs the user's approval ({reasons}), and nobody has given it. Go on without it."


def _shown(call: ToolCall) -> str:
    """In full, since what is cut could be what matters, and fenced, since questions are Markdown."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", call.details)))
    return f"{fence}\n{call.details}\n{fence}"
