"""The warm runner: quick to start, and otherwise like a cold pytest."""

import asyncio
import json

import pytest

from proofmend.diagnosis.reproduce import reproduce
from proofmend.runners.runner import request_for
from proofmend.verification.verifier import Targets, Verifier
from proofmend.workspace.draft import Change, Draft
from tests.support.processes import running_with, wait_until
from tests.support.programs import linux_only

pytestmark = linux_only

# The test fails on purpose, since a failure's message is how it can speak.
REPORTING = """
    --- lib.py
    VALUE = 1
    --- test_it.py
    import json, os, lib, heavy

    def test_tell():
        raise Exception(json.dumps([lib.VALUE, heavy.PID != os.getpid(), heavy.MODE]))
"""
HEAVY = "import os\nPID, MODE = os.getpid(), os.environ.get('MODE')\n"


async def reported(runner, draft=None, warm=True):
    run = await runner.run(draft or Draft(), request_for(["test_it.py"]), warm=warm)
    return json.loads(run.failed[0].failure.message)


async def test_libraries_stay_loaded_and_the_project_is_always_fresh(project, sandbox):
    (project.write(REPORTING).make_venv() / "heavy.py").write_text(HEAVY)
    project.write("--- conftest.py\nimport os\nos.environ['MODE'] = 'set first'\n")
    edited = Draft({"lib.py": Change(b"VALUE = 1\n", b"VALUE = 2\n")})
    async with project.runner(sandbox=sandbox) as runner:
        assert await reported(runner) == [1, False, "set first"]
        assert await reported(runner, edited) == [2, True, "set first"]
        assert await reported(runner) == [1, True, "set first"]
        await runner.prestart(warm=False)
        assert await reported(runner, edited, warm=False) == [2, False, "set first"]


@pytest.mark.parametrize(
    "habit",
    ["import lib", "import threading, time\nthreading.Thread(target=time.sleep, args=(99,), daemon=True).start()"],
    ids=["imports the project", "starts a thread"],
)
async def test_a_library_is_not_kept_loaded_if_it(project, habit):
    (project.write(REPORTING).make_venv() / "heavy.py").write_text(HEAVY + habit)
    async with project.runner() as runner:
        await reported(runner)
        assert await reported(runner, Draft({"lib.py": Change(b"VALUE = 1\n", b"VALUE = 2\n")})) == [2, False, None]


async def test_a_project_that_is_loaded_before_pytest_starts_cold(project):
    site = project.write(REPORTING).make_venv()
    (site / "heavy.py").write_text(HEAVY)
    (site / "early.pth").write_text(f"{project.root}\nimport lib\n")
    async with project.runner() as runner:
        await reported(runner)
        assert await reported(runner, Draft({"lib.py": Change(b"VALUE = 1\n", b"VALUE = 2\n")})) == [2, False, None]
        assert not runner.is_warm


async def test_a_run_leaves_nothing_for_the_next(project, sandbox, tmp_path):
    project.write(f"""
        --- test_it.py
        import os, pathlib, subprocess, sys, tempfile

        def test_litters():
            for folder in (tempfile.gettempdir(), "."):
                pathlib.Path(folder, "litter").mkdir()
                pathlib.Path(folder, "more").mkdir()
            assert "LITTER" not in os.environ
            os.environ["LITTER"] = "yes"
            sleeper = [sys.executable, "-c", "import time; time.sleep(99)", "{tmp_path}"]
            subprocess.Popen(sleeper, start_new_session=True)

        def test_crashes():
            os.abort()
    """)
    async with project.runner(sandbox=sandbox) as runner:
        for _ in range(2):
            run = await runner.run(Draft(), request_for(["test_it.py"]), warm=True)
            assert run.passed("test_it.py::test_litters")
            assert [result.failure.message for result in run.failed] == ["pytest was killed by SIGABRT"]
            wait_until(lambda: not running_with(str(tmp_path)))
        assert runner.is_warm
    assert not running_with(str(runner.environment.shadow.seen_at))


async def test_no_verdict_comes_from_it(project):
    project.write("""
        --- lib.py
        def adult(age):
            return age > 18
        --- test_it.py
        import os, lib

        def test_adult():
            assert lib.adult(18)

        def test_only_a_fresh_process_minds():
            is_a_fork = open("/proc/self/cmdline").read() == open(f"/proc/{os.getppid()}/cmdline").read()
            assert is_a_fork or not lib.adult(18)
    """)
    draft = Draft({"lib.py": Change(base := (project / "lib.py").read_bytes(), base.replace(b">", b">="))})
    async with project.runner() as runner:
        assert not (await runner.run(draft, request_for(["test_it.py"]), warm=True)).failed
        verifier = Verifier(runner, Targets(("test_it.py::test_adult",), Draft()), lambda event: None)
        verified = await verifier.verify(draft)
    assert verified.verdict.status != "verified"
    assert [result.id for result in verified.run.failed] == ["test_it.py::test_only_a_fresh_process_minds"]


@pytest.mark.parametrize("turns", range(0, 40, 8))
async def test_it_can_be_closed_while_it_starts(project, turns):
    async with project.write(REPORTING).runner() as runner:
        await runner.prestart(warm=True)
        for _ in range(turns):
            await asyncio.sleep(0.0005)
    wait_until(lambda: not running_with(str(runner.environment.shadow.seen_at)))


async def test_a_failure_that_a_loaded_library_hides_is_not_called_unsteady(project):
    (project.make_venv() / "heavy.py").write_text("import sys\nSLOW = hasattr(sys, 'slow')\n")
    project.write("--- conftest.py\nimport sys\nsys.slow = True\n")
    project.write("--- test_it.py\nimport heavy\ndef test_it():\n    assert not heavy.SLOW\n")
    async with project.runner() as runner:
        found = await reproduce(runner, ["test_it.py"], lambda event: None)
    assert (found.evidence.targets, found.flaky) == (["test_it.py::test_it"], ())
