"""What no edit can mend ends the task before any model call, with the project's own command."""

import pytest

from proofmend.diagnosis.blockers.optional_imports import has_broken_guard
from proofmend.workspace.draft import Change
from tests.support.fake_provider import edit, propose

GUARD = "try:\n    import redis\nexcept ImportError:\n    redis = None\n"


def needing(project, module, files=""):
    project.make_venv()
    return project.write(f"--- test_it.py\nimport lib\ndef test_it(): pass\n--- lib.py\nimport {module}\n{files}")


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
@pytest.mark.variations
async def test_a_missing_package(project, model, module, files, command):
    error = (await needing(project, module, files).fix())["error"]
    assert (error["code"], model.requests) == ("missing-package", [])
    assert command in error["next_step"]


async def test_a_patch_may_do_away_with_the_missing_package(project):
    patch = needing(project, "redis").patch(("lib.py", "import redis", "import os"))
    assert (await project.verify(patch))["verdict"] == "verified"


async def test_a_module_that_the_user_has_renamed_is_not_a_missing_package(project, model):
    needing(project, "pricing", "--- pricing.py\n--- .gitignore\n.venv\n").commit()
    (project / "pricing.py").rename(project / "money.py")
    model.will([edit("lib.py", "pricing", "money"), propose()])
    assert (await project.fix())["verdict"] == "verified"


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


async def test_a_package_that_is_older_than_the_lock_file_says(project, model):
    site = (
        needing(project, "os\nfrom gadget import new", '--- uv.lock\nname = "gadget"\nversion = "2.0"\n').root / ".venv"
    )
    site = next(site.glob("lib/*/site-packages"))
    project.write(f"--- {site}/gadget.py\n--- {site}/gadget-1.0.dist-info/RECORD\ngadget.py,,\n")
    project.write(f"--- {site}/gadget-1.0.dist-info/METADATA\nName: gadget\nVersion: 1.0\n")
    error = (await project.fix())["error"]
    assert error["message"].startswith("The project asks for gadget==2.0, but 1.0 is installed. Run `uv sync`")


async def test_a_stale_package_is_not_blamed_for_a_rename_half_done(project):
    """pytest has a module named `py`, and so has the path in the error's message."""
    files = '--- uv.lock\nname = "pytest"\nversion = "99"\n--- prices.py\ndef totals(): pass\n'
    assert (await needing(project, "os\nfrom prices import total", files).fix())["verdict"] == "verified"


async def test_tests_that_import_an_installed_copy_of_the_project(project, model):
    site = project.make_venv()
    for folder in ("src", site):
        project.write(f"--- {folder}/shop/__init__.py\ndef f():\n    return 0\n")
    error = (await project.write("--- tests/test_it.py\nimport shop\ndef test_it():\n    assert shop.f()\n").fix())[
        "error"
    ]
    assert (error["code"], " -e ." in error["next_step"]) == ("stale-environment", True)


@pytest.mark.parametrize("tests", [(), ("loans/tests.py",)])
async def test_a_django_project_that_is_not_set_up_for_pytest(project, model, tests):
    project.write("""
        --- manage.py
        import os
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_a.settings")
        --- loans/tests.py
        from django.contrib.auth.models import User
    """)
    error = (await project.fix(*tests))["error"]
    assert (error["code"], "Django's settings" in error["message"]) == ("django-set-up", True)
    assert "DJANGO_SETTINGS_MODULE = site_a.settings" in error["next_step"]


async def test_a_skipped_test_is_not_said_to_pass(project):
    result = await project.write("--- test_it.py\nimport pytest\npytest.importorskip('absent')\n").fix(
        "test_it.py::test_it"
    )
    assert (result["verdict"], "nothing ran" in result["reasons"][0]) == ("inconclusive", True)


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
        ("--- test_it.py\nimport socket\nsocket.create_connection(('127.0.0.1', 9))\n", {"sandbox": "bubblewrap"}),
        (
            "--- pytest.ini\n[pytest]\nDJANGO_SETTINGS_MODULE = conf\n--- conf.py\nINSTALLED_APPS = ['shop']\n"
            "--- shop/__init__.py\nfrom django.contrib.auth.models import User\n--- test_it.py\nimport shop\n",
            {"pytest_args": ["-p", "pytest_django.plugin"]},
        ),
    ],
    ids=["a committed rename", "overridden", "a bug beside a drifted version", "a port meant to be closed", "Django"],
)
async def test_what_an_edit_can_mend_is_not_blamed_on_the_set_up(project, bubblewrap, files, settings):
    result = await project.write(files).fix(**settings)
    assert (result["verdict"], result.get("error")) == ("failed", None)
