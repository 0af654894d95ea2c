"""What the extension makes of the Python extension's settings and test items. It needs Node, and no editor."""

import json
import subprocess
from pathlib import Path

import pytest

from proofmend.core.settings import Settings
from tests.support.editor import Editor
from tests.support.programs import needs

CLIENT = Path(__file__).parents[2] / "vscode-client"


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Call one of the extension's functions."""
    bundle = tmp_path_factory.mktemp("bundle") / "functions.js"
    source = 'export * from "./src/python-settings"; export * from "./src/test-items";'
    esbuild = [CLIENT / "node_modules/.bin/esbuild", "--bundle", "--platform=node", f"--outfile={bundle}"]
    subprocess.run(esbuild, input=source, cwd=CLIENT, text=True, check=True, capture_output=True)

    def call(name, *arguments):
        given = json.dumps(arguments, default=str)
        script = f"console.log(JSON.stringify(require({json.dumps(str(bundle))}).{name}(...{given})))"
        return json.loads(subprocess.check_output([needs("node"), "-e", script]))

    return call


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        ({"interpreter": "python", "envFile": ".env", "cwd": ".."}, {}),
        ({"interpreter": ".env/bin/python", "envFile": "vars"}, {"python": "@/.env/bin/python", "envFile": "@/vars"}),
        (
            {"pytestArgs": ["-v", "tests", "--cov", "python", "-m", "fast"]},
            {"pytestArgs": ["-v", "--cov", "python", "-m", "fast"], "testPaths": ["tests"]},
        ),
        ({"pytestEnabled": True, "unittestEnabled": True}, {"testCommand": "pytest"}),
        (
            {"unittestEnabled": True, "pytestArgs": ["-x"]},
            {"testFolder": ".", "testCommand": "python -m unittest discover -s . -p '*test*.py'"},
        ),
        (
            {"unittestEnabled": True, "unittestArgs": ["-f", "--start-directory=@/tests", "-t", "./"]},
            {"testFolder": ".", "testCommand": "python -m unittest discover -s tests -t ."},
        ),
        ({"unittestEnabled": True, "envFile": "django"}, {"envFile": "@/django"}),
    ],
)
def test_only_what_the_user_means_is_taken(call, project, theirs, ours):
    project.write("--- python/a.py\n--- .env/bin/python\n--- tests/a.py\n--- vars\n--- django\nMANAGE_PY_PATH=m.py\n")
    theirs, ours = json.loads(json.dumps([theirs, ours]).replace("@", str(project.root)))
    assert call("translate", theirs, project.root, project.root) == ours


def test_variables_are_filled_in(call, monkeypatch):
    monkeypatch.setenv("MARK", "fast")
    given = ["${workspaceFolder}/a", "${workspaceFolder:api}", "${env:MARK}", "~/a", "${other}", 5]
    expected = ["/shop/a", "/api", "fast", f"{Path.home()}/a", "${other}", 5]
    assert call("expand", given, "/shop", {"api": "/api"}) == expected


@pytest.mark.parametrize(
    "theirs",
    [
        {"pytestEnabled": True, "pytestArgs": ["-q", "unit"]},
        {"unittestEnabled": True, "unittestArgs": ["-v", "-s", "./unit", "-p", "test_*.py"]},
    ],
)
async def test_a_whole_run_is_the_one_that_the_test_explorer_makes(call, project, theirs):
    project.write("""
        --- backend/rates.py
        def rate():
            with open("rate.txt") as file:
                return int(file.read()) + 1
        --- backend/rate.txt
        5
        --- backend/unit/test_rates.py
        import unittest
        from rates import rate

        class Rates(unittest.TestCase):
            def test_rate(self):
                self.assertEqual(rate(), 5)
        --- backend/live/test_live.py
        raise SystemExit("This needs the real service.")
    """)
    settings = Settings.parse(call("translate", theirs | {"cwd": "backend"}, project.root, project.root))
    result = await project.verify(project.patch(("backend/rates.py", " + 1", "")), compare_budget=0, **settings.chosen)
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 1)
    assert result["tests"]["fixed"] == ["backend/unit/test_rates.py::Rates::test_rate"]
    assert ("the tests in backend/live/test_live.py did not run" in str(result["notes"])) == ("pytestArgs" in theirs)


async def test_the_selected_items_are_run_and_no_others(call, project):
    project.write("""
        --- test_sizes.py
        import unittest
        import pytest

        @pytest.mark.parametrize("size", ["very small", "large"])
        def test_size(size):
            assert not size

        class Sizes(unittest.TestCase):
            def test_one(self):
                self.fail()

        def test_other():
            assert False
    """)
    uri = {"fsPath": (file := str(project / "test_sizes.py"))}
    items = [{"id": f"{file}::test_size[very small]", "uri": uri, "range": {}}, {"id": f"{file}\\Sizes", "uri": uri}]
    async with Editor(project.root).running() as editor:
        argument = {"uri": editor.uri("test_sizes.py"), "first": 5, "tests": call("testsOf", items)}
        await editor.execute("proofmend.runTests", argument)
    assert "test_size[very small], Sizes: 2 failed" in editor.messages.replace(" and ", ", ")
    assert call("testsOf", [{"id": "another extension's", "uri": uri, "range": {}}]) == []
