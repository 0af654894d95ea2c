"""The model's Markdown on a terminal: rendered, complete, and never an escape or a hidden link."""

import io
import re

import pytest

from proofmend.cli.live import LiveView
from proofmend.cli.markdown import MarkdownStream
from proofmend.cli.screen import Screen
from proofmend.core.events import Step, Stopped, Streamed, ToolCalled, ToolReturned
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft

REPLY = """\
# Plan

It has **two** steps:

1. Read `cart.py`.

2. Change it.

```python
def total():

    return 1
```

| name | job |
| --- | --- |
| a | b |

Done."""


class Console(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True

    @property
    def text(self):
        """What is left when the colours are taken out. Any other escape stays."""
        return re.sub(r"\x1b\[[\d;]*m", "", self.getvalue())


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setenv("LINES", "20")


def rendered(text):
    Screen(console := Console()).markdown(text)
    return console.text


def shown(*events):
    view = LiveView(Screen(console := Console()), quiet=False)
    view.has_input_line = True
    with view:
        for event in events:
            view.show(event)
    return console.text


def test_markup_is_rendered_and_code_keeps_its_indentation():
    lines = rendered(REPLY).split("\n")
    assert lines[:3] == ["Plan", "", "It has two steps:"]
    assert {" 1 Read cart.py.", " 2 Change it.", "def total():", "    return 1", "Done."} <= set(lines)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_streamed_reply_ends_up_as_if_it_had_come_whole(size):
    pieces = [Streamed(REPLY[start : start + size]) for start in range(0, len(REPLY), size)]
    assert shown(*pieces).strip() == rendered(REPLY).strip()


def test_the_end_of_a_long_unfinished_block_of_code_is_still_shown_as_code():
    stream = MarkdownStream()
    assert stream.add("Here:\n\n```python\n" + "# a comment\n" * 30 + "last") == "Here:\n"
    assert stream.preview(2) == "```python\n# a comment\nlast"


@pytest.mark.parametrize(
    ("text", "visible"),
    [
        ("[the docs](https://example.invalid/x)", "the docs (https://example.invalid/x)"),
        ("![a plot](https://example.invalid/p.png)", "https://example.invalid/p.png"),
        ("[1]: https://example.invalid/y", "https://example.invalid/y"),
        ("a \x1b]8;;https://example.invalid\x07link", r"a \x1b]8;;https://example.invalid\x07link"),
        ("```\n\x1b[2J\n```", r"\x1b[2J"),
        ("&#27;[2J and &#x202e;", "&#27;[2J and &#x202e;"),
        ("[bold red]text[/] List<int>", "[bold red]text[/] List<int>"),
        ("<!-- unseen -->", "<!-- unseen -->"),
        ("In __init__.py", "In __init__.py"),
        ("one\ntwo", "one\ntwo"),
    ],
)
def test_nothing_is_hidden_and_nothing_steers_the_terminal(text, visible):
    assert (visible in rendered(text), "\x1b" in rendered(text)) == (True, False)


def test_a_long_word_in_a_table_is_not_cut_off():
    assert rendered(f"| a | b |\n| - | - |\n| {'x' * 90} | c |").count("x") == 90


def test_a_pipe_gets_the_markdown_as_it_is():
    Screen(pipe := io.StringIO()).markdown(REPLY)
    assert pipe.getvalue() == REPLY + "\n"


def test_each_step_shows_its_result_under_its_own_call():
    diff = "--- a/a.py\n+++ b/a.py\n@@ -1,1 +1,1 @@\n-old\n+new\x1b[2J\n"
    output = "".join(f"line {number}\n" for number in range(10)) + "x" * 100
    text = shown(
        Step("Asking"),
        ToolCalled("1", "edit_file", {"path": "a.py"}),
        ToolCalled("2", "run_command", {"command": "make"}),
        ToolCalled("3", "run_tests", {}),
        ToolReturned("2", "", True, "exit status 2", output=output),
        ToolReturned("1", "", False, "+1 -1", diff),
        Stopped("cancelled", "Cancelled."),
    )
    assert text.splitlines() == [
        "  > run_command make  exit status 2",
        *(f"    line {number}" for number in range(5, 10)),
        f"    {'x' * 53}...",
        "  > edit_file a.py  +1 -1",
        "    -old",
        r"    +new\x1b[2J",
        "  > run_tests  stopped",
    ]


def test_an_edit_is_shown_with_one_line_around_each_change_and_a_failure_with_its_cause():
    old = "".join(f"{number}\n" for number in range(30))
    new = old.replace("\n4\n", "\nfour\n").replace("\n9\n", "\n").replace("\n25\n", "\n")
    text = shown(
        ToolCalled("1", "edit_file", {"path": "a.py"}),
        ToolReturned("1", "", False, "", unified_diff(Draft({"a.py": Change(old.encode(), new.encode())}))),
        ToolCalled("2", "run_tests", {}),
        ToolReturned("2", "uv failed:\nno such package", True),
    )
    lines = [line.strip() for line in text.splitlines()]
    assert lines[1:-3] == ["3", "-4", "+four", "5", "...", "8", "-9", "10", "...", "24", "-25", "26"]
    assert lines[-2:] == ["uv failed:", "no such package"]
