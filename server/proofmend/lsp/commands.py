"""The server's commands. Each takes one object, and answers with the same JSON as `--json` prints."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lsprotocol import types

from proofmend.analysis.discovery import find_tests, is_test_file
from proofmend.analysis.source import Source
from proofmend.core import prompt_templates
from proofmend.core.errors import BusyError, SetupError
from proofmend.core.events import Focus
from proofmend.core.text import format_list
from proofmend.core.trust import set_trust
from proofmend.core.verdict import Status
from proofmend.lsp import code_actions
from proofmend.lsp.chores import Chores
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.documents import BOM, path_of
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.operations import Argument, Handler, Operation, Operations
from proofmend.lsp.reviews import Reviews, headline
from proofmend.probe.records import EVERYTHING
from proofmend.session_api.requests import Chat, Explain, Fix, Request, RunTests, Undo
from proofmend.session_api.results import TaskResult
from proofmend.workspace.paths import normalize_selector

_LONGEST_HEADLINE = 120


class Commands:
    def __init__(self, editor: Editor, board: DiagnosticsPublisher, calls: Operations, reviews: Reviews) -> None:
        self._editor = editor
        self._board = board
        self._calls = calls
        self._reviews = reviews
        self.handlers: dict[str, Handler] = {
            code_actions.FIX_TEST: self._fix,
            code_actions.UPDATE_TEST: partial(self._fix, update_test=True),
            code_actions.EXPLAIN_FAILURE: self._explain,
            code_actions.RUN_TESTS: self._run_tests,
            code_actions.FIX_DIAGNOSTIC: partial(self._request, prompt_templates.FIX_DIAGNOSTIC),
            code_actions.FIX_TRACEBACK: partial(self._request, prompt_templates.FIX_TRACEBACK),
            code_actions.WRITE_TEST: partial(self._request, prompt_templates.WRITE_TEST),
            code_actions.EDIT_SELECTION: partial(self._request, prompt_templates.EDIT_SELECTION),
            code_actions.EXPLAIN_SELECTION: partial(self._request, prompt_templates.EXPLAIN_SELECTION),
            code_actions.ACCEPT: partial(self._answer, accept=True),
            code_actions.REJECT: partial(self._answer, accept=False),
            code_actions.UNDO: self._undo,
            code_actions.CANCEL: self._cancel,
            code_actions.TRUST: self._trust,
            **Chores(editor).handlers,
        }

    def actions(self, path: Path) -> list[types.CodeAction]:
        """Neovim has no way of its own to cancel progress, so that is an action too."""
        running = [w for call in self._calls if (w := call.work) and w.title and path.is_relative_to(w.root)]
        cancels = [
            code_actions.action(f"Cancel: {w.title}", code_actions.CANCEL, {"id": w.conversation}) for w in running
        ]
        return self._reviews.actions(path) + cancels

    async def execute(self, params: types.ExecuteCommandParams) -> dict[str, object]:
        async def handle(call: Operation) -> None:
            call.argument = _argument(params)
            await self.handlers[params.command](call)

        return await self._calls.perform(Operation(token=params.work_done_token), handle)

    async def run_chat_turn(self, task: Request[TaskResult], call: Operation) -> None:
        """A turn of a conversation, and the offer of what it proposes."""
        work, is_ours = call.work, self._editor.has_panel
        assert work
        with self._reviews.follow_provisional(work):
            call.outcome = outcome = await work.run("Proofmend", task, call.token)
            if request := work.session.conversation.request:  # a fix that is continued ends here
                await self._record(work, outcome, request.tests)
            if outcome.proposal and (outcome.proposal.is_worth_offering or is_ours):
                # A proposal that the model has only answered a question about has been seen already.
                if not (outcome.summary and is_ours):
                    call.note(*await self._reviews.offer(work, outcome.proposal))
            elif not is_ours:
                said = filter(None, (outcome.summary, str(outcome.verdict or ""), outcome.halted))
                await self._editor.show(f"{work.conversation}.md", "\n\n".join(said) + "\n")

    async def _begin(self, call: Operation, loosely: bool = False) -> tuple[EditorTurn, Path | None]:
        path = path_of(uri) if (uri := call.argument.uri) else None
        if uri and not path:
            raise SetupError("bad-path", "This document has no file, so its tests cannot be run.", "Save it first.")
        call.work = await EditorTurn.create(
            self._editor, (self._editor.root_near if loosely else self._editor.root_of)(path)
        )
        return call.work, path

    async def _begin_on_tests(self, call: Operation) -> tuple[EditorTurn, tuple[str, ...]]:
        work, path = await self._begin(call)
        argument, root = call.argument, work.root
        selector = argument.test or str(path or root)
        if path and argument.first and not argument.test:
            found = await asyncio.to_thread(_tests_at, path, self._editor.documents.text(path), argument.first)
            selector = found or str(root)
        selector = normalize_selector(root, selector)
        return work, () if selector == EVERYTHING else (selector,)

    async def _fix(self, call: Operation, update_test: bool = False) -> None:
        work, tests = await self._begin_on_tests(call)
        title = f"{'Updating' if update_test else 'Fixing'} {_named(tests)}"
        if any(other.argument == call.argument and other.work and other.work.title == title for other in self._calls):
            raise SetupError("busy", f"{_named(tests)} is being fixed already.")
        with self._reviews.follow_provisional(work):
            call.outcome = outcome = await work.run(title, Fix(tests, update_test), call.token)
            is_accepted = work.is_accepted
            await self._record(work, outcome, tests)
            if outcome.proposal and (outcome.proposal.is_worth_offering or is_accepted):
                call.note(*await self._reviews.offer(work, outcome.proposal))
            elif not self._editor.has_panel:
                await self._report_no_fix(work, outcome, tests)

    async def _record(self, work: EditorTurn, outcome: TaskResult, tests: Sequence[str]) -> None:
        """After an early accept, what failed at the start is history."""
        if outcome.baseline and not work.is_accepted:
            await self._board.record(work.root, outcome.baseline.results, tests or [EVERYTHING], outcome.failures)

    async def _report_no_fix(self, work: EditorTurn, outcome: TaskResult, tests: Sequence[str]) -> None:
        verdict = outcome.verdict
        assert verdict
        if verdict.status == Status.PASSING:
            self._editor.show_message(
                f"Nothing to fix in {_named(tests)} ({'; '.join([str(verdict), *verdict.notes])})."
            )
            return
        said = headline(verdict, work.session.turn.usage)
        self._editor.show_message(f"{said}. {outcome.advice}".strip(), types.MessageType.Warning)
        if outcome.brief:
            text = f"{said}.\n{outcome.advice}\n\n{outcome.brief}\n"
            await self._editor.show(f"{work.conversation}.txt", text)

    async def _explain(self, call: Operation) -> None:
        work, tests = await self._begin_on_tests(call)
        call.outcome = outcome = await work.run(f"Explaining {_named(tests)}", Explain(tests), call.token)
        await self._record(work, outcome, tests)
        if outcome.advice:
            self._editor.show_message(outcome.advice)
        if outcome.brief:
            await self._editor.show(f"{work.conversation}.txt", f"{outcome.brief}\n")

    async def _run_tests(self, call: Operation) -> None:
        work, tests = await self._begin_on_tests(call)
        call.outcome = await work.run(f"Running {_named(tests)}", RunTests(tests), call.token)
        run = call.outcome.baseline
        assert run
        await self._board.record(work.root, run.results, tests or [EVERYTHING])
        kind = types.MessageType.Warning if run.failed else types.MessageType.Info
        headlines = {result.failure.headline for result in run.failed if result.failure}
        why = f" {headlines.pop()[:_LONGEST_HEADLINE]}" if len(headlines) == 1 else ""
        self._editor.show_message(f"{_named(tests)}: {run.headline}.{why}", kind)

    async def _request(self, request: prompt_templates.PromptTemplate, call: Operation) -> None:
        argument = call.argument
        if request.needs and not argument.text.strip():
            raise SetupError("bad-arguments", f"This command needs {request.needs}.", "Pass it as `text`.")
        work, path = await self._begin(call, loosely=request is prompt_templates.FIX_TRACEBACK)
        focus = focus_on(work.root, path, argument.first, argument.last)
        if request is prompt_templates.WRITE_TEST and path and focus and focus.first:
            source = Source(self._editor.documents.text(path).removeprefix(BOM))
            function = await asyncio.to_thread(source.function_at, focus.first)
            if not function:
                raise SetupError("bad-arguments", "There is no function here.", "Put the cursor in one.")
            focus = Focus(focus.path, function.lines[0], function.lines[-1])
        if request.needs_selection and not (focus and focus.first):
            raise SetupError("bad-arguments", "This command needs lines in a file of the project.", "Select some.")
        text = argument.text.strip()
        own_words = text if request.describes_change else ""
        await self.run_chat_turn(Chat(request.words.format(text=text), request.mode, focus, own_words), call)

    async def _answer(self, call: Operation, accept: bool) -> None:
        review = await self._reviews.find(call.argument.id)
        if self._editor.has_panel and self._calls.is_running(review.turn.conversation) and not review.is_being_checked:
            raise BusyError(review.turn.conversation)
        call.work = review.turn
        if not accept:
            review.reset()  # rejecting takes back what was accepted of it, too
        review.selection.decide(accept)
        call.note(*await self._reviews.conclude(review))

    async def _undo(self, call: Operation) -> None:
        work, _ = await self._begin(call, loosely=True)
        draft = (await work.run("Undoing", Undo(call.argument.id), call.token)).draft
        call.applied = True
        await self._board.undone(work.root)
        self._editor.show_message(f"Undone in {format_list(draft)}.")

    async def _trust(self, call: Operation) -> None:
        root = self._editor.root_of(path_of(call.argument.uri or ""))
        set_trust(root, True)
        self._editor.show_message(
            f"{root} is trusted: all of its [tool.proofmend] applies. `proofmend trust --revoke` ends that."
        )

    async def _cancel(self, call: Operation) -> None:
        self._calls.cancel(call.argument.id)


def focus_on(root: Path, path: Path | None, first: int | None, last: int | None) -> Focus | None:
    return Focus(path.relative_to(root).as_posix(), first, last) if path and path.is_relative_to(root) else None


def _tests_at(path: Path, text: str, line: int) -> str | None:
    """The test that the line is in, or else its file's. None in a file that is not one of tests."""
    for test in reversed(find_tests(Source(text.removeprefix(BOM)))):
        if line in test.lines:
            return f"{path}::{test.name}"
    return str(path) if is_test_file(path.name) else None


def _argument(params: types.ExecuteCommandParams) -> Argument:
    try:
        (given,) = params.arguments or [{}]
        return Argument.model_validate(given)
    except ValueError:
        advice = 'Pass one such as {"uri": "file:///...", "test": "tests/test_cart.py::test_total"}.'
        message = f"{params.command} takes one object, whose values are strings, flags, and lines counted from 1."
        raise SetupError("bad-arguments", message, advice) from None


def _named(tests: Sequence[str]) -> str:
    return format_list(test.partition("::")[2] or test for test in tests) or "all tests"
