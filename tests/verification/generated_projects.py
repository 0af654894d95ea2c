"""Makes a small project and a patch from a seed, and compares the verdict on them with what plain pytest shows.

The projects mix what makes one run of a suite differ from another: shared state, order, skips, subtests, fixtures,
options and layouts. The expected verdict is worked out from pytest's own output, with none of Proofmend's code.
"""

import os
import random
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_LIBRARY = """\
STATE = {"offset": 0}
IS_FAST = False


def add(a, b):
    return a - b + STATE["offset"]


def scale(n):
    return 3 * n


def label(n):
    return f"#{n}"
"""

# Each layout gives the library's file, the name that imports it, the tests' folder, pytest's settings and more files.
_LAYOUTS = {
    "flat": ("lib.py", "lib", "", "", ()),
    "conftest at the root": ("lib.py", "lib", "tests/", "", ("conftest.py",)),
    "src": ("src/lib.py", "lib", "tests/", "pythonpath = src\ntestpaths = tests\n", ()),
    "packages": ("app/lib.py", "app.lib", "tests/", "", ("app/__init__.py", "tests/__init__.py")),
    "only python -m": ("lib.py", "lib", "tests/", "", ()),
}

_TARGETS = (
    "def NAME():\n    assert lib.add(20, 30) == 50",
    "@pytest.mark.parametrize('n', [0, 7, 70])\ndef NAME(n):\n    assert lib.add(20, n) == 20 + n",
    "def NAME(subtests):\n    for n in (0, 7):\n        with subtests.test(n=n):\n"
    "            assert lib.add(20, n) == 20 + n",
    "def NAME(shared):\n    shared.append(lib.add(20, 30))\n    assert shared[-1] == 50",
)
_OTHER_TESTS = (
    "def NAME():\n    assert lib.scale(5) == 15",
    "def NAME():\n    assert lib.label(5) == '#5'",
    "def NAME():\n    assert lib.label(5) == 'No. 5'",
    "def NAME():\n    assert lib.add(20, 0) == 20",
    "def NAME():\n    lib.STATE['user'] = 'ada'",
    "def NAME():\n    assert lib.STATE.get('user') == 'ada' and lib.scale(9) == 27",
    "def NAME():\n    assert 'user' not in lib.STATE",
    "def NAME():\n    assert 'last' not in lib.STATE",
    "def NAME():\n    lib.STATE.clear()\n    lib.STATE['offset'] = 0",
    "def NAME():\n    if 'user' not in lib.STATE:\n        pytest.skip('nobody')\n    assert lib.scale(9) == 27",
    "def NAME(monkeypatch):\n    monkeypatch.setitem(lib.STATE, 'offset', 4)\n    assert lib.add(9, 0) == 13",
    "def NAME(shared):\n    shared.append(lib.scale(9))\n    assert len(shared) == 1",
    "def NAME(checked):\n    lib.label(9)",
    "@pytest.mark.skipif(lib.IS_FAST, reason='fast')\ndef NAME():\n    assert lib.scale(0) == 0",
    "@pytest.mark.skip\ndef NAME():\n    assert lib.scale(9) == 27",
    "@pytest.mark.xfail\ndef NAME():\n    assert lib.label(5) == ''",
    "@pytest.mark.xfail(strict=True)\ndef NAME():\n    assert lib.scale(9) != 27",
    "@pytest.mark.slow\ndef NAME():\n    assert lib.scale(9) == 27",
    "@pytest.mark.parametrize('n', [0, 9])\ndef NAME(n):\n    assert lib.scale(n) == 3 * n",
    "@pytest.mark.parametrize('key', [uuid.uuid4().hex])\ndef NAME(key):\n    assert lib.label(key)[1:] == key",
    "def NAME():\n    assert argparse.ArgumentParser().parse_args() and lib.scale(9) == 27",
    "def NAME(tmp_path, monkeypatch):\n    monkeypatch.chdir(tmp_path)\n    assert lib.scale(9) == 27",
    "class Test_NAME(unittest.TestCase):\n    def test_it(self):\n        for n, wanted in ((1, 0), (9, 27)):\n"
    "            with self.subTest(n=n):\n                self.assertEqual(lib.scale(n), wanted)",
    "def NAME(subtests):\n    for n in (5, 9):\n        with subtests.test(n=n):\n"
    "            assert lib.scale(n) == 3 * n",
)
_HEADER = """\
import argparse, importlib, unittest, uuid
import pytest
IMPORT

@pytest.fixture(scope="module")
def shared():
    return []

@pytest.fixture
def checked():
    yield
    assert "last" not in lib.STATE
"""
_REVERSE = "def pytest_collection_modifyitems(items):\n    items.reverse()\n"

_FIXES = {"a + b": 12, "a + b % 60": 1, "a * b": 1}
_SIDE_EFFECTS = (
    ("3 * n", "n + n + n"),
    ("3 * n", "3 * min(n, 8)"),
    ("3 * n", "4 * n"),
    ('f"#{n}"', '"#" + str(n)'),
    ("IS_FAST = False", "IS_FAST = True"),
    ("def add(a, b):\n", 'def add(a, b):\n    STATE["last"] = a\n'),
    ("def scale(n):\n", 'def scale(n):\n    STATE["last"] = n\n'),
    ("def scale(n):\n", 'def scale(n):\n    STATE["offset"] = n\n'),
    ("def label(n):\n", 'def label(n):\n    STATE.pop("user", None)\n'),
    ("def label(n):\n", "def label(n):\n    import script\n"),
    ("STATE = ", "import script\n\nSTATE = "),
)
_LINE = re.compile(r"(?m)^(\S+::\S+) (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)")
_FAILED_SUBTEST = re.compile(r"(?m)^SUBFAILED(\S+) (\S+)")
_OUTCOMES = {"PASSED": "passed", "XPASS": "passed", "FAILED": "failed", "ERROR": "failed"}


@dataclass(frozen=True)
class Comparison:
    """The verdict that plain pytest's results call for, and each way in which Proofmend's result differs from them."""

    expected: str
    disagreements: list[str]


async def compare_with_pytest(project, seed):
    """Write the seed's project into the empty `project`, and verify its patch. The project is left patched."""
    chance = random.Random(seed)
    library, target = _write_project(project, chance)
    edits = [("a - b", *chance.choices(list(_FIXES), list(_FIXES.values())))]
    edits += dict(chance.sample(_SIDE_EFFECTS, chance.choice([0, 1, 1, 2]))).items()
    named = [target] if chance.random() < 0.75 else []
    result = await project.verify(project.patch(*((library, old, new) for old, new in edits)), *named)

    command = [Path(sys.executable).with_name("pytest")]
    if not (before := _run_pytest(project, command)):
        before = _run_pytest(project, command := [sys.executable, "-m", "pytest"])
    assert before, "The generated project has no test that runs."
    for old, new in edits:
        project.edit(library, old, new)
    return _compare(result, before, _run_pytest(project, command), named)


def _write_project(project, chance):
    """Return the library's path and the id of the test that shows its bug."""
    library, module, folder, settings, empty_files = chance.choice(list(_LAYOUTS.values()))
    settings += chance.choice(["", "", "addopts = -m 'not slow'\n"])
    files = dict.fromkeys(empty_files, "") | {library: _LIBRARY, "script.py": "NAME = 'script'\n"}
    files["pytest.ini"] = f"[pytest]\nmarkers = slow\n{settings}"
    if chance.random() < 0.2:
        files[f"{folder}conftest.py"] = _REVERSE
    paths = [f"{folder}test_{letter}.py" for letter in "abcd"[: chance.randint(2, 4)]]
    with_target = chance.choice(paths)
    for path in paths:
        tests = [chance.choice(_OTHER_TESTS).replace("NAME", f"test_{n}") for n in range(chance.randint(2, 4))]
        if path == with_target:
            tests.insert(chance.randint(0, len(tests)), chance.choice(_TARGETS).replace("NAME", "test_add"))
        # No reading of the source finds the second kind of import.
        imports = [f"import {module} as lib", f"lib = importlib.import_module({module[::-1]!r}[::-1])"]
        files[path] = "\n".join([_HEADER.replace("IMPORT", chance.choice(imports)), "\n\n".join(tests), ""])
    project.write("".join(f"--- {path}\n{content}" for path, content in files.items()))
    return library, f"{with_target}::test_add"


def _run_pytest(project, command):
    """Return the outcome of each test, and of each failed subtest as `(test, subtest)`."""
    variables = os.environ | {"PYTEST_ADDOPTS": "-v --tb=no -p no:cacheprovider", "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.run(command, cwd=project.root, env=variables, capture_output=True, text=True).stdout
    # An error in a test's teardown comes after its pass, and takes its place here.
    outcomes = {_without_random_ids(test): _OUTCOMES.get(word, word.lower()) for test, word in _LINE.findall(output)}
    for subtest, test in _FAILED_SUBTEST.findall(output):
        outcomes[test] = outcomes[test, subtest] = "failed"
    return outcomes


def _without_random_ids(test):
    return re.sub(r"\[[0-9a-f]{32}\]", "", test)


def _compare(result, before, after, named):
    tests = [test for test in before if isinstance(test, str)]
    targets = [test for test in tests if before[test] == "failed" and (not named or test.startswith(named[0]))]
    worse = [test for test in tests if before[test] == "passed" != after.get(test)]
    worse += [test for test, now in after.items() if now == "failed" != before.get(test)]
    expected = "failed" if worse or any(after.get(test) != "passed" for test in targets) else "verified"
    found = [] if result["verdict"] == expected else [f"it is {result['verdict']} and not {expected}: {result}"]
    if expected == "verified":
        outcomes = [after[test] for test in tests]
        shown = {
            "fixed": sorted(targets),
            "failed_before": sorted(test for test in tests if after[test] == "failed"),
            "passed": outcomes.count("passed"),
            "skipped": outcomes.count("skipped"),
            "collected": len(outcomes),
        }
        for name, wanted in shown.items():
            told = result["tests"][name]
            if wanted != (told if isinstance(told, int) else sorted(map(_without_random_ids, told))):
                found.append(f"`{name}` is {told} and not {wanted}")
    return Comparison(expected, found)
