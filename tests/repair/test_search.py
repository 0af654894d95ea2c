"""What the search without a model fixes, and what it leaves alone.

Most cases run in memory. Those that depend on what the probe reports, on patching a running process, or on the real
verifier run as a whole fix, with pytest in the sandbox.
"""

from unittest import mock

import pytest

from proofmend.core.events import Step
from proofmend.repair import scheduler
from proofmend.repair.nearby_tests import NearbyTests
from proofmend.repair.verdicts import VerdictCache
from proofmend.runners.run import TestRun
from proofmend.workspace.diff import unified_diff
from tests.repair.in_memory import InMemoryRunner, files_with
from tests.support.project import changed_lines


def write(project, code, *checks):
    for path, text in files_with(code, *checks).items():
        (project / path).write_text(text)
    return project


def added(diff):
    return [line[1:] for line in changed_lines(diff) if line.startswith("+")]


async def fixed_lines(code, *checks, committed=None):
    repair = await InMemoryRunner(code, *checks, committed=committed).search()
    assert repair.verdict, repair.why_not
    assert repair.verdict.status == "verified"
    return added(unified_diff(repair.draft))


MISTAKES = {
    "boundary, with odd formatting": (
        "def adult(age):\n    return (age  # years\n            >18)",
        ["adult(18)", "not adult(17)"],
        "            >=18)",
    ),
    "reversed comparison": (
        "def over(a, limit):\n    return a < limit",
        ["over(3, 2)", "not over(1, 2)", "not over(2, 2)"],
        "    return a > limit",
    ),
    "arithmetic": ("def area(w, h):\n    return w + h", ["area(3, 4) == 12"], "    return w * h"),
    "floor division": (
        "def mean(xs):\n    return sum(xs) // len(xs)",
        ["mean([1, 2]) == 1.5"],
        "    return sum(xs) / len(xs)",
    ),
    "= for +=": (
        "def total(xs):\n    t = 0\n    for x in xs:\n        t = x\n    return t",
        ["total([1, 2, 4]) == 7"],
        "        t += x",
    ),
    "boolean operator": (
        "def may_edit(admin, owner):\n    return admin and owner",
        ["may_edit(True, False)", "may_edit(False, True)", "not may_edit(False, False)"],
        "    return admin or owner",
    ),
    "index": ("def last(xs):\n    return xs[len(xs)]", ["last([5, 7, 9]) == 9"], "    return xs[len(xs) - 1]"),
    "range": (
        "def upto(n):\n    return list(range(1, n))",
        ["upto(3) == [1, 2, 3]"],
        "    return list(range(1, n + 1))",
    ),
    "slice": ("def head(xs, n):\n    return xs[: n - 1]", ["head('abc', 2) == 'ab'"], "    return xs[: n]"),
    "misspelt variable": ("def f(x):\n    total = x + 1\n    return totl", ["f(1) == 2"], "    return total"),
    "misspelt method": ("def f(s):\n    return s.strpi()", ["f(' a ') == 'a'"], "    return s.strip()"),
    "misspelt keyword": (
        "def g(x, reverse=False):\n    return sorted(x, reverse=reverse)\ndef f(x):\n    return g(x, revrse=True)",
        ["f([1, 2]) == [2, 1]"],
        "    return g(x, reverse=True)",
    ),
    "misspelt where it is assigned": (
        "class A:\n    def __init__(self):\n        self.cuont = 3\n    def up(self):\n        return self.count + 1\n"
        "    def down(self):\n        return self.count - 1",
        ["A().up() == 4"],
        "        self.count = 3",
    ),
    "misspelt module": ("import jsno\ndef f():\n    return json.dumps(1)", ["f() == '1'"], "import json"),
    "wrong variable": ("def area(width, height):\n    return width * width", ["area(2, 5) == 10"], None),
    "wrong attribute": (
        "class Span:\n    def __init__(self, start, end):\n        self.start = start\n        self.end = end\n"
        "    def has(self, x):\n        return self.start <= x < self.start",
        ["Span(1, 5).has(3)", "Span(1, 5).has(1)", "not Span(1, 5).has(5)", "not Span(1, 5).has(0)"],
        "        return self.start <= x < self.end",
    ),
    "min for max": ("def best(xs):\n    return min(xs)", ["best([1, 3, 2]) == 3"], "    return max(xs)"),
    "swapped arguments": (
        "def cut(price, rate):\n    return price - rate\ndef f(price, rate):\n    return cut(rate, price)",
        ["f(10, 3) == 7"],
        "    return cut(price, rate)",
    ),
    "missing return": ("def f(s):\n    s.upper()", ["f('a') == 'A'"], "    return s.upper()"),
    "missing last line": (
        "def f(xs):\n    out = []\n    for x in xs:\n        out.append(-x)",
        ["f([1, 2]) == [-1, -2]"],
        "    return out",
    ),
    "missing await": (
        "async def get():\n    return {'a': 1}\nasync def f():\n    return get()['a']",
        ["asyncio.run(f()) == 1"],
        "    return (await get())['a']",
    ),
    "missing import": (
        "import os\nimport sys\n\n\ndef f():\n    return re.escape('.')",
        ["f() == '\\\\.'"],
        "import re",
    ),
    "missing import at module level": (
        "import os\n\n\n@dataclass\nclass A:\n    x: int",
        ["A(1).x == 1"],
        "from dataclasses import dataclass",
    ),
    "truthiness": (
        "def f(n=None):\n    if not n:\n        return 'all'\n    return n",
        ["f(0) == 0", "f() == 'all'"],
        "    if n is None:",
    ),
    "or for is None": (
        "def f(n=None):\n    return n or 10",
        ["f(0) == 0", "f() == 10"],
        "    return 10 if n is None else n",
    ),
    "a default": (
        "def f(xs, reverse=True):\n    return sorted(xs, reverse=reverse)",
        ["f([2, 1]) == [1, 2]"],
        "def f(xs, reverse=False):",
    ),
    "break for continue": (
        "def f(xs):\n    for x in xs:\n        if x is None:\n            break\n        yield x",
        ["list(f([1, None, 2])) == [1, 2]", "list(f([None])) == []"],
        "            continue",
    ),
    "a count at module level": (
        "FIRST = 1\ndef f(xs):\n    return dict(enumerate(xs, FIRST))",
        ["f('a') == {0: 'a'}", "FIRST == 0"],
        "FIRST = 0",
    ),
    "words put in order": (
        "def f(kind):\n    return 1 if kind > 'male' else 2",
        ["f('male') == 1", "f('female') == 2"],
        "    return 1 if kind == 'male' else 2",
    ),
    "the last for the first": ("def f(xs):\n    return xs[-1]", ["f('abc') == 'a'"], "    return xs[0]"),
    "~ for not": (
        "def f(x):\n    return 1 if ~x else 2",
        ["f(True) == 2", "f(False) == 1"],
        "    return 1 if not x else 2",
    ),
    "an operator that does nothing": (
        "def f(xs, n):\n    return xs[n * 1]",
        ["f('abc', 1) == 'a'"],
        "    return xs[n - 1]",
    ),
    "missing staticmethod": ("class A:\n    def f(x):\n        return x", ["A().f(2) == 2"], "    @staticmethod"),
    "in a decorated method's closure": (
        "import functools\nclass B:\n    def f(self, x):\n        return x\n"
        "class A(B):\n    __k = 3\n    @functools.cache\n"
        "    def f(self, x):\n        return [y - self.__k for y in [super().f(x)]]",
        ["A().f(5) == [8]"],
        "        return [y + self.__k for y in [super().f(x)]]",
    ),
}


@pytest.mark.parametrize(("code", "checks", "fixed"), MISTAKES.values(), ids=MISTAKES)
async def test_a_mistake_is_fixed(code, checks, fixed):
    expected = [[fixed]] if fixed else [["    return height * width"], ["    return width * height"]]
    assert await fixed_lines(code, *checks) in expected


@pytest.mark.parametrize("name", ["misspelt method", "misspelt module", "a default", "in a decorated method's closure"])
async def test_a_whole_fix_finds_and_verifies_it(project, name):
    code, checks, fixed = MISTAKES[name]
    result = await write(project, code, *checks).fix()
    assert (result["verdict"], added(result["diff"])) == ("verified", [fixed]), result["reasons"]


LEFT_ALONE = {
    "a magic number": ("def fee(x):\n    return x + 5", ["fee(10) == 16"]),
    "a limit": ("def short(s):\n    return s[:10]", ["short('x' * 20) == 'x' * 11"]),
    "the expected value": ("def name():\n    return 'a'", ["name() == 'b'"]),
    "a branch that could only be disabled": (
        "def f(xs):\n    if len(xs) > 0:\n        return 'some'\n    return 'none'",
        ["f([]) == 'some'", "f([1]) == 'some'"],
    ),
    "a truth test that is not about None": (
        "def f(text):\n    if not text:\n        return 'empty'\n    return text",
        ["f('') == ''", "f('a') == 'a'"],
    ),
    "a change that breaks another test": ("def f(a, b):\n    return a + b", ["f(3, 1) == 2", "f(1, 1) == 2"]),
    "an index that could be the first or the last": ("def f(xs):\n    return xs[1]", ["f([7]) == 7"]),
    "a mistake in the test": ("def f():\n    return 1", ["ff() == 1"]),
}


@pytest.mark.parametrize(("code", "checks"), LEFT_ALONE.values(), ids=LEFT_ALONE)
async def test_nothing_is_offered_for(code, checks):
    repair = await InMemoryRunner(code, *checks).search()
    assert (dict(repair.draft), repair.verdict, len(repair.why_not)) == ({}, None, 1)


async def test_a_whole_fix_that_finds_nothing_says_how_to_set_up_a_model(project):
    code, checks = LEFT_ALONE["a magic number"]
    result = await write(project, code, *checks).fix()
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "ANTHROPIC_API_KEY" in result["advice"]


async def test_it_abstains_between_equally_natural_changes_and_names_them(project):
    result = await write(project, "def f(a, b):\n    return a - b\n", "f(2, 2) == 4").fix()
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "return a + b" in result["reasons"][0]
    assert "return a * b" in result["reasons"][0]


async def test_it_names_a_change_that_the_tests_cannot_tell_from_a_disabled_branch(project):
    result = await write(project, "def f(a, b):\n    return 1 if a and b else 2\n", "f(1, 0) == 1").fix()
    assert (result["verdict"], result["diff"]) == ("failed", "")
    assert "cannot tell" in result["reasons"][0]


async def test_failing_tests_that_were_not_asked_about_settle_a_tie_but_need_not_be_fixed(project):
    write(project, "def f(a, b):\n    return a - b\n", "f(2, 2) == 4", "f(2, 3) == 6", "'unrelated' == ''")
    result = await project.fix("test_lib.py::test_0")
    assert (result["verdict"], added(result["diff"])) == ("verified", ["    return a * b"])


async def test_the_committed_line_settles_a_tie():
    code = "def f(a, b):\n    return a * b\n"
    assert await fixed_lines(code.replace("*", "-"), "f(2, 2) == 4", committed=code) == ["    return a * b"]


async def test_two_ways_of_writing_the_same_fix_are_no_tie():
    code = "def fits(i, n):\n    return i < n + 1\n"
    assert await fixed_lines(code, "fits(2, 3)", "not fits(3, 3)", "not fits(4, 3)") == ["    return i < n"]


async def test_two_mistakes_in_two_places_are_both_fixed():
    code = "def a(x):\n    return x > 3\ndef b(xs):\n    return xs[1]\n"
    assert await fixed_lines(code, "a(3)", "not a(2)", "b('xyz') == 'x'") == ["    return x >= 3", "    return xs[0]"]


async def test_a_plain_mistake_is_found_far_down_the_suspects(project):
    steps = "".join(f"def step{n}(x):\n    y = str(x)\n    z = int(y)\n    return z\n" for n in range(20))
    calls = "".join(f"    x = step{n}(x)\n" for n in range(20))
    code = f"def _lt(a, b):\n    return a <= b\n{steps}def run(x):\n    early = _lt(x, 5)\n{calls}    return early\n"
    result = await write(project, code, "not run(5)", "run(4)").fix()
    assert [suspect["function"] for suspect in result["suspects"]].index("_lt") > 12
    assert changed_lines(result["diff"])[1] == "+    return a < b"


async def test_a_rename_that_is_half_done_is_completed():
    code = "def tax(x):\n    return x / 5\ndef f(x):\n    return x + tax(x)\n"
    renamed = code.replace("def tax", "def value_added")
    assert await fixed_lines(renamed, "f(10) == 12", committed=code) == ["    return x + value_added(x)"]


async def test_a_mistake_that_makes_a_loop_endless(project):
    code = "def count(n):\n    i = 0\n    while i < n:\n        i -= 1\n    return i\n"
    result = await write(project, code, "count(3) == 3").fix(test_timeout=1)
    assert changed_lines(result["diff"])[1] == "+        i += 1"


async def test_the_right_change_is_offered_though_it_failed_once_by_chance():
    screen, unlucky = scheduler.screen_candidates, []

    async def fail_it_once(*arguments, **options):
        result = await screen(*arguments, **options)
        right = [each for each in result.passed if "loans < copies" in "".join(each.new_lines)]
        if right and not unlucky:
            unlucky.extend(right)
            result.passed = [each for each in result.passed if each not in right]
        return result

    code = "def is_available(loans, copies):\n    return loans <= copies\n"
    with mock.patch.object(scheduler, "screen_candidates", fail_it_once):
        lines = await fixed_lines(code, "not is_available(1, 1)", "is_available(0, 1)")
    assert (lines, len(unlucky)) == (["    return loans < copies"], 1)


async def test_a_test_that_one_change_breaks_rules_out_the_next_without_a_run_of_the_suite():
    runner = InMemoryRunner("def fee(total):\n    return 5 if total > 50 else 0", "fee(60) == 0", "fee(60.0) == 5")
    no_time_for_nearby_tests = mock.patch.object(NearbyTests, "_run_near", return_value=TestRun())
    verify = mock.patch.object(VerdictCache, "verify_draft", autospec=True, side_effect=VerdictCache.verify_draft)
    with no_time_for_nearby_tests, verify as verified:
        repair = await runner.search()
    assert (repair.verdict, verified.call_count) == (None, 1)
    assert repair.why_not[0].endswith("none that makes test_lib.py::test_0 pass can be verified")


async def test_a_search_that_goes_on_after_a_verdict_names_its_step_again(project):
    write(project, "def adult(age):\n    return age > 18", "adult(18)", "not adult(17)")
    project.write("--- test_other.py\nimport lib\ndef test_other():\n    assert lib.adult(5) == 7\n")
    await project.fix("test_lib.py")
    steps = [event.text for event in project.events if isinstance(event, Step)]
    trying = "Trying 5 small changes"
    assert steps[steps.index(trying) :] == [trying, "Testing the draft", "Running the other tests", trying]


async def test_a_right_change_that_a_failing_check_holds_back_is_not_said_to_fail_a_test(project):
    write(project, "def adult(age):\n    return age > 18", "adult(18)", "not adult(17)", "adult(19)")
    result = await project.fix(checks=["false"])
    assert "can be verified; with one, the check `false`" in result["reasons"][0]
