"""When it is the test that is out of date."""

import json

import pytest

from tests.support.fake_provider import edit, propose
from tests.support.project import changed_lines

CODE = "--- lib.py\ndef greet(name):\n    return f'Hi, {name}'\n"
KINDS = {
    "a literal": (
        'def test_it():\n    assert lib.greet("A") == "Hello, A"\n    assert ["Hello, B"] == [lib.greet("B")]\n',
        [],
        ['+    assert lib.greet("A") == "Hi, A"', '+    assert ["Hi, B"] == [lib.greet("B")]'],
    ),
    "part of a long literal, in an except block and in unittest's way": (
        "import unittest\ndef test_it():\n    try:\n        lib.greet()\n    except TypeError:\n"
        '        assert {"a": [lib.greet("A"), 1]} == {\n            "a": [\n                "Hello, A",  # why\n'
        "                0x1,\n            ]\n        }\nclass Old(unittest.TestCase):\n    def test_it(self):\n"
        "        self.assertEqual(lib.greet('B'), 'Hello, B')\n"
        "        self.assertListEqual([lib.greet('C')], ['Hello, C'])\n",
        [],
        [
            '+                "Hi, A",  # why',
            "+        self.assertEqual(lib.greet('B'), 'Hi, B')",
            "+        self.assertListEqual([lib.greet('C')], ['Hi, C'])",
        ],
    ),
    "only the assertion that failed, and only its items that differ": (
        "def test_it():\n    try:\n        assert lib.greet(1) == 'Hello'\n    except AssertionError:\n"
        '        assert [lib.greet(2), 3600, 1] == ["Hello", 60 * 60, 1.0]\n',
        [],
        ['+        assert [lib.greet(2), 3600, 1] == ["Hi, 2", 60 * 60, 1.0]'],
    ),
    "more literals than there are rounds": (
        "".join(f'def test_{n}():\n    assert lib.greet({n}) == "Hello"\n' for n in range(12)),
        [],
        [f'+    assert lib.greet({n}) == "Hi, {n}"' for n in range(12)],
    ),
    "a golden file": (
        'def test_it():\n    assert lib.greet("A") == open("out.txt").read().strip()\n--- out.txt\nHello, A\n',
        [],
        ["+Hi, A"],
    ),
    "syrupy": (
        'def test_it(snapshot):\n    assert lib.greet("A") == snapshot\n'
        "--- __snapshots__/test_it.ambr\n# serializer version: 1\n# name: test_it\n  'Hello, A'\n# ---\n",
        ["-p", "syrupy"],
        ["+  'Hi, A'"],
    ),
    "inline-snapshot": (
        'from inline_snapshot import snapshot\ndef test_it():\n    assert lib.greet("A") == snapshot("Hello, A")\n',
        ["-p", "inline_snapshot.pytest_plugin"],
        ['+    assert lib.greet("A") == snapshot("Hi, A")'],
    ),
}


@pytest.mark.parametrize(("test", "plugins", "added"), KINDS.values(), ids=KINDS)
async def test_it_is_updated_with_no_model_and_needs_review(project, test, plugins, added):
    project.write(f"{CODE}--- test_it.py\nimport lib\n{test}")
    result = await project.fix(update_test=True, pytest_args=tuple(plugins))
    assert result["verdict"] == "needs-review", result["reasons"]
    assert [line.replace("'Hi, A')", '"Hi, A")') for line in changed_lines(result["diff"]) if line[0] == "+"] == added


def test_when_there_is_more_to_it_the_model_is_asked_to_leave_the_code_alone(project, model):
    project.write(f"{CODE}--- test_it.py\nimport lib\ndef test_it():\n    assert lib.greet('A').startswith('Hello')\n")
    model.will([edit("test_it.py", "Hello", "Hi"), propose()])
    assert json.loads(project.main("fix", "--update-test", "--json").stdout)["verdict"] == "needs-review"
    assert "leave the code alone" in model.told()[0]


async def test_a_helpers_assertion_changes_no_literal_and_a_character_that_the_file_cannot_hold_is_escaped(project):
    project.write("""
        --- test_it.py
        # coding: latin-1
        def small(x):
            assert x < 5
        def test_helper():
            assert small(7) == None
        def test_money():
            assert chr(0x20AC) == "EUR"
    """)
    result = await project.fix(update_test=True)
    assert changed_lines(result["diff"])[1:] == [r'+    assert chr(0x20AC) == "\u20ac"']
