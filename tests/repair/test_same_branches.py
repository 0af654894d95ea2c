"""A change that leaves a choice with nothing to decide is never offered."""

import ast
import textwrap

import pytest

from proofmend.repair.same_branches import count_idle_choices
from tests.repair.in_memory import InMemoryRunner

# Each body is idle when its `{}` is True, and not when it is False.
BODIES = {
    "if and else": "if a:\n    g(True)\nelse:\n    g({})",
    "the last of a chain": "if a:\n    g(0)\nelif b:\n    g(True)\nelse:\n    g({})",
    "a conditional expression": "g(True if a else {})",
    "an early return": "if b:\n    return 0\nif a:\n    return {}\nreturn True",
    "a return from an inner block": "if b:\n    return 0\nwith b:\n    if a:\n        return g({})\nreturn g(True)",
    "a return from a loop": "for x in a:\n    if x:\n        return {}\nreturn True",
    "a handler": "if b:\n    return 0\ntry:\n    int(a)\nexcept ValueError:\n    return {}\nreturn True",
    "a handler after a return": "try:\n    int(a)\n    return b, True\nexcept ValueError:\n    return b, {}",
    "a default and its override": "x = True\nif a:\n    x = {}\ng(x)",
    "the cases of a match": "match a:\n    case 1:\n        g(True)\n    case _:\n        g({})",
    "two operands": "g(a(True) or a({}))",
    "the sides of a comparison": "g(a(True) == a({}))",
}


def count(body):
    return count_idle_choices(ast.parse(f"def f(a, b):\n{textwrap.indent(body, '    ')}"))


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_choice_is_idle_when_its_branches_are_the_same(body):
    assert (count(body.format(False)), count(body.format(True)) > 0) == (0, True)


def test_skipping_the_rest_of_a_loop_is_idle_at_its_end():
    loop = "for x in a:\n    g(x)\n    if x:\n        {}"
    assert (count(loop.format("break")), count(loop.format("continue"))) == (0, 1)


def test_two_guards_may_give_the_same_answer():
    assert count("if a:\n    return True\nif b:\n    return True\nreturn False") == 0


async def test_a_check_is_not_made_to_pass_everything():
    code = "def is_valid(s):\n    try:\n        int(s)\n    except ValueError:\n        return False\n    return True"
    repair = await InMemoryRunner(code, "is_valid('1,000')", "is_valid('7')").search()
    assert not repair.draft
    assert repair.why_not[0].endswith("is not offered, since it makes two branches the same")


async def test_branches_that_are_the_same_by_mistake_are_told_apart():
    code = "def is_valid(text):\n    if text.isdigit():\n        return True\n    return True"
    repair = await InMemoryRunner(code, "not is_valid('x')", "is_valid('7')").search()
    assert repair.draft["lib.py"].new.endswith(b"return False\n")
