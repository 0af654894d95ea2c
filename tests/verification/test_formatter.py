"""A project's formatter runs on the draft before the verdict, and changes nothing else."""

import asyncio
import os
import shlex
import sys
from pathlib import Path

import pytest

from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Notice, Step
from proofmend.session_api.requests import Chat, Resume
from proofmend.verification.formatter import format_changed_lines, format_draft
from proofmend.workspace.draft import Change, Draft
from tests.support.fake_provider import Reply, call, edit, propose
from tests.support.project import changed_lines

RUFF = shlex.quote(str(Path(sys.executable).with_name("ruff")))
FILES = """
    --- fees.py
    def fee():
        return 1
    --- untidy.py
    A = 'a'
    B = 'b'
    --- test_fees.py
    import fees


    def test_fee():
        assert fees.fee() == 2
"""


async def run_formatter(project, changes, **settings):
    """Return the files of the formatted draft, and the notices."""
    turn, events = project.turn(**settings), []
    async with turn.runner([]) as runner:
        draft = Draft({path: Change(runner.environment.shadow.read(path), new) for path, new in changes.items()})
        formatted = await format_draft(runner.environment, draft, events.append)
    notices = [event.text for event in events if isinstance(event, Notice)]
    return {path: change.new for path, change in formatted.items()}, notices


async def test_the_verdict_and_the_next_turn_have_the_formatted_draft(project, model):
    project.write(FILES)
    model.will([edit("fees.py", "return 1", "return 1+1"), propose()])
    result = await project.fix(formatter=f"{RUFF} format", checks=("grep '1 + 1' fees.py",), compare_budget=0)
    assert (result["verdict"], changed_lines(result["diff"])) == ("verified", ["-    return 1", "+    return 1 + 1"])

    model.will([call("read_file", path="fees.py")], ["Seen."])
    await project.say("Look.", to=result, formatter=f"{RUFF} format", compare_budget=0)
    assert "return 1 + 1" in model.told()[0]
    assert not [event for event in project.events if isinstance(event, Step) and "Formatting" in event.text]


async def test_edits_from_before_a_cancel_are_formatted_though_an_earlier_proposal_waits(project, model):
    def cancel(request):
        loop.call_soon_threadsafe(session.cancel)
        return Reply(["Let me"], fault="stall")

    loop, session = asyncio.get_running_loop(), project.session(formatter=f"{RUFF} format", compare_budget=0)
    first, second = (call("write_file", path=path, content="x=1\n") for path in ("a.py", "b.py"))
    model.will([first, propose()], [second], cancel, [propose()])
    await session.run(Chat("Write a."))
    with pytest.raises(CancelledByUserError):
        await session.run(Chat("And b."))
    assert (await session.run(Resume())).proposal.draft["b.py"].new == b"x = 1\n"


async def test_only_the_drafts_files_and_in_an_untidy_one_only_its_lines_are_formatted(project):
    changes = {"untidy.py": b"A = 'a'\nB = 'c'\n", "it's new.py": b"x=1", "notes.txt": b"x=1", "fees.py": None}
    project.write(FILES + "    --- other.py\n    y=2\n")
    files, notices = await run_formatter(project, changes, formatter=f"{RUFF} format {{files}} && {RUFF} format .")
    assert (files, notices) == ({**changes, "untidy.py": b"A = 'a'\nB = \"c\"\n", "it's new.py": b"x = 1\n"}, [])


async def test_a_file_that_was_formatted_stays_so_even_away_from_the_edit(project):
    project.write("--- a.py\nimport os\n\nONE = 1\nprint(os.sep)\n")
    changes, fix_imports = {"a.py": b"import os\n\nONE = 1\n"}, f"{RUFF} check --select F401 --fix"
    assert await run_formatter(project, changes, formatter=fix_imports) == ({"a.py": b"\nONE = 1\n"}, [])


async def test_a_formatter_in_the_users_home_and_one_that_is_a_link_in_the_system_both_run(
    project, monkeypatch, tmp_path
):
    (tool := tmp_path / "tools/tidy").parent.mkdir()
    tool.write_text('#!/bin/sh\necho "x = 1" > "$1"\n')
    tool.chmod(0o755)
    (link := tmp_path / "bin/tidy").parent.mkdir()
    link.symlink_to(tool)
    monkeypatch.setenv("PATH", f"{link.parent}:{os.environ['PATH']}")
    for formatter in ("tidy", """sh -c 'echo "x = 1" > "$0"'"""):
        assert await run_formatter(project, {"a.py": b"x=1"}, formatter=formatter) == ({"a.py": b"x = 1\n"}, [])


async def test_mending_a_syntax_error_does_not_format_the_rest_of_the_file(project):
    project.write("--- a.py\nA = 'a'\nB = (\n")
    files, _ = await run_formatter(project, {"a.py": b"A = 'a'\nB = ( 1,2 )\n"}, formatter=f"{RUFF} format")
    assert files == {"a.py": b"A = 'a'\nB = (1, 2)\n"}


@pytest.mark.parametrize(
    ("formatter", "said"),
    [("no-such-formatter -q", "not found"), ("echo half > {files}; echo Broke >&2; exit 3", "status 3: Broke")],
)
async def test_a_missing_or_failing_formatter_leaves_the_draft_as_it_is(project, formatter, said):
    changes = {"new.py": b"x=1\n"}
    files, (notice,) = await run_formatter(project.write(FILES), changes, formatter=formatter)
    assert (files, said in notice, "formatter setting" in notice) == (changes, True, True)


@pytest.mark.parametrize(
    ("base", "drafted", "formatted", "expected"),
    [
        (b"a=1\r\nb=1", b"a=1\r\nb=2", b"a = 1\nb = 2\n", b"a=1\r\nb = 2"),
        (b"a=1\n#\nf(\n1)\n", b"a=1\n#\nf(\n2)\n", b"a = 1\n#\nf(2)\n", b"a=1\n#\nf(2)\n"),
        (b"a=1\n", b"a=1\ndef f(): ...\n", b"a=1\n\n\ndef f(): ...\n", b"a=1\n\n\ndef f(): ...\n"),
        (b"if a:\n  b\n  c\n", b"if a:\n  b\n  d\n", b"if a:\n    b\n    d\n", None),
        (b"import b\nimport c\n", b"import b\nimport c\nimport a\n", b"import a\nimport b\nimport c\n", None),
    ],
)
def test_changed_lines_are_formatted_alone_unless_that_changes_the_meaning(base, drafted, formatted, expected):
    assert format_changed_lines(base, drafted, formatted, "a.py") == expected
