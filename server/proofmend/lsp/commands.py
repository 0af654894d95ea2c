"""The handlers of the server's commands. Each takes one object, and answers with the same JSON as `--json` prints."""

import asyncio
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lsprotocol import types

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import Source
from proofmend.core import prompt_templates
from proofmend.core.errors import BusyError, CancelledByUserError, ProviderError, SetupError
from proofmend.core.events import Focus
from proofmend.core.folders import project_key
from proofmend.core.text import format_list, pluralize
from proofmend.core.trust import set_trust
from proofmend.core.verdict import Status
from proofmend.lsp.applied import AppliedProposals
from proofmend.lsp.code_actions import make_action
from proofmend.lsp.command_names import CommandName
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.documents import path_of
from proofmend.lsp.editor import WARNING, Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.operations import CommandArgument, Handler, Operation, Operations
from proofmend.lsp.reviews import Review, Reviews
from proofmend.lsp.verdict_text import describe_check, describe_in_full, headline, needs_attention
from proofmend.lsp.wording import reword
from proofmend.probe.records import EVERYTHING, TestId
from proofmend.session.remote import queries
from proofmend.session_api import requests
from proofmend.session_api.markdown_output import wrapped
from proofmend.session_api.results import DoctorReport, TaskResult
from proofmend.workspace.buffers import BOM

_LONGEST_HEADLINE = 120
_DOCTOR_WIDTH = 68


class Commands:
    """Turns each of the editor's commands into a request to a session, and shows the result."""

    def __init__(self, editor: Editor, diagnostics: DiagnosticsPublisher) -> None:
        self._editor = editor
        self._diagnostics = diagnostics
        self.operations = Operations(editor, self._send_queued)
        self.applied = AppliedProposals(editor, diagnostics)
        self.reviews = Reviews(editor, diagnostics, self.applied)
        self.handlers: dict[str, Handler] = {
            CommandName.FIX_TEST: self._fix,
            CommandName.UPDATE_TEST: partial(self._fix, update_test=True),
            CommandName.EXPLAIN_FAILURE: self._explain,
            CommandName.FIND_BREAKING_COMMIT: partial(self._explain, bisect=True),
            CommandName.RUN_TESTS: self._run_tests,
            CommandName.FIX_DIAGNOSTIC: partial(self._run_template, prompt_templates.FIX_DIAGNOSTIC),
            CommandName.FIX_TRACEBACK: partial(self._run_template, prompt_templates.FIX_TRACEBACK),
            CommandName.WRITE_TEST: partial(self._run_template, prompt_templates.WRITE_TEST),
            CommandName.EDIT_SELECTION: partial(self._run_template, prompt_templates.EDIT_SELECTION),
            CommandName.EXPLAIN_SELECTION: partial(self._run_template, prompt_templates.EXPLAIN_SELECTION),
            CommandName.CHECK_CHANGES: self._check_changes,
            CommandName.KEEP_OLD_BEHAVIOUR: partial(self._answer_difference, requests.KeepOldBehaviour),
            CommandName.ADD_AS_TEST: partial(self._answer_difference, requests.AddAsTest),
            CommandName.ACCEPT: partial(self._resolve_proposal, accept=True),
            CommandName.REJECT: partial(self._resolve_proposal, accept=False),
            CommandName.UNDO: self._undo,
            CommandName.CANCEL: self._cancel,
            CommandName.TRUST: self._trust,
            CommandName.COMMIT: self._publish,
            CommandName.PULL_REQUEST: partial(self._publish, as_pull_request=True),
            CommandName.REPORT: self._show_report,
            CommandName.DOCTOR: self._run_doctor,
        }

    def actions(self, path: Path) -> list[types.CodeAction]:
        """Return the actions on proposals, and those that cancel, since Neovim has no way of its own to do that."""
        running = [turn for turn in self.operations.turns if turn.title and path.is_relative_to(turn.root)]
        cancels = [make_action(f"Cancel: {t.title}", CommandName.CANCEL, {"id": t.conversation}) for t in running]
        return self.reviews.actions(path) + cancels

    async def execute(self, params: types.ExecuteCommandParams) -> dict[str, object]:
        async def handle(operation: Operation) -> None:
            operation.argument = _parse_argument(params)
            await self.handlers[params.command](operation)

        return await self.operations.perform(Operation(token=params.work_done_token), handle)

    async def run_chat_turn(self, request: requests.Request[TaskResult], operation: Operation) -> None:
        """Run one turn of a conversation, and offer what it proposes."""
        turn, has_panel = operation.turn, self._editor.has_panel
        assert turn
        with self.reviews.follow_provisional(turn):
            operation.result = result = await self._run_and_mark(turn, "Proofmend", request, operation.token)
            await self.reviews.close_if_answered(turn.conversation)
            if started := turn.session.conversation.request:  # a fix that is continued ends here
                await self._record_baseline(turn, result, started.tests)
            if result.proposal and (result.proposal.is_worth_offering or has_panel):
                # A proposal that the model has only answered a question about has been seen already.
                if not (result.summary and has_panel):
                    operation.set_proposal(*await self.reviews.offer(turn, result.proposal))
            elif isinstance(request, requests.KeepOldBehaviour) and not turn.session.turn.has_worked:
                self._editor.show_message(result.summary)  # with no model it is only rejected, and no event says why
            elif not has_panel:
                paragraphs = filter(None, (result.summary, str(result.verdict or ""), reword(result.halted)))
                await self._editor.show(f"{turn.conversation}.md", "\n\n".join(paragraphs) + "\n")

    async def _send_queued(self, operation: Operation) -> None:
        """Begin a turn, with a cap on cost of its own, for what the user typed too late for the last one."""
        assert operation.turn
        operation.turn = await EditorTurn.reopen(self._editor, operation.turn.conversation)
        await self.run_chat_turn(requests.Resume(), operation)

    async def conclude_review(self, review: Review, operation: Operation) -> None:
        operation.set_proposal(*await self.reviews.conclude(review))

    async def _begin(self, operation: Operation, in_open_folder: bool = False) -> tuple[EditorTurn, Path | None]:
        """Begin a turn in the project of the command's file, and return it with that file."""
        if not (path := path_of(operation.argument.uri)) and operation.argument.uri:
            raise SetupError("bad-path", "This document has no file, so its tests cannot be run.", "Save it first.")
        root = self._editor.root_near(operation.argument.uri) if in_open_folder else self._editor.root_of(path)
        return await self._create_turn(operation, root), path

    async def _create_turn(self, operation: Operation, root: Path, is_logged: bool = True) -> EditorTurn:
        operation.turn = await EditorTurn.create(self._editor, root, is_logged)
        if operation.is_cancelled:
            operation.turn.session.cancel()
        return operation.turn

    async def _begin_on_tests(self, operation: Operation) -> tuple[EditorTurn, tuple[str, ...]]:
        """Begin a turn, and return it with the tests that the command means. No tests means all of them."""
        turn, path = await self._begin(operation)
        argument = operation.argument
        selector: str | Path | None = argument.test or path
        if path and argument.first and not argument.test:
            selector = await asyncio.to_thread(_tests_at, path, self._editor.documents.text(path), argument.first)
        tests = await turn.session.resolve_tests(argument.tests or [str(selector or turn.root)])
        return turn, () if EVERYTHING in tests else tests

    async def _fix(self, operation: Operation, update_test: bool = False) -> None:
        turn, tests = await self._begin_on_tests(operation)
        request = requests.Fix(tests, update_test, operation.argument.bisect)
        if any(o.argument == operation.argument and o.turn and o.turn.request == request for o in self.operations):
            raise SetupError("busy", f"{_format_tests(tests)} is being fixed already.")
        with self.reviews.follow_provisional(turn):
            title = f"{'Updating' if update_test else 'Fixing'} {_format_tests(tests)}"
            operation.result = result = await self._run_and_mark(turn, title, request, operation.token)
            is_accepted = turn.is_accepted
            await self._record_baseline(turn, result, tests)
            if result.proposal and (result.proposal.is_worth_offering or is_accepted):
                operation.set_proposal(*await self.reviews.offer(turn, result.proposal))
            elif not self._editor.has_panel:
                await self._report_no_fix(turn, result, _format_tests(tests))

    async def _run_and_mark(
        self, turn: EditorTurn, title: str, request: requests.Request[TaskResult], token: types.ProgressToken | None
    ) -> TaskResult:
        """Run a request. If it is stopped before it has a result, mark the tests that it has seen fail."""
        turn.seen_failures = ()
        try:
            return await turn.run(title, request, token)
        except (CancelledByUserError, ProviderError, asyncio.CancelledError):
            if turn.seen_failures and not turn.is_accepted:
                await self._diagnostics.record(turn.root, turn.seen_failures, [])
            raise

    async def _record_baseline(self, turn: EditorTurn, result: TaskResult, tests: Sequence[str]) -> None:
        """Show what failed at the start of the task, unless a provisional proposal has been accepted since."""
        if result.baseline and not turn.is_accepted:
            await self._diagnostics.record(turn.root, result.baseline.results, tests or [EVERYTHING], result.failures)

    async def _report_no_fix(self, turn: EditorTurn, result: TaskResult, tests: str) -> None:
        verdict = result.verdict
        assert verdict
        if verdict.status == Status.PASSING:
            self._editor.show_message(f"Nothing to fix in {tests} ({'; '.join([str(verdict), *verdict.notes])}).")
            return
        summary = headline(verdict, turn.session.turn.usage)
        self._editor.show_message(f"{summary}. {result.advice}".strip(), WARNING)
        if result.brief:
            await self._editor.show(
                f"{turn.conversation}.txt", reword(f"{summary}.\n{result.advice}") + f"\n\n{result.brief}\n"
            )

    async def _explain(self, operation: Operation, bisect: bool = False) -> None:
        turn, tests = await self._begin_on_tests(operation)
        title = f"{'Bisecting' if bisect else 'Explaining'} {_format_tests(tests)}"
        operation.result = result = await self._run_and_mark(
            turn, title, requests.Explain(tests, bisect), operation.token
        )
        await self._record_baseline(turn, result, tests)
        if result.advice:
            self._editor.show_message(result.advice)
        if result.brief:
            await self._editor.show(f"{turn.conversation}.txt", f"{result.brief}\n")

    async def _run_tests(self, operation: Operation) -> None:
        turn, tests = await self._begin_on_tests(operation)
        operation.result = await turn.run(f"Running {_format_tests(tests)}", requests.RunTests(tests), operation.token)
        run = operation.result.baseline
        assert run
        await self._record_baseline(turn, operation.result, tests)
        headlines = {result.failure.headline for result in run.failed if result.failure}
        why = f" {headlines.pop()[:_LONGEST_HEADLINE]}" if len(headlines) == 1 else ""
        self._editor.show_message(f"{_format_tests(tests)}: {run.headline}.{why}", WARNING if run.failed else None)

    async def _run_template(self, template: prompt_templates.PromptTemplate, operation: Operation) -> None:
        """Run a chat turn whose message is a ready-made prompt."""
        argument, text = operation.argument, operation.argument.text.strip()
        if template.needs and not text:
            raise SetupError("bad-arguments", f"This command needs {template.needs}.", "Pass it as `text`.")
        turn, path = await self._begin(operation, in_open_folder=template is prompt_templates.FIX_TRACEBACK)
        focus = focus_on(turn.root, path, argument.first, argument.last)
        if template is prompt_templates.WRITE_TEST and path and focus and focus.first:
            source = Source(self._editor.documents.text(path).removeprefix(BOM))
            if not (function := await asyncio.to_thread(source.function_at, focus.first)):
                raise SetupError("bad-arguments", "There is no function here.", "Put the cursor in one.")
            focus = Focus(focus.path, function.lines[0], function.lines[-1])
        if template.needs_selection and not (focus and focus.first):
            raise SetupError("bad-arguments", "This command needs lines in a file of the project.", "Select some.")
        prompt, own_words = template.words.format(text=text), text if template.is_typed else ""
        await self.run_chat_turn(requests.Chat(prompt, template.mode, focus, own_words), operation)

    async def _check_changes(self, operation: Operation) -> None:
        turn, _ = await self._begin(operation, in_open_folder=True)
        request = requests.VerifyChanges(base=operation.argument.base)
        operation.result = result = await turn.run("Checking your changes", request, operation.token)
        await self._diagnostics.record_check(turn.root, checked := result.proposal)
        if not checked:
            self._editor.show_message(f"{result.summary} {result.advice}")
        elif not self._editor.has_panel:
            self._editor.log(describe_in_full(checked.verdict))
            kind = WARNING if needs_attention(checked.verdict) and not checked.has_nothing_to_judge else None
            self._editor.show_message(describe_check(checked, turn.session.turn.usage), kind)

    async def _answer_difference(
        self, answer: type[requests.KeepOldBehaviour | requests.AddAsTest], operation: Operation
    ) -> None:
        """Answer a difference in a new turn of its proposal's conversation, since that may call the model."""
        if not (proposal := operation.argument.id):
            raise SetupError("bad-arguments", "This command needs a proposal.", "Pass its `id`.")
        turn = await EditorTurn.reopen(self._editor, proposal)
        await self.operations.check_is_idle(turn)
        operation.turn = turn
        if operation.is_cancelled:
            turn.session.cancel()
        await self.run_chat_turn(answer(proposal, operation.argument.difference), operation)

    async def _resolve_proposal(self, operation: Operation, accept: bool) -> None:
        review = await self.reviews.find(operation.argument.id)
        conversation = review.turn.conversation
        if self._editor.has_panel and self.operations.is_running(conversation) and not review.is_being_checked:
            raise BusyError(conversation)
        operation.turn = review.turn
        if not accept:
            review.reset()  # rejecting takes back what was accepted of it, too
        review.selection.decide(accept)
        await self.conclude_review(review, operation)

    async def _undo(self, operation: Operation) -> None:
        turn, _ = await self._begin(operation, in_open_folder=True)
        undone = await turn.run("Undoing", requests.Undo(operation.argument.id), operation.token)
        operation.applied = True
        await self.applied.record_undo(turn.root, undone)
        self._editor.show_message(f"Undone in {format_list(undone.draft)}.")

    async def _trust(self, operation: Operation) -> None:
        set_trust(root := self._editor.root_of(path_of(operation.argument.uri)), True)
        text = f"{root} is trusted: all of its [tool.proofmend] applies."
        self._editor.show_message(text + " `proofmend trust --revoke` in a terminal ends that.")

    async def _cancel(self, operation: Operation) -> None:
        if operation.argument.id is None:
            self._editor.stop_waiting_for_settings()
            for other in self.operations:
                other.is_cancelled = True
        for turn in self.operations.turns:
            if operation.argument.id in (None, turn.conversation):
                turn.session.cancel()

    async def _publish(self, operation: Operation, as_pull_request: bool = False) -> None:
        argument = operation.argument
        turn = await self._create_turn(operation, self._editor.root_near(argument.uri), is_logged=False)
        commit = requests.Commit(argument.id, argument.branch, argument.checkpoint, argument.text)
        if as_pull_request:
            published = await turn.run("Pull request", requests.OpenPullRequest(commit), operation.token)
        else:
            published = await turn.run("Committing", commit, operation.token)
        operation.fields = published.to_json()
        self._editor.show_message(str(published))

    async def _show_report(self, operation: Operation) -> None:
        wanted = operation.argument.id or self._editor.root_near(operation.argument.uri)
        conversation, file = await self._editor.worker.query(queries.write_report, wanted)
        operation.fields = {"id": conversation, "report": str(file)}
        await self._editor.open(file, in_a_browser=True)

    async def _run_doctor(self, operation: Operation) -> None:
        root, fixed = self._editor.root_near(operation.argument.uri), []
        report = await self._run_checks(operation, root)
        for check in report.checks if operation.argument.fix else ():
            if check.fix and await self._editor.confirm(f"{check.message} {check.fix}?"):
                await self._editor.worker.query(queries.apply_remedy, root, check)
                fixed.append(check.check)
        if fixed:
            report = await self._run_checks(operation, root)
        operation.fields = report.to_json(fixed)
        await self._editor.show(f"doctor-{project_key(root)}.txt", _format_doctor_report(report))

    async def _run_checks(self, operation: Operation, root: Path) -> DoctorReport:
        try:
            if operation.turn:
                await operation.turn.session.begin_turn(await self._editor.settings(root))
            else:
                operation.turn = await self._create_turn(operation, root, is_logged=False)
        except SetupError as error:
            return await self._editor.worker.query(queries.report_set_up_error, error)
        # The editor's own token is good for one run.
        token, operation.token = operation.token, None
        operation.turn.shows_notices = False
        return await operation.turn.run("Checking the set-up", requests.Doctor(), token)


def focus_on(root: Path, path: Path | None, first: int | None, last: int | None) -> Focus | None:
    return Focus(path.relative_to(root).as_posix(), first, last) if path and path.is_relative_to(root) else None


def _tests_at(path: Path, text: str, line: int) -> str | None:
    """Return the test that the line is in, or else its file. Return None if that is not a test file."""
    for test in reversed(find_tests(Source(text.removeprefix(BOM)))):
        if line in test.lines:
            return TestId.of(str(path), test.name)
    return str(path) if is_test_file(path.name) else None


def _parse_argument(params: types.ExecuteCommandParams) -> CommandArgument:
    try:
        (given,) = params.arguments or [{}]
        return CommandArgument.model_validate(given)
    except ValueError:
        advice = 'Pass one such as {"uri": "file:///...", "test": "tests/test_cart.py::test_total"}.'
        message = f"{params.command} takes one object, whose values are strings, flags, and lines counted from 1."
        raise SetupError("bad-arguments", message, advice) from None


def _format_tests(tests: Sequence[str]) -> str:
    return format_list(TestId(test).name or test for test in tests) or "all tests"


def _format_doctor_report(report: DoctorReport) -> str:
    rows = [f"{pluralize(problems, 'problem')} to fix.\n" if (problems := report.problems) else "Ready.\n"]
    for check in report.checks:
        text = "\n".join(filter(None, (check.message, check.next_step, f"fix: {check.fix}." if check.fix else "")))
        rows += [f"{check.label}: {check.status}", textwrap.indent(wrapped(reword(text), _DOCTOR_WIDTH), "  ")]
    return "\n".join(rows) + "\n"
