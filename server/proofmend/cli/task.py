"""The commands that do one task and end, and the question at their end."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from proofmend.cli.errors import as_known
from proofmend.cli.inputs import read_patch, root_of, selector, settings_of, words_of
from proofmend.cli.screen import print_json
from proofmend.cli.terminal import NO, YES, Terminal
from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.events import HaltCode
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import Status
from proofmend.session.session import Session
from proofmend.session_api.json_output import to_json
from proofmend.session_api.markdown_output import to_markdown
from proofmend.session_api.requests import (
    Chat,
    Explain,
    Fix,
    Request,
    Resume,
    Verify,
)
from proofmend.session_api.results import (
    Proposal,
    TaskResult,
)


def run_fix(arguments: Namespace) -> int:
    return _run(arguments, lambda root: Fix(_tests(root, arguments), arguments.update_test))


def run_explain(arguments: Namespace) -> int:
    return _run(arguments, lambda root: Explain(_tests(root, arguments)))


def run_verify(arguments: Namespace) -> int:
    return _run(arguments, lambda root: Verify(tests=_tests(root, arguments), patch=read_patch(arguments.patch)))


def run_request(arguments: Namespace) -> int:
    return _run(arguments, lambda root: Chat(words_of(arguments.words), arguments.mode or "edit"))


def run_resume(arguments: Namespace) -> int:
    with _summarising(arguments.markdown):
        wanted, *words = arguments.words or [None]
        terminal = Terminal(arguments.quiet, arguments.json)
        terminal.session = Session.reopen(terminal, wanted or root_of(arguments.repo))
        latest = terminal.session.conversation.request
        assert latest
        if arguments.mode and not words:
            raise SetupError("bad-arguments", "--mode is for a new message.", "Add one after the id.")
        mode = arguments.mode or latest.mode
        task = Chat(words_of(words), mode) if words else Resume()
        _check_root(terminal.root, arguments.repo)
        terminal.overrides = settings_of(arguments, latest)
        terminal.begin_turn()
    ends = words or arguments.apply or arguments.dry_run or arguments.markdown
    if terminal.has_user and sys.stdout.isatty() and not ends:
        from proofmend.cli.chat import ChatLoop  # prompt_toolkit is slow to import

        return ChatLoop(terminal, mode).run(task)
    return _run_and_report(terminal, task, arguments)


def _run(arguments: Namespace, task_in: Callable[[Path], Request[TaskResult]]) -> int:
    with _summarising(arguments.markdown):
        task = task_in(root := root_of(arguments.repo))
        terminal = Terminal(arguments.quiet, arguments.json).open(root, settings_of(arguments))
    return _run_and_report(terminal, task, arguments)


def _tests(root: Path, arguments: Namespace) -> tuple[str, ...]:
    return tuple(selector(root, test, from_here=not arguments.repo) for test in arguments.words)


@contextmanager
def _summarising(file: str | None) -> Iterator[None]:
    """Around getting ready. A file that cannot be written is found before any money is spent."""
    if file == "-":
        raise SetupError("bad-arguments", "--markdown needs a file.", "Name one.")
    _add_to(file, "")
    try:
        yield
    except ProofmendError as error:
        _add_to(file, to_markdown(None, TaskResult(), error=error))
        raise


def _add_to(file: str | None, text: str) -> None:
    try:
        if file:
            with open(file, "a", encoding="utf-8") as stream:
                stream.write(text)
    except OSError as error:
        raise SetupError("cannot-write", f"Could not write {file}: {error.strerror}.", "Correct --markdown.") from None


def _check_root(root: Path, repo: str | None) -> None:
    if not root.is_dir():
        raise SetupError("bad-project", f"This conversation is about {root}, which is gone.", "Put the folder back.")
    if repo and root_of(repo) != root:
        raise SetupError("bad-project", f"This conversation is about {root}.", "Leave out --repo.")


def _run_and_report(terminal: Terminal, task: Request[TaskResult], arguments: Namespace) -> int:
    outcome, error = TaskResult(), None
    terminal.asks_early &= not (arguments.apply or arguments.dry_run)
    try:
        while True:
            outcome = terminal.run(task)
            if not arguments.json:
                terminal.report(outcome)
            outcome, change = _resolve_proposal(terminal, outcome, arguments)
            if not change:
                break
            terminal.begin_turn()
            task = Chat(change)
    except (Exception, KeyboardInterrupt) as raised:
        error = as_known(raised)
    applied = terminal.has_applied(outcome)
    try:
        _add_to(arguments.markdown, to_markdown(terminal.session.turn, outcome, applied, error))
    except SetupError as raised:
        error = error or raised
    if arguments.json:
        print_json(to_json(terminal.session.turn, outcome, applied, error))
    if error:
        terminal.report_error(error)
        return error.exit_status
    return exit_status(outcome, _is_half_done(terminal, outcome), was_refused=arguments.apply and not applied)


def exit_status(outcome: TaskResult, is_half_done: bool = False, was_refused: bool = False) -> int:
    """`was_refused` is for an --apply that applied nothing."""
    if is_half_done and outcome.halt and outcome.halt.code == HaltCode.PROVIDER_FAILED:
        return ProviderError.exit_status
    if was_refused and (outcome.proposal or is_half_done):
        return 1
    return int(not outcome.verdict.is_good if outcome.verdict and outcome.status else bool(outcome.halted))


def _is_half_done(terminal: Terminal, outcome: TaskResult) -> bool:
    """A fix is done once its tests pass, but no test shows that another task is."""
    return bool(outcome.halted and not terminal.session.conversation.is_fix)


def _resolve_proposal(terminal: Terminal, outcome: TaskResult, arguments: Namespace) -> tuple[TaskResult, str]:
    """Apply the proposal, drop it or leave it waiting. Returns the outcome then, and what the user wants changed."""
    session, proposal = terminal.session, outcome.proposal
    was_answered_early = session.conversation.proposal_status != ProposalStatus.WAITING
    if not proposal or was_answered_early or (answer := _answer(terminal, outcome, proposal, arguments)) is None:
        return outcome, ""
    if answer.lower() in YES:
        proposal = terminal.accept(proposal)
        outcome = replace(outcome, verdict=proposal.verdict, proposal=proposal)
        if not arguments.json:
            terminal.report_applied(proposal)
    elif answer.lower() in NO and not outcome.halted:
        session.reject(proposal.id)
        terminal.screen.line(("Not applied.", "dim"))
    elif answer.lower() in (*NO, "") or not session.turn.model:
        terminal.screen.line((f"Not applied. `proofmend resume {session.conversation.id}` still has it.", "dim"))
    else:
        return outcome, answer
    return outcome, ""


def _answer(terminal: Terminal, outcome: TaskResult, proposal: Proposal, arguments: Namespace) -> str | None:
    """None leaves the proposal waiting."""
    screen, is_verified = terminal.screen, proposal.verdict.status == Status.VERIFIED
    if arguments.apply and is_verified and not _is_half_done(terminal, outcome):
        return YES[0]
    if arguments.dry_run or arguments.json or not proposal.is_worth_offering:
        return None
    resuming = f"proofmend resume {terminal.session.conversation.id}"
    if arguments.apply:
        refusal = "Not applied: --apply takes only a verified proposal of finished work."
        screen.line((refusal, "yellow"), (f" On a terminal, `{resuming}` can still apply it.", "dim"))
        return None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        screen.line((f"Not applied. `{resuming}{' --apply' * is_verified}` can still apply it.", "dim"))
        return None
    is_in_doubt = not (is_verified or proposal.has_nothing_to_judge)
    question = "It is not verified. Apply it all the same?" if is_in_doubt else "Apply this change?"
    return screen.typed(f"{question} [y/N]" + ", or say what to change:" * bool(terminal.session.turn.model))
