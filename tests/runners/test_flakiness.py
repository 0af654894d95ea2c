"""Repeating a steady test must not make it look flaky."""

import pytest

from proofmend.runners.flakiness import repeat
from proofmend.workspace.draft import Draft


@pytest.mark.parametrize(
    "test",
    [
        "import os\ndef test_it():\n    os.mkdir('out')",
        "import os, tempfile, time\nWORK = tempfile.mkdtemp()\ndef test_it():\n    time.sleep(0.1)\n    os.rmdir(WORK)",
    ],
    ids=["leaves a folder behind", "uses up what its module set up"],
)
async def test_fresh_processes_repeat_a_test_that(project, test):
    async with project.write(f"--- test_it.py\n{test}\n").runner() as runner:
        outcomes = await repeat(runner, Draft(), ["test_it.py::test_it"], should_pass=True)
    assert outcomes == {"test_it.py::test_it": ["passed", "passed"]}
