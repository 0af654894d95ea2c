"""Any text and any edit survive the way through hunks, diffs and LSP positions."""

from hypothesis import assume, given
from hypothesis import strategies as st

from proofmend.lsp.edits import text_edits
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunks import apply_hunks, hunks, merge
from proofmend.workspace.patch import draft_from_patch
from proofmend.workspace.replace import replace
from proofmend.workspace.text import Text, split_lines, with_line_ends
from tests.support.editor import apply_edits

PIECES = ["a", "b", " ", "\t", "\n", "\n", "\r\n", "\r", "\x0c", "\u2028", "é", "😀", "--- ", "+++ ", "@@", "\\", "-"]
texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", exclude_characters="\0"), max_size=40).map(
    "".join
)
names = st.sampled_from(["a.py", "b/with space.py", "é%20.py", 'quo"te\ttab', "a/b/c"])


@st.composite
def edits(draw):
    """A text, and the same with a few stretches replaced."""
    old = new = draw(texts)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(new)))
        new = new[:start] + draw(texts)[:8] + new[start + draw(st.integers(0, 6)) :]
    return old, new


@given(texts, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_text(content, encoding):
    text = Text.decode(data := content.encode(encoding), "file")
    assert text.encode(text.content, "file") == data


@given(edits())
def test_hunks(edit):
    old, new = map(split_lines, edit)
    assert apply_hunks(old, hunks(old, new)) == new


@given(edits())
def test_a_merge_with_no_change_or_the_same_change(edit):
    old, new = (text.encode() for text in edit)
    assert merge(old, new, old) == merge(old, old, new) == merge(old, new, new) == new


@given(edits())
def test_replacing_keeps_the_files_own_line_ends(edit):
    old, new = with_line_ends(edit[0] + "\n", "\r\n"), with_line_ends(edit[1])
    assert replace(old, (0, len(old)), new) == with_line_ends(new, "\r\n")


@given(st.dictionaries(names, st.tuples(edits(), st.sampled_from(["both", "both", "new", "deleted"])), min_size=1))
def test_unified_diffs(files):
    draft = Draft(
        {
            name: Change(None if kind == "new" else old.encode(), None if kind == "deleted" else new.encode())
            for name, ((old, new), kind) in files.items()
        }
    )
    assume(draft)
    bases = {name: change.base for name, change in draft.items()}
    assert draft_from_patch(unified_diff(draft).encode("utf-8", "surrogateescape"), str, bases.get) == draft


@given(edits(), st.sampled_from(["utf-8", "utf-16", "utf-32"]))
def test_lsp_edits(edit, encoding):
    old, new = edit
    assert apply_edits(old, text_edits(old, new, encoding), encoding) == new
