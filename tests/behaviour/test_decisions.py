"""The parts that run nothing: what counts as changed, as a difference, and as the same value."""

import datetime
import decimal
import textwrap
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from proofmend.behaviour.changed_code import ChangedCode
from proofmend.behaviour.confirmation import confirm
from proofmend.behaviour.groups import Expectations, Group
from proofmend.behaviour.shrinking import list_smaller
from proofmend.behaviour.trials import compare_trials, index_trials
from proofmend.core.behaviour import DifferenceKind
from proofmend.probe.behaviour.edits import apply_edits
from proofmend.probe.behaviour.literals import evaluate, to_source
from proofmend.probe.behaviour.records import Detail, Edit, Hints, Observation, Trial
from proofmend.probe.behaviour.values import Describer
from proofmend.probe.behaviour.variations import Slot, list_variations
from proofmend.probe.project_files import ProjectFiles
from proofmend.workspace.draft import Change, Draft

MODULE = textwrap.dedent('''
    LIMIT = 5
    TWICE = 2 * LIMIT

    class Box:
        size = 1

        def fits(self, number):
            """Say whether it fits."""
            return number < TWICE

        def __eq__(self, other):
            return True

    def other():
        return 1
''')
CHANGED = frozenset({0})
VARIED = (Edit("1", (), "5", "6"),)
RETYPED = (Edit("1", (), "5", "None", is_retyped=True),)


@pytest.mark.parametrize(
    ("old", "new", "watched"),
    [
        ("Say whether", "Tell whether", set()),
        ("return 1", "return (1)  # one", set()),
        ("return 1", "return 2", {"other"}),
        ("LIMIT = 5", "LIMIT = 6", {"Box.fits"}),
        ("size = 1", "size = 2", {"Box.fits", "Box.__eq__"}),
        ("    def __eq__(self, other):\n        return True\n", "", {"Box.fits"}),
    ],
)
def test_the_functions_that_an_edit_can_affect_are_watched(old, new, watched):
    change = Draft({"box.py": Change(MODULE.encode(), MODULE.replace(old, new).encode())})
    assert {function.name for function in ChangedCode(change, [], {}.get).new_functions} == watched


def trial(edits, ending="returned", digest=1, kind="int", place="a.py:f:1"):
    observation = Observation("7.1", ending, kind, digest, 0, (0,), place, True)
    return Trial("test_a.py::test_a", "body:copied:0", edits, [observation], 0, "7.1", Detail([], [], [], []))


def kinds_between(old, new):
    findings = compare_trials(index_trials([trial(()), *old]), index_trials([trial(()), *new]), CHANGED).findings
    return [finding.kind for finding in findings]


def test_an_input_that_the_old_code_tripped_over_is_silly_but_one_that_it_refused_is_not():
    assert kinds_between([trial(VARIED, "crashed", kind="KeyError")], [trial(VARIED)]) == []
    assert kinds_between([trial(VARIED, "rejected", kind="Invalid")], [trial(VARIED)]) == [DifferenceKind.NOW_RETURNS]


def test_an_input_of_another_type_counts_only_when_a_refusal_has_become_a_crash():
    crash = trial(RETYPED, "crashed", kind="TypeError")
    assert kinds_between([trial(RETYPED)], [crash]) == []
    assert kinds_between([trial(RETYPED, "rejected", kind="Invalid")], [crash]) == [DifferenceKind.OTHER_EXCEPTION]


def test_a_result_that_differs_between_two_runs_of_one_side_is_ignored():
    assert kinds_between([trial((), digest=3), trial(VARIED)], [trial(VARIED, digest=2)]) == []


@pytest.mark.parametrize(("again", "is_kept"), [((2, 2), True), ((3, 3), False), ((2, 3), False), ((2,), False)])
def test_a_difference_is_kept_only_if_it_comes_out_the_same_again(again, is_kept):
    old = index_trials([trial(VARIED)] * 2)
    findings = compare_trials(old, index_trials([trial(VARIED, digest=2)]), CHANGED).findings
    group = Group("a.py", "f", DifferenceKind.OTHER_VALUE, False, findings)
    new = index_trials(trial(VARIED, digest=digest) for digest in again)
    assert bool(confirm(group, old, new, CHANGED, Expectations([], bool))) == is_kept


def test_a_long_input_is_cut_down_around_what_was_varied():
    edit = Edit("1", (), "'select name from users where id = 1'", "'select name from $users where id = 1'")
    assert [edits[0].value for edits in list_smaller((edit,))][:2] == ["'$users'", "'select name from $users'"]


def test_variations_are_the_same_every_time_and_leave_the_tests_values_alone():
    value = {"prices": [decimal.Decimal("1.5")], "day": datetime.date(2020, 5, 1), "name": "a b"}
    before, hints = repr(value), Hints(["%j"], [49])
    variations = list(list_variations([Slot("order", value)], hints, "seed"))
    results = [apply_edits(value, edits) for edits in variations if len(edits) == 1]

    assert variations == list(list_variations([Slot("order", value)], hints, "seed"))
    assert repr(value) == before
    for wanted in ({"prices": []}, {"prices": [49]}, {"day": datetime.date(2024, 2, 29)}, {"name": "%j"}):
        assert value | wanted in results


@pytest.mark.parametrize("value", [10**400, -(2**63), (1,), {"a": {1, 2}}, slice(2, -2), datetime.timedelta(1), b"\0"])
def test_plain_values_are_written_as_short_source(value):
    source = to_source(value)
    assert (evaluate(source), len(source) < 30) == (value, True)


class Account:
    def __init__(self, balance, cache):
        self._balance, self._cache, self.owner = balance, cache, self

    @property
    def balance(self):
        raise AssertionError("A digest must not run this.")


def test_values_look_alike_unless_a_caller_could_tell_them_apart(tmp_path):
    digest = Describer(ProjectFiles(str(tmp_path)), [], may_run_code=False).digest
    alike = [
        (Account(1, "x"), Account(1, "y")),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (0.1 + 0.2, 0.3),
        (repr(first := object()), repr(object())),
        (iter([first]), map(str, [])),
    ]
    unlike = [(Account(1, "x"), Account(2, "x")), (1, 1.0), ([1], (1,)), ([[1], [2]], [[1], [3]])]
    assert [digest(one) == digest(other) for one, other in alike + unlike] == [True] * 5 + [False] * 4


@pytest.mark.parametrize("kind", [int, float, Decimal, Fraction, timedelta])
def test_any_kind_of_number_is_known_to_have_been_made_negative(kind):
    plus, minus, lower = (to_source(kind(number)) for number in (5, -5, -6))
    pairs = (plus, minus), (minus, plus), (minus, lower)
    assert [Edit("slot", (), was, value).is_made_negative for was, value in pairs] == [True, False, False]
