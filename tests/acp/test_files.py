"""An accepted edit loses no unsaved text and changes no byte outside itself, whatever the editor can do."""

import pytest
from acp import schema

from proofmend.acp.channel import Channel
from proofmend.acp.files import EditorFiles
from proofmend.core.errors import SetupError
from proofmend.session_api.client import Edit
from proofmend.session_api.results import ApplyResult
from proofmend.workspace.draft import Change, Draft
from tests.acp.editor import Editor


def files_in(editor, reads=True, writes=True):
    offered = schema.FileSystemCapabilities(read_text_file=reads, write_text_file=writes)
    return EditorFiles(Channel(editor, "chat"), editor.root.resolve(), editor.root, offered)


async def apply(editor, changes, **offered):
    """Return the result, and what the user is told."""
    files, told = files_in(editor, **offered), []
    draft = Draft({path: Change(*change) for path, change in changes.items()})
    return await files.apply(Edit(files.root, draft, "accept", True), told.append), " ".join(told)


@pytest.fixture
def editor(project):
    return Editor(project.write("--- a.py\na = 1\n--- b.py\nb = 1\n").root)


@pytest.mark.parametrize("has_files", [True, False])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a = 1\r\nb = 'é'\nc = 3", "utf-8-sig"),
        ("# coding: latin-1\r\na = 1\r\nb = 'é'\r\n", "latin-1"),
        ("a = 1\r\nb = 'é'\r\n", "utf-16"),
    ],
)
async def test_line_ends_bom_and_encoding_stay(editor, project, text, encoding, has_files):
    old, new = text.encode(encoding), text.replace("a = 1", "a = 2").encode(encoding)
    (project / "a.py").write_bytes(old)
    assert await apply(editor, {"a.py": (old, new)}, reads=has_files, writes=has_files) == (ApplyResult.APPLIED, "")
    assert (project / "a.py").read_bytes() == new


async def test_a_change_to_line_ends_alone_is_made(editor, project):
    editor.saves = False
    assert await apply(editor, {"a.py": (b"a = 1\n", b"a = 1\r\n")}) == (ApplyResult.APPLIED, "")
    assert (project / "a.py").read_bytes() == b"a = 1\r\n"


async def test_unsaved_text_is_seen_as_it_would_be_saved_in_a_folder_that_is_open_through_a_link(project, tmp_path):
    (project / "a.py").write_bytes(b"\xef\xbb\xbfa = 1\r\n")
    (project / "b.py").write_bytes(b"b = 1\r\n")
    (tmp_path / "link").symlink_to(project.root)
    editor = Editor(tmp_path / "link")
    editor.buffers = {"a.py": "a = 1\nmore = 2\n", "b.py": "b = 1\n", "new.py": "c = 3\n"}
    (files := files_in(editor)).watch(["a.py", "b.py", "new.py", "gone.py", "../outside.py", "."])
    assert await files.unsaved() == {"a.py": b"\xef\xbb\xbfa = 1\r\nmore = 2\r\n", "new.py": b"c = 3\n"}


async def test_nothing_is_written_if_the_user_has_typed_since_the_check(editor, project):
    editor.buffers["b.py"], before = "b = 'typed'\n", project.contents()
    changes = {"a.py": (b"a = 1\n", b"a = 2\n"), "b.py": (b"b = 1\n", b"b = 2\n")}
    assert await apply(editor, changes) == (ApplyResult.STALE, "")
    assert (project.contents(), editor.buffers) == (before, {"b.py": "b = 'typed'\n"})


@pytest.mark.parametrize(("new", "writes"), [(b"a = 3\n", False), (None, True)])
async def test_a_file_with_unsaved_text_is_never_changed_behind_the_editors_back(editor, project, new, writes):
    editor.buffers["a.py"], before = "a = 2\n", project.contents()
    with pytest.raises(SetupError, match=r"unsaved text in a\.py.*Save it"):
        await apply(editor, {"a.py": (b"a = 2\n", new)}, writes=writes)
    assert project.contents() == before


async def test_when_the_editor_refuses_one_file_the_others_are_put_back(editor, project):
    editor.read_only, before = {"b.py"}, project.contents()
    changes = {"a.py": (b"a = 1\n", b"a = 2\n"), "b.py": (b"b = 1\n", b"b = 2\n"), "new.py": (None, b"")}
    with pytest.raises(SetupError, match=r"did not write b\.py \(it is read-only\)\. No file was changed"):
        await apply(editor, changes)
    assert project.contents() == before


async def test_the_user_is_told_if_the_editor_formats_the_file_or_leaves_it_unsaved(editor, project):
    editor.format = str.upper
    result, told = await apply(editor, {"a.py": (b"a = 1\n", b"a = 2\n")})
    assert result == ApplyResult.ALTERED
    assert "That was not tested." in told
    editor.saves = False
    result, told = await apply(editor, {"b.py": (b"b = 1\n", b"b = 2\n")})
    assert (result, editor.buffers) == (ApplyResult.APPLIED, {"b.py": "b = 2\n"})
    assert told.startswith("Save b.py")
