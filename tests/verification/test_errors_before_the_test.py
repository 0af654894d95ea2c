"""An error at import, in a conftest.py or in a fixture is a failure like any other."""

import pytest

TEST = "--- test_it.py\nimport lib\ndef test_it(): pass\n"
ERRORS = {
    "syntax error": ("--- lib.py\ndef f(:\n    pass\n", "f(:", "f():"),
    "import error": ("--- lib.py\nfrom os import nope\n", "nope", "sep"),
    "conftest": ("--- lib.py\nX = 1 / 0\n--- conftest.py\nimport lib\n", "/", "+"),
    "fixture": (
        "--- lib.py\ndef f():\n    return {}['k']\n--- conftest.py\nimport lib, pytest\n"
        "@pytest.fixture(autouse=True)\ndef value():\n    return lib.f()\n",
        "['k']",
        ".get(f)",
    ),
}

pytestmark = [
    pytest.mark.parametrize("error", ERRORS),
    pytest.mark.parametrize("tests", [(), ("test_it.py::test_it",)], ids=["all", "named"]),
]


async def test_the_place_of_the_error_is_the_first_suspect(project, error, tests):
    project.write(ERRORS[error][0] + TEST)
    assert (await project.explain(*tests))["suspects"][0]["file"] == "lib.py"


async def test_a_fix_for_the_error_is_verified(project, recording, error, tests):
    files, broken, mended = ERRORS[error]
    patch = project.write(files + TEST).patch(("lib.py", broken, mended))
    verdict = await recording.verify(project, patch, *tests, live=error == "conftest" and bool(tests))
    assert (verdict.status, verdict.tests.fixed) == ("verified", ("test_it.py::test_it",))
