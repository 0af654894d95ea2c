"""Whatever is chosen of a draft, in whatever order, is what the diff view showed."""

from hypothesis import given
from hypothesis import strategies as st

from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.hunk_selection import HunkSelection

TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"d\n", b"e\n"]), max_size=12).map(b"".join)


@given(TEXTS, TEXTS, st.data())
def test_each_decision_takes_one_hunk_out_of_the_comparison(old, new, data):
    selection = HunkSelection(Draft({"f": Change(old, new)}))
    result = old
    while selection.pending:
        (shown,) = selection.comparisons()
        piece, accept, on_old_side = (
            data.draw(st.sampled_from(selection.pending)),
            *data.draw(st.tuples(st.booleans(), st.booleans())),
        )
        before, after = shown.places[piece]
        left, right = shown.old.splitlines(keepends=True), shown.new.splitlines(keepends=True)
        assert (shown.old, tuple(right[after.start - 1 : after.stop - 1])) == (result, piece.hunk.lines)
        selection.decide(accept, "f", (before if on_old_side else after).start, on_old_side)
        assert piece not in selection.pending
        if accept:
            result = b"".join([*left[: before.start - 1], *piece.hunk.lines, *left[before.stop - 1 :]])
    assert selection.chosen == Draft({"f": Change(old, result)})


def test_a_move_is_taken_or_left_as_one():
    draft = Draft({"a": Change(b"1\n2\n3\n", None), "b": Change(None, b"1\n2\n4\n"), "c": Change(None, b"other\n")})
    selection = HunkSelection(draft)
    assert [(shown.path, shown.moved_from) for shown in selection.comparisons()] == [("b", "a"), ("c", None)]
    selection.decide(True, "b")
    assert list(selection.chosen) == ["a", "b"]
