"""The commands that do one task and end, and the question at their end."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from proofmend.cli.errors import to_proofmend_error
from proofmend.cli.inputs import read_message, read_patch, root_of, settings_of
from proofmend.cli.questions import BEGUN_EARLIER, DIFF, NO, PICK, YES
from proofmend.cli.results import ShowLong, show_diff
from proofmend.cli.review import pick_changes
from proofmend.cli.screen import Screen, print_json
from proofmend.cli.terminal import Terminal
from proofmend.core.errors import ProofmendError, ProviderError, SetupError
from proofmend.core.events import HaltCode
from proofmend.core.proposal_status import ProposalStatus
from proofmend.core.verdict import Status
from proofmend.session.session import Session
from proofmend.session_api.json_output import to_json
from proofmend.session_api.markdown_output import to_markdown
from proofmend.session_api.requests import Chat, Explain, Fix, Request, Resume, Verify, VerifyChanges
from proofmend.session_api.results import Proposal, TaskResult
from proofmend.workspace.draft import Draft


def run_fix(arguments: Namespace) -> int:
    return _run(arguments, lambda tests, folder: Fix(tests, arguments.update_test, arguments.bisect, folder=folder))


def run_explain(arguments: Namespace) -> int:
    return _run(arguments, lambda tests, folder: Explain(tests, arguments.bisect, folder=folder))


def run_verify(arguments: Namespace) -> int:
    def make_request(tests: tuple[str, ...], folder: str) -> Request[TaskResult]:
        if arguments.patch is not None:
            return Verify(read_patch(arguments.patch), tests, folder=folder)
        if arguments.apply:
            raise SetupError("bad-arguments", "Your changes are in your files already.", "Leave out --apply.")
        if arguments.base is not None and not arguments.base.strip():
            raise SetupError("bad-arguments", "--base is empty.", "Name a commit or a branch.")
        return VerifyChanges(tests, arguments.base or "", folder=folder)

    return _run(arguments, make_request)


def run_request(arguments: Namespace) -> int:
    return _run(arguments, lambda words, folder: Chat(read_message(list(words)), arguments.mode or "edit"))


def run_resume(arguments: Namespace) -> int:
    with _errors_to_markdown(arguments.markdown):
        wanted, *words = arguments.words or [None]
        terminal = Terminal(arguments.quiet, arguments.json)
        terminal.session = Session.reopen(terminal, wanted or root_of(arguments.repo))
        latest = terminal.session.conversation.request
        assert latest
        if arguments.mode and not words:
            raise SetupError("bad-arguments", "--mode is for a new message.", "Add one after the id.")
        mode = arguments.mode or latest.mode
        request = Chat(read_message(words), mode) if words else Resume()
        _check_root(terminal.root, arguments.repo)
        terminal.overrides = settings_of(arguments, latest)
        terminal.begin_turn()
    is_one_off = words or arguments.apply or arguments.dry_run or arguments.markdown
    if terminal.has_user and sys.stdout.isatty() and not is_one_off:
        from proofmend.cli.chat import ChatLoop

        return ChatLoop(terminal, mode).run(request)
    return _run_and_report(terminal, request, arguments)


def _run(arguments: Namespace, make_request: Callable[[tuple[str, ...], str], Request[TaskResult]]) -> int:
    """Run the request that is made from the command's words, and the folder that paths in them may start from."""
    with _errors_to_markdown(arguments.markdown):
        root = root_of(arguments.repo)
        request = make_request(tuple(arguments.words), "" if arguments.repo else str(Path.cwd()))
        terminal = Terminal(arguments.quiet, arguments.json).open(root, settings_of(arguments))
    return _run_and_report(terminal, request, arguments)


@contextmanager
def _errors_to_markdown(file: str | None) -> Iterator[None]:
    """Add an error from the block to the `--markdown` file. An unwritable file is found before any money is spent."""
    if file == "-":
        raise SetupError("bad-arguments", "--markdown needs a file.", "Name one.")
    _append_markdown(file, "")
    try:
        yield
    except ProofmendError as error:
        _append_markdown(file, to_markdown(None, TaskResult(), error=error))
        raise


def _append_markdown(file: str | None, text: str) -> None:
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


def _run_and_report(terminal: Terminal, request: Request[TaskResult], arguments: Namespace) -> int:
    result, error = TaskResult(), None
    terminal.asks_provisional &= not (arguments.apply or arguments.dry_run)
    try:
        while True:
            can_be_steered = terminal.session.turn.model and isinstance(request, Chat | Fix | Resume)
            if can_be_steered and terminal.has_user and not arguments.quiet:
                terminal.use_input_line()
            result = terminal.run(request)
            if not arguments.json:
                terminal.report(result, _choose_how_to_show_diff(terminal, arguments))
            if terminal.session.conversation.queued:
                request = Resume()
            else:
                result, change = _resolve_proposal(terminal, result, arguments)
                terminal.offer_updates(may_ask=not arguments.apply)
                if not change:
                    break
                request = Chat(change)
            terminal.begin_turn()
    except (Exception, KeyboardInterrupt) as raised:
        error = to_proofmend_error(raised)
    if terminal.input_line and terminal.input_line.text.strip():
        Screen(sys.stderr).prose(("Not sent: ", "yellow"), terminal.input_line.text)
    turn, applied = terminal.session.turn, terminal.has_applied(result)
    try:
        _append_markdown(arguments.markdown, to_markdown(turn, result, applied, error))
    except SetupError as raised:
        error = error or raised
    if arguments.json:
        print_json(to_json(turn, result, applied, error))
    if error:
        terminal.report_error(error)
        return error.exit_status
    return exit_status(result, _is_half_done(terminal, result), was_refused=arguments.apply and not applied)


def _choose_how_to_show_diff(terminal: Terminal, arguments: Namespace) -> ShowLong:
    """A long diff is paged before the question about it, unless the pager would interrupt the user's typing."""
    if arguments.apply or arguments.dry_run or not terminal.session.waiting_proposal():
        return lambda show: show()
    is_typing = terminal.input_line and terminal.input_line.text
    return terminal.show_if_short if is_typing or terminal.session.conversation.queued else terminal.page


def exit_status(result: TaskResult, is_half_done: bool = False, was_refused: bool = False) -> int:
    """Return the command's exit status. `was_refused` is for an --apply that applied nothing."""
    if is_half_done and result.halt and result.halt.code == HaltCode.PROVIDER_FAILED:
        return ProviderError.exit_status
    if was_refused and (result.proposal or is_half_done):
        return 1
    if result.verdict and result.status:
        return 0 if result.verdict.is_good else 1
    return 1 if result.halted else 0


def _is_half_done(terminal: Terminal, result: TaskResult) -> bool:
    """Return whether the task is unfinished. A fix is done once its tests pass, but no test shows that of others."""
    return bool(result.halted and not terminal.session.conversation.is_fix)


def _resolve_proposal(terminal: Terminal, result: TaskResult, arguments: Namespace) -> tuple[TaskResult, str]:
    """Apply the proposal, drop it or leave it waiting. Returns the result then, and what the user wants changed."""
    session, proposal = terminal.session, result.proposal
    was_answered = session.conversation.proposal_status != ProposalStatus.WAITING
    if not proposal or was_answered or (answer := _decide_or_ask(terminal, result, proposal, arguments)) is None:
        return result, ""
    if isinstance(answer, Draft):
        proposal = terminal.accept(proposal, answer)
        result = replace(result, verdict=proposal.verdict, proposal=proposal)
        if not arguments.json:
            terminal.report_applied(proposal)
    elif answer.lower() in NO and not result.halted:
        session.reject(proposal.id)
        terminal.screen.hint("Not applied.")
    elif answer.lower() in (*NO, "") or not session.turn.model:
        terminal.screen.hint(f"Not applied. `proofmend resume {session.conversation.id}` still has it.")
    else:
        return result, answer
    return result, ""


def _decide_or_ask(
    terminal: Terminal, result: TaskResult, proposal: Proposal, arguments: Namespace
) -> Draft | str | None:
    """Return what to apply, or else the user's words. None leaves the proposal waiting."""
    screen, is_verified = terminal.screen, proposal.verdict.status == Status.VERIFIED
    if arguments.apply and is_verified and not _is_half_done(terminal, result):
        return proposal.draft
    if arguments.dry_run or arguments.json or not proposal.is_worth_offering:
        return None
    resuming = f"proofmend resume {terminal.session.conversation.id}"
    if arguments.apply:
        refusal = "Not applied: --apply takes only a verified proposal of finished work."
        screen.line((refusal, "yellow"), (f" On a terminal, `{resuming}` can still apply it.", "dim"))
        return None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        screen.hint(f"Not applied. `{resuming}{' --apply' if is_verified else ''}` can still apply it.")
        return None
    return _ask_about(terminal, proposal)


def _ask_about(terminal: Terminal, proposal: Proposal) -> Draft | str:
    is_in_doubt = not (proposal.verdict.status == Status.VERIFIED or proposal.has_nothing_to_judge)
    question = "It is not verified. Apply it all the same?" if is_in_doubt else "Apply this change?"
    question += " [y/N], [d]iff, [p]ick parts" + (", or say what to change:" if terminal.session.turn.model else ":")
    while True:
        answer = _read_answer(terminal, question)
        if answer.lower() in YES:
            return proposal.draft
        if answer.lower() in DIFF:
            terminal.page(lambda: show_diff(terminal.screen, proposal.diff, proposal.verdict.unrun_lines))
        elif answer.lower() not in PICK:
            return answer
        elif part := pick_changes(terminal, proposal.draft):
            return part


def _read_answer(terminal: Terminal, question: str) -> str:
    """Read the answer. What was half typed during the turn can go on as a request, but cannot be a yes or a no."""
    if not terminal.input_line:
        return terminal.screen.ask(question) or ""
    terminal.screen.prose((question, "bold"))
    while entered := terminal.input_line.read("> "):
        if not (entered.was_begun_earlier and entered.text.strip().lower() in (*YES, *NO)):
            return entered.text.strip()
        terminal.screen.hint(BEGUN_EARLIER)
    return ""
