"""Django projects whose tests are run by `manage.py test`."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from proofmend.probe.records import RunRequest
from proofmend.session_api.requests import RunTests
from proofmend.tasks.pasted import resolve_tests
from proofmend.workspace.draft import Draft
from tests.support.own_runner import read_own_results, results_of
from tests.support.project import Project, changed_lines

SITE = """
--- manage.py
import os, sys
from django.core.management import execute_from_command_line
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
execute_from_command_line(sys.argv)
--- settings.py
import sys
TESTING = "test" in sys.argv
INSTALLED_APPS = ["loans"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.sqlite3"}}
--- loans/__init__.py
--- loans/models.py
from django.db import models

class Book(models.Model):
    copies = models.IntegerField()

    def is_available(self, loans):
        return loans <= self.copies
--- loans/tests.py
from django.conf import settings
from django.core import mail
from django.test import SimpleTestCase, TestCase, TransactionTestCase, tag

from loans.models import Book

class Environment(SimpleTestCase):
    def test_it(self):
        self.assertEqual((settings.TESTING, settings.DEBUG, mail.outbox), (True, False, []))

class Flushing(TransactionTestCase):
    @tag("slow")
    def test_it(self):
        self.assertEqual(Book.objects.count(), 0)

class Lending(TestCase):
    @classmethod
    def setUpTestData(cls):
        Book.objects.create(copies=1)

    def test_last_copy(self):
        self.assertFalse(Book.objects.get().is_available(1))

    def test_spare_copy(self):
        self.assertTrue(Book.objects.get().is_available(0))
"""
RIGHT = ("loans/models.py", "<=", "<")


@pytest.fixture(scope="module")
def only_django(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    for name in ("django", "asgiref", "sqlparse"):
        left_out = shutil.ignore_patterns("*.po", "admin", "gis", "auth")
        shutil.copytree(Path(find_spec(name).origin).parent, folder / name, ignore=left_out)
    return folder


@pytest.fixture
def site(project, only_django):
    """The project, in an environment that has only Django."""
    (project.write(SITE).make_venv(pytest=False) / "django.pth").write_text(str(only_django))
    return project


async def test_the_tests_their_order_and_their_results_are_those_of_djangos_runner(site, tmp_path):
    site.write("""
        --- loans/test_again.py
        from django.core.cache import cache
        from loans.tests import Lending

        class Cached(Lending):
            def test_last_copy(self): cache.set("seen", 1)
            def test_spare_copy(self): self.assertEqual((cache.get("seen"), cache.get("run")), (None, 1))
        --- runner.py
        import unittest
        from django.core.cache import cache
        from django.test.runner import DiscoverRunner

        class Result(unittest.TextTestResult):
            def startTest(self, test):
                cache.delete("seen")
                super().startTest(test)

        class Runner(DiscoverRunner):
            def get_resultclass(self):
                return Result

            def run_tests(self, labels):
                cache.set("run", 1)
                return super().run_tests(labels)
    """).edit("settings.py", "import sys", "import sys\nTEST_RUNNER = 'runner.Runner'")
    async with site.runner() as runner:
        run = await runner.run(Draft(), RunRequest())
    own = read_own_results([site / ".venv/bin/python", "manage.py", "test"], site.root, tmp_path)
    assert (results_of(run), len(own), run.notes) == (own, 6, {})
    assert [result.id for result in run.failed] == ["loans/tests.py::Lending::test_last_copy"]


async def test_a_site_in_a_folder_is_fixed_by_its_label_with_pytest_installed_but_not_set_up(project):
    Project(project / "backend").write(SITE)
    before = project.contents()
    result = await project.fix("python manage.py test loans.tests.Lending.test_last_copy --keepdb")
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 4)
    assert changed_lines(result["diff"])[1].endswith("loans < self.copies")
    assert project.contents() == before


async def test_a_named_command_chooses_the_settings_and_the_tests(site):
    site.write("--- quick.py\nfrom settings import *\nTESTING = 'quick'\n")
    command = "./manage.py test --settings=quick --exclude-tag slow --parallel 2"
    async with site.runner(test_command=command) as runner:
        run = await runner.run(Draft(), RunRequest())
    assert "quick" in run.results["loans/tests.py::Environment::test_it"].failure.message
    assert run.deselected == {"loans/tests.py::Flushing::test_it"}
    assert list(run.notes) == ["the tests ran in one process, and not with --parallel"]


async def test_a_runner_that_starts_no_suite_gives_way_to_djangos_and_the_verdict_says_so(site):
    site.write("""
        --- runner.py
        class Runner:
            def __init__(self, **options): pass
            def run_tests(self, labels): return 0
    """).edit("settings.py", "import sys", "import sys\nTEST_RUNNER = 'runner.Runner'")
    result = await site.verify(site.patch(RIGHT))
    assert result["tests"]["passed"] == 4
    assert any("Django's default runner was used in its place" in note for note in result["notes"])


async def test_a_failed_system_check_is_the_failure(site):
    site.edit("loans/models.py", "copies = ", "title = models.DecimalField()\n    copies = ")
    async with site.runner() as runner:
        (result,) = (await runner.run(Draft(), RunRequest())).results.values()
    assert (result.id, result.failure.kind, "fields.E130" in result.failure.message) == (".", "SystemCheckError", True)


async def test_creating_the_databases_may_take_longer_than_a_test(site):
    site.write("""
        --- loans/migrations/__init__.py
        --- loans/migrations/0001_slow.py
        import signal
        from django.db import migrations

        def note_time_left(apps, editor):
            raise ValueError(signal.getitimer(signal.ITIMER_REAL)[0] > 200)

        class Migration(migrations.Migration):
            operations = [migrations.RunPython(note_time_left)]
    """)
    async with site.runner(test_timeout=200) as runner:
        (result,) = (await runner.run(Draft(), RunRequest())).results.values()
    assert result.why == "ValueError: True"


async def test_a_site_without_tests_is_not_told_to_install_pytest(site):
    error = (await site.write("--- loans/tests.py\nfrom django.test import TestCase\n").task(RunTests(())))["error"]
    assert error["message"].startswith("`python manage.py test` finds no tests in this project.")


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("loans", "apps/loans"),
        ("loans.tests", "apps/loans/tests.py"),
        ("loans.tests.Lending", "apps/loans/tests.py::Lending"),
        ("./manage.py test --keepdb loans.tests.Lending.test_it", "apps/loans/tests.py::Lending::test_it"),
        ("ERROR: setUpClass (loans.tests.Lending)", "apps/loans/tests.py::Lending"),
        ("FAIL: test_it (loans.tests.Lending.test_it) (n=1)", "apps/loans/tests.py::Lending::test_it"),
        ("ERROR: loans.tests (unittest.loader._FailedTest.loans.tests)", "apps/loans/tests.py"),
    ],
)
async def test_a_label_means_what_it_does_to_django(project, pasted, meant):
    tests = "class Lending(TestCase):\n    def test_it(self): pass\n"
    for app in ("apps/loans", "apps/old/loans"):
        project.write(f"--- {app}/__init__.py\n--- {app}/tests.py\n{tests}")
    assert await resolve_tests(project.write("--- apps/old/__init__.py\n").turn(), [pasted]) == (meant,)


async def test_a_draft_that_edits_the_script_that_runs_the_tests_needs_review(site):
    result = await site.verify(
        site.patch(RIGHT, ("manage.py", "import os, sys", "import os, sys\nsys.tracebacklimit = 9"))
    )
    assert result["verdict"] == "needs-review"
    assert result["reasons"] == ["manage.py:2: the draft changes the script that runs the tests"]
