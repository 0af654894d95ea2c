"""The tool that asks a running test for values, in place of adding a print and running it again."""

import ast
from dataclasses import replace

from proofmend.agent.tool import ToolError
from proofmend.analysis.source import Source, parse_expression
from proofmend.core.text import pluralize
from proofmend.probe.records import EVERYTHING, Logpoint, TestId, Trace
from proofmend.runners.run import TestRun
from proofmend.runners.runner import request_for
from proofmend.runners.selectors import check_found
from proofmend.tools.context import ToolContext
from proofmend.tools.run_tests import selector_of

_MOST_HITS = 20
_MOST_EXPRESSIONS = 12
_USUAL_HITS = [1, 2, 3, 4, 5]


async def inspect_test(
    context: ToolContext,
    path: str,
    line: int,
    expressions: list[str],
    hits: list[int] | None = None,
    condition: str = "",
    test: str = "",
) -> str:
    """Run a test (by default, the failing one) and evaluate expressions just before a line runs. Use it, not prints.

    `hits` picks the times that the line is reached: 1 is the first and -1 the last; by default the first five. With a
    `condition`, only times when that holds count.
    """
    path, text = context.open(path)
    source, hits = Source(text.content), hits or _USUAL_HITS
    _check(expressions, condition, hits)
    if not (test or context.targets):
        raise ToolError("Name the test to run.")
    selector = selector_of(context, TestId(test)) if test else context.targets[0]
    statement = _statement_at(source, path, line)
    # The way out of a `with` block leads over its first line again.
    last = (isinstance(statement, ast.With | ast.AsyncWith) and statement.end_lineno) or _header_end(statement)
    logpoint = Logpoint(path, statement.lineno, last, [e.strip() for e in expressions], hits, condition)
    request = replace(request_for([selector]), trace=[EVERYTHING], trace_imports=True)

    async def run_with(logpoint: Logpoint) -> TestRun:
        run = await context.runner.run(context.working_copy.draft, replace(request, logpoint=logpoint), warm=True)
        check_found(run, selector)
        return run

    if min(hits) < 0:
        total = _hits(await run_with(replace(logpoint, hits=[])))
        logpoint = replace(logpoint, hits=[hit if hit > 0 else total + 1 + hit for hit in hits])
    return _describe_hits(await run_with(logpoint), logpoint)


def _check(expressions: list[str], condition: str, hits: list[int]) -> None:
    if not 0 < len(expressions) <= _MOST_EXPRESSIONS or len(hits) > _MOST_HITS or 0 in hits:
        raise ToolError(f"Give 1 to {_MOST_EXPRESSIONS} expressions, and up to {_MOST_HITS} hits, counted from 1.")
    for expression in (*expressions, condition) if condition else expressions:
        try:
            parse_expression(expression.strip())
        except (SyntaxError, ValueError):
            raise ToolError(f"`{expression}` is not a Python expression.") from None


def _statement_at(source: Source, path: str, line: int) -> ast.stmt:
    """Return the innermost statement at a line. For a `def`, that is its first one, which sees the arguments."""
    holders = [n for n in ast.walk(source.tree) if isinstance(n, ast.stmt) and n.lineno <= line <= (n.end_lineno or 0)]
    if not holders:
        ending = ", which does not parse." if source.syntax_error else "."
        raise ToolError(f"There is no statement at {path}:{line}{ending}")
    statement = holders[-1]
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.Try) or line > _header_end(statement):
        inner = [n for n in ast.walk(statement) if isinstance(n, ast.stmt) and n.lineno > line and _runs(n)]
        return min(inner, key=lambda node: node.lineno, default=statement)
    return statement


def _header_end(statement: ast.stmt) -> int:
    body = getattr(statement, "body", None)
    return max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno or statement.lineno


def _runs(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return not (is_docstring or isinstance(statement, ast.Global | ast.Nonlocal | ast.Try))


def _traces(run: TestRun) -> list[Trace]:
    return [*run.import_traces, *(result.trace for result in run.results.values() if result.trace)]


def _hits(run: TestRun) -> int:
    return max((trace.hits for trace in _traces(run)), default=0)


def _describe_hits(run: TestRun, logpoint: Logpoint) -> str:
    where = f"{logpoint.file}:{logpoint.line} was reached {pluralize(_hits(run), 'time')}"
    lines = [where + (" with the condition true or raising." if logpoint.condition else ".")]
    for answer in (answer for trace in _traces(run) for answer in trace.answers):
        lines.append(
            f"hit {answer.hit}{' in a child process' if answer.is_in_child else ''}, called from {answer.called_from}:"
        )
        lines += [f"  {name} = {value}" for name, value in zip(logpoint.expressions, answer.values, strict=False)]
    if any(trace.spawned for trace in _traces(run)):
        lines.append("The test starts a process that could not be traced, such as a shell or `python -I`.")
    failures = [f" {result.failure.headline[:200]}" for result in run.failed[:1] if result.failure]
    return "\n".join([*lines, f"Tests: {run.summary}.{''.join(failures)}"])
