"""What only the user can allow: things let into the sandbox, running a model's work without one, and single calls."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from proofmend.agent.model_client import ModelClient
from proofmend.agent.permissions import PermissionDecision
from proofmend.conversation.state import approval_of
from proofmend.core.errors import BlockedError, SetupError
from proofmend.core.events import Choice, PaidModelChosen
from proofmend.core.markdown import block
from proofmend.core.messages import ToolCall
from proofmend.core.settings import Settings
from proofmend.core.trust import load_grants, save_grants
from proofmend.model.factory import payment_for
from proofmend.sandbox.sandbox import Sandbox
from proofmend.tasks.command_explanation import explain_command
from proofmend.tasks.turn import Turn

T = TypeVar("T")
_PERMISSION_CHOICES = (Choice.ONCE, Choice.ALWAYS, Choice.NO)


async def retry_if_user_allows(turn: Turn, work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. If the sandbox seems to be why a test fails, offer the setting that allows it, and start again."""
    while True:
        try:
            return await work()
        except BlockedError as blocked:
            question = f"{blocked.message} Let the tests use {blocked.value}?"
            answer = (await turn.ask(question, _PERMISSION_CHOICES)).answer
            if answer not in (Choice.ONCE, Choice.ALWAYS):
                raise
            if answer == Choice.ALWAYS:
                grants = load_grants(turn.root)
                grants.allowed.setdefault(blocked.setting, []).append(blocked.value)
                save_grants(turn.root, grants)
            turn.override(Settings.parse({} if answer == Choice.ALWAYS else {blocked.setting: [blocked.value]}))


async def agree_to_no_sandbox(turn: Turn, sandbox: Sandbox) -> None:
    """Ask, once for a project, before any of a model's drafts runs without a sandbox."""
    if sandbox.backend.confines or turn.settings.sandbox == "none" or load_grants(turn.root).unconfined:
        return
    risk = "There is no sandbox, so code that the model writes would run with your access to files and the network."
    if (await turn.ask(f"{risk} Allow that?", (Choice.ALWAYS, Choice.NO))).answer != Choice.ALWAYS:
        raise SetupError("needs-consent", risk, "To agree to that, pass --sandbox none (set sandbox to none).")
    save_grants(turn.root, load_grants(turn.root).model_copy(update={"unconfined": True}))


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


async def approve(turn: Turn, client: ModelClient, call: ToolCall, asks: Sequence[PermissionDecision]) -> str | None:
    """Ask the user to approve a tool call. Return why it is refused, or None if it may run."""
    reasons = list(dict.fromkeys(decision.why for decision in asks))
    # The call is shown in full, since what is cut could be what matters.
    shown = block(call.details, language="")
    if approval_of(call.id) not in turn.state.answers and (explanation := await explain_command(turn, client, call)):
        shown += f"\n{explanation}\n"
    question = f"The model wants to use {call.name}, and {' and '.join(reasons)}:\n{shown}\nAllow it?"
    choices = (Choice.ONCE, Choice.NO) if any(decision.target.is_opaque for decision in asks) else _PERMISSION_CHOICES
    approvals = [(call.name, decision.target.approval) for decision in asks]
    return await ask_permission(turn, question, choices, approval_of(call.id), approvals, reasons)


async def ask_permission(
    turn: Turn,
    question: str,
    choices: Sequence[str],
    about: str,
    approvals: Sequence[tuple[str, str]],
    reasons: Sequence[str],
) -> str | None:
    """Ask, and return the refusal for the model, or None. An "always" has the `approvals` remembered."""
    answered = await turn.ask(question, choices, "a reason to refuse", about)
    if answered.answer == Choice.ALWAYS:
        grants = load_grants(turn.root)
        save_grants(turn.root, grants.model_copy(update={"approved": [*grants.approved, *dict.fromkeys(approvals)]}))
        turn.permissions.approved.update(approvals)
    if answered.answer in (Choice.ONCE, Choice.ALWAYS):
        return None
    if answered.words:
        return f"The user refused this, and says: {answered.words}"
    if answered.answer:
        return "The user refused this. Go on without it."
    why = " and ".join(dict.fromkeys(reasons))
    return f"Not done: it needs the user's approval ({why}), and nobody has given it. Go on without it."
