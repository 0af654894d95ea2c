"""Tools that run things in the sandbox."""

from typing import Annotated

from pydantic import Field

from proofmend.agent.tool import ToolError
from proofmend.analysis.source import Source, source_of
from proofmend.checks.brief import describe_failure
from proofmend.checks.run import Run
from proofmend.checks.runner import request_for
from proofmend.checks.selectors import check_exists, check_found
from proofmend.core.words import cut, listed
from proofmend.probe.records import Result
from proofmend.sandbox.shadow import Shadow
from proofmend.tools.desk import Desk

_LONGEST_OUTPUT = 12_000
_MOST_DESCRIBED = 3


async def run_command(desk: Desk, command: str, timeout: Annotated[int, Field(ge=1, le=600)] = 60) -> str:
    """Run a shell command in the project's root, with no network. Files that it changes join your edits."""
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if (danger := desk.runner.sandbox.danger) and not await desk.approve(command, danger):
        raise ToolError(f"Not run: {danger}, so each command needs the user's approval. Use the other tools.")
    finished, harvest = await desk.runner.sandbox.shell(command, await desk.runner.python(), ".", timeout)
    parts = [cut(finished.output.rstrip(), _LONGEST_OUTPUT), f"It {finished.ending}."]
    if harvest.kept:
        parts.append(f"It changed: {listed(harvest.kept, 30)}")
    if harvest.dropped:
        parts.append(
            f"Its changes were undone (binary, secret, too large or too many) in: {listed(harvest.dropped, 10)}"
        )
    return "\n".join(filter(None, parts))


async def run_tests(desk: Desk, tests: list[str] | None = None) -> str:
    """Run pytest node ids or paths; by default, the failing tests."""
    selectors = []
    for test in tests or ():
        path, separator, name = test.partition("::")
        selectors.append(desk.shadow.resolve(path) + separator + name)
        check_exists(desk.shadow, selectors[-1])
    run = await desk.runner.run(desk.shadow.draft, request_for(selectors or desk.targets))
    for selector in selectors:
        check_found(run, selector)
    return describe_run(run, desk.shadow, expected=() if selectors else tuple(desk.targets))


def describe_run(run: Run, shadow: Shadow, expected: tuple[str, ...] = ()) -> str:
    counts = [run.summary]
    if missing := [test for test in expected if not run.under(test)]:
        counts.append(f"not found: {listed(missing)}")
    return "\n".join(filter(None, [f"Tests: {', '.join(counts)}.", describe_failures(run.failed, shadow)]))


def describe_failures(failed: list[Result], shadow: Shadow) -> str:
    def sources(path: str) -> Source:
        return source_of(shadow.read(path))

    parts = [
        f"Failing: {result.id}\n{cut(describe_failure(result.failure, sources), 2500)}"
        for result in failed[:_MOST_DESCRIBED]
        if result.failure
    ]
    if others := failed[_MOST_DESCRIBED:]:
        parts.append(f"Also failing: {listed((result.id for result in others), 10)}")
    return "\n".join(parts)
