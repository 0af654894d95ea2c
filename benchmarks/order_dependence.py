"""Whether `explain` names a polluter that is planted in a real suite, and how many runs of the suite that takes.

The polluter is a new test at the end of a file that is chosen at random. The victim is chosen at random among the
project's own tests that then fail in the suite, but pass on their own.
"""

import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from cases import Case, made_cases
from table import Row, print_table, share

MOST_SUITE_RUNS = 10
POLLUTER = "test_planted"
POLLUTIONS = [
    ("cases", "click-8.5.1-Argument", "import click; click.Command.allow_extra_args = True"),
    ("cases", "humanize-4.17.0-intcomma", "import humanize.number; humanize.number.powers.pop(0)"),
    ("cases", "sqlparse-0.5.5-Statement", "import sqlparse.keywords; del sqlparse.keywords.KEYWORDS_COMMON['SELECT']"),
    ("cases", "tabulate-0.10.0-_Custom", "import tabulate; tabulate.MIN_PADDING = 0"),
    ("more", "arrow-1.2.2-Locale", "import arrow.locales; arrow.locales.EnglishLocale.past = '{0} back'"),
    ("more", "jinja2-3.1.3-Parser", "import jinja2.defaults; del jinja2.defaults.DEFAULT_FILTERS['upper']"),
    ("more", "marshmallow-4.3.1-Enum", "import decimal; decimal.getcontext().prec = 2"),
    ("more", "python-dotenv-1.2.3-DotEnv", "import os; os.environ['a'] = 'left over'"),
    ("held_out", "pyjwt-2.15.0-PyJWT._decode", "import jwt; jwt.unregister_algorithm('HS256')"),
    ("held_out", "prettytable-3.19.0-_make", "import unittest.mock; unittest.mock.patch('csv.writer').start()"),
]


def run_pytest(case: Case, *arguments: str) -> tuple[str, float]:
    command = [case.root / ".venv/bin/python", "-m", "pytest", "-q", "-rf", "--tb=no", *case.pytest_args, *arguments]
    started = time.monotonic()
    done = subprocess.run(command, cwd=case.root, capture_output=True, text=True, check=False)
    return done.stdout, time.monotonic() - started


def list_failures(output: str) -> list[str]:
    return re.findall(r"(?m)^FAILED (\S+?::[\w:]+(?:\[[\w.-]*\])?)(?: - |$)", output)


def plant(case: Case, pollution: str) -> tuple[str, str]:
    """Return the polluter and its victim."""
    chance = random.Random(case.id)
    case.git("checkout", ".")
    case.put_right()
    old_failures = list_failures(run_pytest(case)[0])
    files = sorted(set(re.findall(r"(?m)^(\S+test\w*\.py)(?:::|: \d+$)", run_pytest(case, "--collect-only")[0])))
    for file in chance.sample(files, len(files)):
        original = (case.root / file).read_text("utf-8")
        (case.root / file).write_text(f"{original}\n\ndef {POLLUTER}():\n    {pollution}\n", "utf-8")
        failures = [test for test in list_failures(run_pytest(case)[0]) if test not in old_failures]
        for victim in chance.sample(failures, len(failures))[:5]:
            if POLLUTER not in victim and not list_failures(run_pytest(case, victim)[0]):
                case.git("commit", "--all", "--amend", "--no-edit")  # so that no diff or commit gives it away
                return f"{file}::{POLLUTER}", victim
        (case.root / file).write_text(original, "utf-8")
    raise SystemExit(f"{case.id}: no test fails after `{pollution}`")


def measure(case: Case, pollution: str) -> tuple[bool, bool, float]:
    """Return whether the polluter is named, whether the leaked state is, and the time in runs of the suite."""
    note = case.root / ".git" / "planted"
    if not note.exists():
        note.write_text("\n".join(plant(case, pollution)), "utf-8")
    polluter, victim = note.read_text("utf-8").split("\n")
    before = run_pytest(case)[1]
    result = case.proofmend("explain", victim)
    suite_seconds = (before + run_pytest(case)[1]) / 2
    is_named, has_state = (
        text in result["brief"] for text in (f"only after {polluter},", "passes when it is put back")
    )
    outcome = f"polluter {is_named}, state {has_state}, {result['seconds']:.1f} s against {suite_seconds:.1f} s"
    print(f"{case.id}: {victim} after {polluter}: {outcome}", file=sys.stderr, flush=True)
    return is_named, has_state, result["seconds"] / suite_seconds


def rows(folder: Path) -> Iterator[Row]:
    results = [measure(made_cases(folder / "order", [name], of)[0], pollution) for of, name, pollution in POLLUTIONS]
    in_time = sum(is_named and runs <= MOST_SUITE_RUNS for is_named, _, runs in results)
    times = [runs for _, _, runs in results]
    yield share("the polluter is named", sum(is_named for is_named, _, _ in results), len(results))
    yield share(f"and `explain` ends within {MOST_SUITE_RUNS} runs of the suite", in_time, len(results), 90)
    yield share("the leaked state is shown", sum(has_state for _, has_state, _ in results), len(results))
    yield Row("runs of the suite: median, and most", f"{statistics.median(times):.1f}, and {max(times):.1f}")


if __name__ == "__main__":
    print_table("Order-dependent tests", rows(Path(sys.argv[1])))
