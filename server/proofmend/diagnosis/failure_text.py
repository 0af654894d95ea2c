"""Words a failure: its message, its traceback with values, and what the test printed."""

import ast
import re
from collections.abc import Iterator

from proofmend.analysis.source import Source, Sources, header_of
from proofmend.core.text import pluralize, truncate_middle
from proofmend.diagnosis.data_files import is_data_file
from proofmend.probe.records import Failure, Frame

_LONGEST_REPEATED = 25


class ValueWriter:
    """Writes `name=value`, and refers back to a long value that was the last of its name and type to be written."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[str, str]] = {}

    def __call__(self, name: str, value: str, shown: str = "") -> str:
        """`shown` is the start of the value, if there is no room for all of it."""
        shown = shown or value
        kind = found[0] if (found := re.match(r"[\w.]+(?=\()", value)) else ""
        last_value, last_shown = self._last.get((name, kind), ("", ""))
        is_same = _repeats(value, last_value) or _repeats(last_value, value)
        if len(shown) > _LONGEST_REPEATED + len(kind) and is_same and _repeats(shown, last_shown):
            return f"{name}=<{kind} as above>" if kind else f"{name}=<as above>"
        self._last[name, kind] = value, shown
        return f"{name}={shown}"


def _repeats(text: str, earlier: str) -> bool:
    return text == earlier or (text.endswith("...") and earlier.startswith(text.removesuffix("...")))


def describe_failure(failure: Failure, sources: Sources, write_value: ValueWriter | None = None) -> str:
    """Return a failure as text: its message, its traceback with values, and the test's output."""
    write_value = write_value or ValueWriter()
    lines = [] if failure.phase in ("call", "crash") else [f"During {failure.phase}:"]
    lines.append(truncate_middle(f"{failure.kind}: {_without_addresses(failure.message)}".rstrip(": "), 1200))
    if "..." in failure.message or " chars]" in failure.message:  # how pytest and unittest shorten a value
        lines += [f"  {side}: {value}" for side, value in zip(("left", "right"), failure.compared, strict=False)]
    lines += [f"While handling {cause}" for cause in failure.causes]
    for frame in failure.frames:
        lines += _describe_frame(frame, sources, write_value)
    for child in failure.children:
        lines.append(f"The child process `{child.command}` ended with status {child.status}.")
        if child.stderr.strip():
            lines.append(f"Its stderr:\n{truncate_middle(child.stderr.strip(), 1200)}")
        for frame in [frame for frame in child.frames if frame.in_project and frame.values][-1:]:
            lines += _describe_frame(frame, sources, write_value)
    if failure.output.strip() not in ("", *(child.stderr.strip() for child in failure.children)):
        lines.append(f"Output:\n{truncate_middle(failure.output.strip(), 2000 if failure.phase == 'crash' else 600)}")
    return "\n".join(lines)


def _without_addresses(message: str) -> str:
    """Shorten pytest's `<function f at 0x7f82507f5f80>(5)` to `f(5)`, and drop the line that explains it.

    Other objects lose their addresses too, which differ from run to run.
    """
    message = re.sub(r"\n \+ +where <function \S+ at 0x\w+> = [\w.]+(?=\n|$)", "", message)
    message = re.sub(r"<function (\S+) at 0x\w+>(?=\()", r"\1", message)
    return re.sub(r" at 0x[0-9a-fA-F]{6,}>", ">", message)


def _describe_frame(frame: Frame, sources: Sources, write_value: ValueWriter) -> Iterator[str]:
    if frame.left_out:
        yield f"... [{pluralize(frame.left_out, 'frame')} cut]"
    code = _code_at(frame, sources(frame.file)) if frame.in_project else ""
    file = frame.file if frame.in_project else re.sub(r".*/(site-packages|python3\.\d+)/", "", frame.file)
    yield f"at {file}:{frame.line} in {frame.function}" + (f": {truncate_middle(code, 240)}" if code else "")
    if frame.values:
        yield "    " + truncate_middle(", ".join(write_value(*pair) for pair in frame.values.items()), 700)


def _code_at(frame: Frame, source: Source) -> str:
    """Return the frame's line. If a call or a statement starts there and goes on, return all of it as one line."""
    last = frame.line
    if not is_data_file(frame.file, source) and (function := source.function_at(frame.line)):
        for node in ast.walk(function.node):
            if isinstance(node, ast.stmt) and node.lineno == frame.line:
                last = max(last, header_of(node).stop - 1)
            elif isinstance(node, ast.Call) and node.func.end_lineno == frame.line:
                last = max(last, node.end_lineno or 0)
    first, *rest = (source.line(number).strip() for number in range(frame.line, last + 1))
    return " ".join([first, *(line for line in rest if line and not line.startswith("#"))])
