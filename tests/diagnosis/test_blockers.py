"""A failure that no edit can fix ends the task before any model call, and names the project's own install command."""

import sys
import sysconfig
from pathlib import Path
from unittest import mock

import pytest

from proofmend.diagnosis.blockers import blocker
from proofmend.diagnosis.blockers.environment import has_broken_guard
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.draft import Change, Draft
from tests.diagnosis.in_process import gather_evidence

SITE = ".venv/lib/site-packages"
GUARD = "try:\n    import redis\nexcept ImportError:\n    redis = None\n"


def needing(project, module, files=""):
    return project.write(f"--- test_it.py\nimport lib\ndef test_it(): pass\n--- lib.py\nimport {module}\n{files}")


async def blocker_of(project, file="test_it.py", changes=None, **settings):
    """The error for the file's one failure, for an environment in `.venv` that borrows the packages of ours."""
    venv, site = project / ".venv", project / SITE
    project.write("--- .venv/pyvenv.cfg\n")
    path = (site, Path(sysconfig.get_path("purelib")))
    python = Interpreter(venv / "bin/python", sys.version_info[:2], venv, True, "9", True, path, (site,), path)
    evidence = gather_evidence(project, file, changes, site)
    (group,) = evidence.groups
    async with project.runner(sandbox="none", **settings) as runner:
        with mock.patch.object(runner.environment, "python", return_value=python):
            return await blocker(group, evidence, runner)


async def test_a_missing_package_ends_a_fix_before_any_model_call(project, model):
    project.make_venv()
    error = (await needing(project, "redis").fix())["error"]
    assert (error["code"], model.requests) == ("missing-package", [])
    assert "pip install --python .venv/bin/python redis" in error["next_step"]


@pytest.mark.parametrize(
    ("module", "files", "command"),
    [
        ("redis", "", "pip install --python .venv/bin/python redis"),
        ("ujson as json", "", "ujson"),
        ("httpx", "--- pyproject.toml\n[project]\ndependencies = ['httpx']\n--- uv.lock\n", "`uv sync`"),
        ("httpx", "--- uv.lock\n", "`uv add httpx`"),
        ("bs4", '--- poetry.lock\nname = "beautifulsoup4"\nversion = "4"\n', "`poetry install`"),
        ("httpx", "--- requirements.txt\nhttpx>=1\n", " -r requirements.txt"),
        ("shop", "--- src/shop/__init__.py\n", " -e ."),
    ],
)
async def test_a_missing_package(project, module, files, command):
    error = await blocker_of(needing(project, module, files))
    assert error.code == "missing-package"
    assert command in error.next_step


async def test_a_patch_may_do_away_with_the_missing_package(project):
    patch = needing(project, "redis").patch(("lib.py", "import redis", "import os"))
    assert (await project.verify(patch))["verdict"] == "verified"


async def test_a_module_that_the_user_has_renamed_is_not_a_missing_package(project):
    changes = Draft({"pricing.py": Change(b"", None), "money.py": Change(None, b"")})
    assert await blocker_of(needing(project, "pricing", "--- money.py\n"), changes=changes) is None


@pytest.mark.parametrize(
    ("guard", "is_broken"),
    [
        ("try:\n    import redis\nexcept KeyError:\n    redis = None\n", True),
        ("try:\n    import redis\nexcept ImportError:\n    redis = none\n", True),
        ("import redis\ntry:\n    HAS = True\nexcept ImportError:\n    redis = None\n", True),
        ("with suppress(KeyError):\n    from redis import Redis\n", True),
        ("try:\n    import redis\nexcept ImportError:\n    raise RuntimeError('Install redis')\n", False),
        ("import redis\n", False),
    ],
)
def test_an_edited_guard_is_told_from_a_package_that_is_now_needed(guard, is_broken):
    assert has_broken_guard(Change(GUARD.encode(), guard.encode()), "redis") == is_broken


async def test_a_broken_guard_is_not_a_missing_package(project):
    project.write(f"--- test_it.py\nimport lib\ndef test_it(): pass\n--- lib.py\n{GUARD}").commit()
    result = await project.edit("lib.py", "ImportError", "ImportErorr").fix()
    assert (result["verdict"], result.get("error")) == ("verified", None)


async def test_a_missing_plugin(project, model):
    error = (await project.write("--- test_it.py\ndef test_it(mocker): pass\n").fix())["error"]
    assert (error["code"], "pytest-mock" in error["next_step"]) == ("missing-package", True)


@pytest.mark.parametrize(
    ("options", "plugin"),
    [("--no-cov", "pytest-cov"), ("--other --cov=lib", "pytest-cov"), ("--dist=load", "pytest-xdist")],
)
async def test_an_option_of_a_missing_plugin(project, options, plugin):
    project.write("--- test_it.py\ndef test_it(): pass\n").make_venv()
    error = (await project.fix(pytest_args=options.split()))["error"]
    assert (error["code"], f"{plugin} is not installed" in error["next_step"]) == ("pytest-usage", True)


async def test_a_package_that_is_older_than_the_lock_file_says(project):
    needing(project, "os\nfrom gadget import new", '--- uv.lock\nname = "gadget"\nversion = "2.0"\n')
    project.write(f"--- {SITE}/gadget.py\n--- {SITE}/gadget-1.0.dist-info/RECORD\ngadget.py,,\n")
    project.write(f"--- {SITE}/gadget-1.0.dist-info/METADATA\nName: gadget\nVersion: 1.0\n")
    error = await blocker_of(project)
    assert str(error).startswith("The project asks for gadget==2.0, but 1.0 is installed. Run `uv sync`")


async def test_a_stale_package_is_not_blamed_for_a_rename_half_done(project):
    """pytest has a module named `py`, and so has the path in the error's message."""
    files = '--- uv.lock\nname = "pytest"\nversion = "99"\n--- prices.py\ndef totals(): pass\n'
    assert (await needing(project, "os\nfrom prices import total", files).fix())["verdict"] == "verified"


async def test_tests_that_import_an_installed_copy_of_the_project(project):
    for folder in ("src", SITE):
        project.write(f"--- {folder}/shop/__init__.py\ndef f():\n    return 0\n")
    project.write("--- tests/test_it.py\nimport shop\ndef test_it():\n    assert shop.f()\n")
    error = await blocker_of(project, "tests/test_it.py")
    assert (error.code, " -e ." in error.next_step) == ("stale-environment", True)


@pytest.mark.parametrize("tests", [(), ("loans/tests.py",)])
async def test_a_django_project_with_pytests_kind_of_tests_that_is_not_set_up_for_it(project, model, tests):
    project.write("""
        --- manage.py
        import os
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_a.settings")
        --- loans/tests.py
        from django.contrib.auth.models import User
        def test_it(db): assert User
    """)
    error = (await project.fix(*tests))["error"]
    assert (error["code"], "Django's settings" in error["message"]) == ("django-set-up", True)
    assert "DJANGO_SETTINGS_MODULE = site_a.settings" in error["next_step"]


async def test_a_skipped_test_is_not_said_to_pass(project):
    result = await project.write("--- test_it.py\nimport pytest\npytest.importorskip('absent')\n").fix(
        "test_it.py::test_it"
    )
    assert (result["verdict"], "nothing passed or failed" in result["reasons"][0]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ("--- tools.py\ndef f(): pass\n--- test_it.py\nfrom helpers import f\n", {}),
        ("--- test_it.py\nimport not_written_yet\n", {"try_anyway": True}),
        (
            "--- requirements.txt\npackaging==1\n"
            "--- test_it.py\nfrom packaging.specifiers import SpecifierSet\nSpecifierSet(1.0)\n",
            {},
        ),
    ],
    ids=["a committed rename", "overridden", "a bug beside a drifted version"],
)
async def test_what_an_edit_can_fix_is_not_blamed_on_the_environment(project, files, settings):
    assert await blocker_of(project.write(files), **settings) is None


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ("--- test_it.py\nimport socket\nsocket.create_connection(('127.0.0.1', 9))\n", {"sandbox": "bubblewrap"}),
        (
            "--- pytest.ini\n[pytest]\nDJANGO_SETTINGS_MODULE = conf\n--- conf.py\nINSTALLED_APPS = ['shop']\n"
            "--- shop/__init__.py\nfrom django.contrib.auth.models import User\n--- test_it.py\nimport shop\n",
            {"pytest_args": ["-p", "pytest_django.plugin"]},
        ),
    ],
    ids=["a port meant to be closed", "Django"],
)
async def test_a_fix_goes_ahead_when_an_edit_can_help(project, bubblewrap, files, settings):
    result = await project.write(files).fix(**settings)
    assert (result["verdict"], result.get("error")) == ("failed", None)
