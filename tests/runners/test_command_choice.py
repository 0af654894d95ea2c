"""Which runner a project gets, judged by its files and by what its interpreter has."""

from pathlib import Path

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.runners.command_choice import CommandChooser
from proofmend.runners.commands import parse_command
from proofmend.sandbox.interpreter import Interpreter
from tests.support.project import parse_files

CASE = "import unittest\nclass It(unittest.TestCase):\n    def test_it(self): pass\n"
FUNCTION = "def test_it():\n    assert True\n"
DJANGO = "from django.test import TestCase\nclass It(TestCase):\n    def test_it(self): pass\n"
MANAGE = "from django.core.management import execute_from_command_line\n"
SITE = f"--- manage.py\n{MANAGE}--- shop/__init__.py\n--- shop/tests.py\n{DJANGO}"
APP = f"--- tests/__init__.py\n--- tests/test_it.py\n{DJANGO}"
NAMED = "--- pytest.ini\n[pytest]\nDJANGO_SETTINGS_MODULE = conf\n--- conf.py\n"


def choose(text, installed="", variables=None, **settings):
    files = {path: content.encode() for path, content in parse_files(text).items()}
    has = tuple(installed.split())
    python = Interpreter(
        Path("python"), (3, 12), Path(), True, "9" if "pytest" in has else None, True, (), (), (), None, has
    )
    return CommandChooser(".", frozenset(files), files.get, Settings(**settings), variables or {}, ".").choose(python)


@pytest.mark.parametrize(
    ("files", "installed", "command"),
    [
        (f"--- test_it.py\n{CASE}", "", "-m unittest"),
        (f"--- tests/__init__.py\n--- tests/test_it.py\n{CASE}", "", "-m unittest"),
        (f"--- tests/test_it.py\n{CASE}", "", "-m unittest discover -s tests"),
        (f"--- src/a/__init__.py\n--- src/a/tests.py\n{CASE}", "", "-m unittest discover -s src"),
        (f"--- it_test.py\n{CASE}", "", "-m unittest discover -p '*_test*.py'"),
        (f"--- test_it.py\n{CASE}def test_suite(): pass\nclass TestMixin:\n    pass\n", "", "-m unittest"),
        (f"--- tests.py\n{CASE}", "pytest", "-m unittest"),
        (f"--- test_it.py\n{CASE}--- Makefile\ntest:\n\t$(PYTHON) -m unittest -v\n", "pytest", "-m unittest"),
        (
            f"--- t/__init__.py\n--- t/test_it.py\n{CASE}--- tox.ini\n"
            "commands = coverage run -m unittest discover -v {toxinidir}/t {posargs:-k x}\n",
            "",
            "-m unittest discover t",
        ),
        (f"--- test_it.py\n{CASE}--- Makefile\none:\n\tpython -m unittest discover -s gone\n", "", "-m unittest"),
        (SITE, "django", "manage.py test"),
        (SITE, "django pytest", "manage.py test"),
        (SITE, "django pytest pytest_django", "manage.py test"),
        (SITE + NAMED, "django pytest", "manage.py test --settings=conf"),
        (
            f"{SITE}--- ci.py\n--- .github/workflows/a.yml\n- run: ./manage.py test shop --settings=ci --parallel\n",
            "django",
            "manage.py test --settings=ci",
        ),
        (f"--- manage.py\n{MANAGE}--- apps/a/__init__.py\n--- apps/a/tests.py\n{DJANGO}", "", "manage.py test apps"),
        (f"{APP}--- runtests.py\nimport django\n--- example/manage.py\n{MANAGE}", "django", "runtests.py"),
        (f"{APP}--- tests/settings.py\nINSTALLED_APPS = []\n", "django", "-m django test --settings=tests.settings"),
    ],
)
def test_a_project_that_pytest_does_not_run_gets_its_own_command(files, installed, command):
    assert str(choose(files, installed)) == f"python {command}"


@pytest.mark.parametrize(
    ("files", "installed"),
    [
        ("--- shop.py\n", ""),
        (f"--- test_it.py\n{FUNCTION}", ""),
        (f"--- test_it.py\n{CASE}{FUNCTION}", ""),
        (f"--- test_it.py\n{CASE}--- test_more.py\nclass TestIt:\n    def test_it(self): pass\n", ""),
        (f"--- test_it.py\nimport pytest\n{CASE}", ""),
        (f"--- test_it.py\n{CASE}--- conftest.py\n", ""),
        (f"--- test_it.py\n{CASE}--- setup.cfg\n[tool:pytest]\n", ""),
        (f"--- test_it.py\n{CASE}", "pytest"),
        (SITE + NAMED, "django"),
        (SITE + NAMED, "django pytest pytest_django"),
        (f"{SITE}--- conftest.py\nimport django\ndjango.setup()\n", "django pytest"),
        (f"{SITE}--- conftest.py\nimport bootstrap\n", "django pytest"),
        (f"{SITE}--- pytest.ini\n--- shop/test_more.py\n{FUNCTION}", "django pytest"),
        (f"{SITE}--- pytest.ini\n[pytest]\naddopts = -p shop.plugin\n", "django pytest pytest_django"),
        (f"{SITE}--- tests/__init__.py\ndjango.setup()\n--- tests/test_more.py\n{FUNCTION}", "django pytest"),
        (f"--- test_a.py\n{CASE}--- test_b.py\n{FUNCTION}--- Makefile\ntest:\n\tpython -m unittest\n", "pytest"),
        ("--- test_it.py\nfrom unittest import mock\nclass TestIt(Base):\n    def test_it(self): pass\n", ""),
    ],
)
def test_a_project_that_uses_pytest_keeps_it_even_if_it_is_not_installed(files, installed):
    assert choose(files, installed) is None


def test_the_users_choice_outweighs_the_files():
    assert choose(SITE, "django", test_command="python -m pytest") is None
    assert choose(SITE, "django pytest", pytest_args=["--ds=conf"]) is None
    assert str(choose(SITE + NAMED, "django pytest", {"DJANGO_SETTINGS_MODULE": "x"})) == "python manage.py test"
    assert str(choose("--- conftest.py\n", "pytest", test_command="unittest a")) == "python -m unittest a"
    with pytest.raises(SetupError, match=r"runs mange\.py, which is not in the project"):
        choose(SITE, test_command="python mange.py test")


def test_tests_that_the_command_leaves_out_are_named():
    (note,) = choose(f"--- test_a.py\n{CASE}--- extra/test_b.py\n{CASE}").notes
    assert "`python -m unittest` does not find extra/test_b.py" in note
    (note,) = choose(f"{SITE}--- shop/test_more.py\n{FUNCTION}", "django pytest").notes
    assert "shop/test_more.py that are not in a TestCase did not run" in note


def test_a_script_among_apps_is_given_the_apps_of_the_tests_that_are_wanted():
    script = 'import django\nparser.add_argument(\n    "modules", nargs="*")\n'
    command = choose(f"--- tests/runtests.py\n{script}--- tests/a/__init__.py\n--- tests/a/tests.py\n{DJANGO}")
    assert command.arguments_for(["tests/a/tests.py", "tests/a/test_b.py", "tests/b"]) == [
        "tests/runtests.py",
        "a",
        "b",
    ]
    assert command.arguments_for([]) == command.arguments_for(["tests"]) == ["tests/runtests.py"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("$ ./manage.py test", "python ./manage.py test"),
        ("uv run python3.12 -Wa manage.py test --parallel 4 --pdb", "python -Wa manage.py test --parallel=1"),
        ("coverage run --source=. -m unittest -v", "python -m unittest -v"),
        ("cd site && A='b c' django-admin test --shuffle", "cd site && A='b c' python -m django test"),
        ("python manage.py test --shuffle 7", "python manage.py test --shuffle 7"),
    ],
)
def test_a_command_is_taken_as_people_type_it(typed, meant):
    assert str(parse_command(typed, ".")) == meant


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("make test", "does not run a Python module or script"),
        ("python -m", "does not run a Python module or script"),
        ("python a.py && python b.py", "needs a shell"),
        ("pytest -x", "has arguments for pytest"),
        ("MODE=test pytest", "which pytest would not get"),
        ("python -W error -m pytest", "which pytest would not get"),
        ("python 'a.py", "no closing quotation"),
        ("cd .. && python a.py", "leaves the project"),
    ],
)
def test_a_command_that_cannot_be_followed_is_refused(typed, problem):
    with pytest.raises(SetupError, match=problem):
        parse_command(typed, ".")
