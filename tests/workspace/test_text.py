import pytest

from proofmend.workspace.replace import find, replace
from proofmend.workspace.text import NotTextError, Text, split_lines


def edited(data, old, new):
    text = Text.decode(data, "file.py")
    (span,) = find(text.content, old)
    return text.encode(replace(text.content, span, new), "file.py")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\nb\r\nc\rd\n", "a\nb\nc\nd", "a\nb\nc\nD", b"a\nb\r\nc\rD\n"),
        (b"a\nb\r\n", "b", "b1\nb2", b"a\nb1\r\nb2\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\n", "a\r\nb", "a\r\nx\r\nb", b"a\nx\nb\n"),
        (b"\xef\xbb\xbfa\n\tb", "a", "x", b"\xef\xbb\xbfx\n\tb"),
        (b"# coding: cp1252\n\x80 = 1\n", "€ = 1", "€ = 2", b"# coding: cp1252\n\x80 = 2\n"),
        ("a\nb\n".encode("utf-16"), "b", "é", "a\né\n".encode("utf-16")),
        ("😀 a\u2028b\x0c c\n".encode(), "c", "d", "😀 a\u2028b\x0c d\n".encode()),
    ],
)
def test_bytes_outside_an_edit_stay_as_they_were(before, old, new, after):
    assert edited(before, old, new) == after


def test_only_lf_and_cr_end_lines():
    assert split_lines("a\x0cb\u2028c\x85\r\nd\re") == ["a\x0cb\u2028c\x85\r\n", "d\r", "e"]


def test_overlapping_matches_are_all_counted():
    assert find("aaa", "aa") == [(0, 2), (1, 3)]


def test_a_character_that_the_encoding_lacks_is_an_error():
    with pytest.raises(NotTextError, match="cannot hold '😀'"):
        edited(b"# coding: latin-1\na\n", "\na\n", "\n😀\n")


@pytest.mark.parametrize(("data", "said"), [(b"\0\1", "binary"), (b"caf\xe9", "not valid utf-8")])
def test_what_is_not_text_is_refused_with_the_cause(data, said):
    with pytest.raises(NotTextError, match=said):
        Text.decode(data, "file")
