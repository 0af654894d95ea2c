"""Showing what each step of a turn came to, as it happens and in the history."""

from collections.abc import Iterable

from proofmend.cli.screen import Screen, StyledText
from proofmend.core.events import CommandRan, Todo, ToolReturned
from proofmend.core.text import pluralize
from proofmend.workspace.diff import classify_lines

_INDENT = "    "
_MOST_DIFF_LINES = 16
_MOST_OUTPUT_LINES = 6
_MOST_ERROR_LINES = 4
_DIFF_STYLES = {"added": "green", "removed": "red"}
_TODO_STYLES = {"done": "dim", "doing": "bold", "todo": ""}


def show_call(screen: Screen, title: str, result: ToolReturned | None) -> None:
    """Show a tool call with its result. One that was cut off has none."""
    headline = result.headline if result else "stopped"
    style = "dim" if result and not result.failed else "yellow"
    screen.row(("  > ", "cyan"), title, end=(f"  {headline}" if headline else "", style))
    if not result:
        return
    if result.failed and not result.output:
        for text in result.text.strip("\n").splitlines()[:_MOST_ERROR_LINES]:
            screen.row((_INDENT + text, "yellow"))
    lines = _style_diff(result.diff)
    for line in lines[:_MOST_DIFF_LINES]:
        screen.row(_INDENT, line)
    if len(lines) > _MOST_DIFF_LINES:
        screen.hint(f"{_INDENT}... {pluralize(len(lines) - _MOST_DIFF_LINES, 'more line')}")
    for text in result.output.strip("\n").splitlines()[-_MOST_OUTPUT_LINES:]:
        screen.row((_INDENT + text, "dim"))


def _style_diff(diff: str) -> list[StyledText]:
    """Keep the changed lines with one line around them, and the names of the files if there are several."""
    classified = list(classify_lines(diff, {})) if diff else []
    has_several_files = sum(kind == "file" and line.startswith("+++ ") for kind, line in classified) > 1
    changed = {place for place, (kind, _) in enumerate(classified) if kind in ("added", "removed")}
    lines: list[StyledText] = []
    old_name = ""
    last_shown: int | None = None
    for place, (kind, line) in enumerate(classified):
        if kind == "file" and line.startswith("--- "):
            old_name, last_shown = line[4:].removeprefix("a/"), None
        elif kind == "file" and line.startswith("+++ "):
            if has_several_files:
                lines.append((old_name if line == "+++ /dev/null" else line[4:].removeprefix("b/"), "bold"))
        elif kind == "file":
            if not line.startswith("diff --git "):
                lines.append((line, "dim"))
        elif kind != "hunk" and changed & {place - 1, place, place + 1}:
            if last_shown not in (None, place - 1):
                lines.append(("...", "dim"))
            lines.append((line, _DIFF_STYLES.get(kind, "dim")))
            last_shown = place
    return lines


def show_todos(screen: Screen, todos: Iterable[Todo]) -> None:
    for todo in todos:
        screen.line((f"  {todo}", _TODO_STYLES[todo.status]))


def show_command_result(screen: Screen, ran: CommandRan) -> None:
    if output := ran.output.rstrip("\n"):
        screen.line(output)
    screen.hint(ran.headline)


def show_user_message(screen: Screen, text: str) -> None:
    screen.prose(("you: ", "bold cyan"), text)
