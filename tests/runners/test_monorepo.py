"""Each member has its own root, interpreter and arguments."""

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.runners.members import all_members

TARGET = "core/tests/test_core.py::test_double"


@pytest.fixture
def monorepo(project):
    for member in ("core", "app"):
        site = project.make_venv(f"{member}/.venv")
        (site / "core.pth").write_text(f"{project / 'core/src'}\n")
        project.write(f"""
            --- {member}/pyproject.toml
            [tool.proofmend]
            pytestArgs = ["-o", "markers={member}"]
            --- {member}/tests/test_where.py
            import os, sys
            def test_where(pytestconfig):
                assert os.getcwd().endswith("{member}") and sys.prefix.endswith("{member}/.venv")
                assert "{member}" in pytestconfig.getini("markers")
        """)
    return project.write("""
        --- core/src/numbers_.py
        def double(x):
            return x + 2
        --- core/tests/test_core.py
        from numbers_ import double
        def test_double():
            assert double(3) == 6
        --- app/tests/test_app.py
        from numbers_ import double
        def test_app():
            assert double(2) == 4
    """)


async def test_with_no_test_named_every_member_runs_in_its_own_way(monorepo, sandbox):
    result = await monorepo.fix(sandbox=sandbox)
    assert (result["verdict"], result["tests"]["fixed"], result["tests"]["ran"]) == ("verified", [TARGET], 4)


async def test_a_change_to_a_shared_member_is_tested_by_the_others_too(monorepo):
    result = await monorepo.verify(monorepo.patch(("core/src/numbers_.py", "x + 2", "x + 3")), TARGET)
    assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["app/tests/test_app.py::test_app"])


async def test_a_member_that_cannot_run_is_named(monorepo):
    next((monorepo / "app/.venv").glob("lib/*/site-packages/borrowed.pth")).unlink()
    result = await monorepo.verify(monorepo.patch(("core/src/numbers_.py", "x + 2", "x * 2")), TARGET)
    assert result["notes"][0].startswith("the tests in app did not run: pytest is not installed")


async def test_a_member_that_does_not_import_the_change_is_left_out_unless_data_has_changed(monorepo):
    monorepo.write(
        "--- app/tests/test_app.py\ndef test_app():\n    assert open('../rate.txt').read() == '1\\n'\n--- rate.txt\n1\n"
    )
    fix = ("core/src/numbers_.py", "x + 2", "x * 2")
    result = await monorepo.verify(monorepo.patch(fix), TARGET)
    assert (result["tests"]["uncollected_files"], result["notes"][0][:28]) == (2, "the tests in app did not run")
    result = await monorepo.verify(monorepo.patch(fix, ("rate.txt", "1", "2")), TARGET)
    assert result["tests"]["broken"] == ["app/tests/test_app.py::test_app"]


@pytest.mark.parametrize("folder", ["../other", "/tmp", "C:\\work"])
def test_the_tests_are_never_started_outside_the_project(folder):
    with pytest.raises(SetupError, match="relative to its folder"):
        Settings.parse({"testFolder": folder})


@pytest.mark.parametrize(
    ("name", "value"), [("testFolder", "backend"), ("testPaths", ["backend"]), ("testCommand", "cd backend && pytest")]
)
async def test_a_folder_for_the_tests_that_is_not_there_is_named(project, name, value):
    project.write("--- test_a.py\ndef test_a():\n    pass\n")
    result = await project.explain(**Settings.parse({name: value}).chosen)
    assert f"The {name} setting names backend, which" in result["error"]["message"]


@pytest.mark.parametrize(
    ("settings", "members"),
    [
        ({}, [".", "app", "core"]),
        ({"testFolder": "."}, [".", "app", "core"]),
        ({"testFolder": "core"}, ["core"]),
        ({"testCommand": "cd core && uv run pytest"}, ["core"]),
        ({"testFolder": ".", "testPaths": ["app/tests", "test_root.py"]}, [".", "app"]),
        ({"testPaths": ["core/checks"]}, ["core"]),
    ],
)
def test_with_no_test_named_only_the_members_in_the_chosen_places_run(project, settings, members):
    paths = ["app/pyproject.toml", "app/tests/test_a.py", "core/pyproject.toml", "core/test_b.py", "test_root.py"]
    project.write("".join(f"--- {path}\n" for path in paths))
    assert all_members(project.root, paths, Settings.parse(settings)) == members


@pytest.mark.parametrize(("table", "command"), [("", "cd api/site && pytest"), ("api/", "cd site && pytest")])
async def test_pytest_starts_in_the_folder_that_its_command_changes_to(project, table, command):
    project.write(f"""
        --- api/setup.py
        --- {table}pyproject.toml
        [tool.proofmend]
        testCommand = "{command}"
        --- api/site/test_where.py
        import os
        def test_where():
            raise OSError("started in " + os.path.basename(os.getcwd()))
    """)
    assert "OSError: started in site" in str(await project.explain())
