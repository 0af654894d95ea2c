"""The commands around the work itself: committing it, publishing it, looking back on it, and checking the set-up."""

import asyncio
import textwrap
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.text import pluralize
from proofmend.core.trust import project_key
from proofmend.lsp import code_actions
from proofmend.lsp.documents import path_of
from proofmend.lsp.editor import Editor
from proofmend.lsp.editor_turn import EditorTurn
from proofmend.lsp.operations import Handler, Operation
from proofmend.session import queries
from proofmend.session_api.markdown_output import wrapped
from proofmend.session_api.requests import Commit, Doctor, OpenPullRequest
from proofmend.session_api.results import DoctorReport, Published

_WIDTH = 68


class Chores:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self.handlers: dict[str, Handler] = {
            code_actions.COMMIT: self._commit,
            code_actions.PULL_REQUEST: self._pull_request,
            code_actions.REPORT: self._report,
            code_actions.DOCTOR: self._doctor,
        }

    async def _commit(self, call: Operation) -> None:
        call.work = work = await EditorTurn.create(self._editor, self._root_of(call), is_logged=False)
        self._announce(call, await work.run("Committing", _commit_request(call), call.token))

    async def _pull_request(self, call: Operation) -> None:
        call.work = work = await EditorTurn.create(self._editor, self._root_of(call), is_logged=False)
        task = OpenPullRequest(_commit_request(call))
        self._announce(call, await work.run("Pull request", task, call.token))

    def _announce(self, call: Operation, published: Published) -> None:
        call.fields = published.to_json()
        self._editor.show_message(str(published))

    async def _report(self, call: Operation) -> None:
        conversation, file = await asyncio.to_thread(queries.write_report, call.argument.id or self._root_of(call))
        call.fields = {"id": conversation, "report": str(file)}
        await self._editor.open(file, in_a_browser=True)

    async def _doctor(self, call: Operation) -> None:
        root, report, fixed = self._root_of(call), await self._run_checks(call), []
        for finding in report.checks if call.argument.fix else ():
            if finding.fix and await self._editor.confirm(f"{finding.message} {finding.fix}?"):
                await asyncio.to_thread(queries.apply_remedy, root, finding)
                fixed.append(finding.check)
        if fixed:
            report = await self._run_checks(call)
        call.fields = report.to_json(fixed)
        await self._editor.show(f"doctor-{project_key(root)}.txt", _as_document(report))

    async def _run_checks(self, call: Operation) -> DoctorReport:
        root = self._root_of(call)
        try:
            if call.work:
                call.work.session.begin_turn(await self._editor.settings(root))
            else:
                call.work = await EditorTurn.create(self._editor, root, is_logged=False)
        except SetupError as error:
            return await asyncio.to_thread(queries.report_set_up_error, error)
        # The editor's own token is good for one run.
        token, call.token = call.token, None
        call.work.shows_notices = False
        return await call.work.run("Checking the set-up", Doctor(), token)

    def _root_of(self, call: Operation) -> Path:
        return self._editor.root_near(path_of(call.argument.uri or ""))


def _commit_request(call: Operation) -> Commit:
    argument = call.argument
    return Commit(argument.id, argument.branch, argument.checkpoint, argument.text)


def _as_document(report: DoctorReport) -> str:
    rows = [f"{pluralize(problems, 'problem')} to mend.\n" if (problems := report.problems) else "Ready.\n"]
    for finding in report.checks:
        said = filter(None, (finding.message, finding.next_step, f"fix: {finding.fix}." if finding.fix else ""))
        rows += [f"{finding.check}: {finding.status}", textwrap.indent(wrapped("\n".join(said), _WIDTH), "  ")]
    return "\n".join(rows) + "\n"
