"""Parsing a file definition by definition must find what parsing all of it finds."""

import ast

import pytest

from proofmend.analysis.discovery import find_tests
from proofmend.analysis.outline import Outline
from proofmend.analysis.source import Source

TEXT = """\
import pytest

@pytest.mark.parametrize(
    "x", [1]
)
@pytest.mark.slow
def test_first(x):
    def test_inner(): ...

@pytest.mark.slow
class TestMany(Base):  # a comment

    @pytest.fixture
    def test_data(self): ...
    async def test_a(self):
        pass
# a comment
    class TestInner:
        def test_b(self): ...

    @pytest.mark.slow
    def test_c(self): ...

class TestDocumented:
    "Words."
    def test_d(self): ...
class TestLast:
    def test_e(self): ...
if True:
    x = 1
    def test_in_no_class(): ...
"""
ADDITIONS = {
    "nothing": "",
    "code in a string": 'def test_s():\n    run("""\ndef test_no():\n    pass\n""")\n',
    "code in a decorator": '@given("""\ndef test_no():\n    pass\n""")\ndef test_s(): ...\n',
    "code in a docstring": 'class TestS:\n    """\n    def test_no(self):\n    """\n    def test_s(self): ...\n',
    "a continued string": "x = '\\\ndef test_no(): ...'\n",
    "an odd decorator": "class TestS:\n    x = 1\n    @(a)\n    def test_s(self): ...\n",
    "an open bracket": "def test_s():\n    f(\n",
    "an open string": 'def test_s():\n    """\n',
}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("addition", ADDITIONS)
def test_it_agrees_with_the_whole_tree(addition, end):
    text = (ADDITIONS[addition] + TEXT).replace("\n", end)
    outline, source = Outline(text), Source(text)
    assert (outline.tests, outline.parses) == (find_tests(source), source.syntax_error is None)
    assert outline.definitions == {found.name: found.node.lineno for found in source.definitions}


def test_typing_in_a_method_parses_only_that_method(monkeypatch):
    before, parsed, parse = Outline(TEXT), [], ast.parse
    line = before.definitions["TestLast.test_e"]
    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", lambda text: parsed.append(text) or parse(text))
        after = Outline(TEXT.replace("pass\n", "pass\n        pass\n"), before)
        assert after.definitions["TestLast.test_e"] == line + 1
    assert ["test_a" in text and "test_c" not in text for text in parsed] == [True]
