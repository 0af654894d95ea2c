"""Tests as they really come: their ids, their options, and their ways of going wrong."""

import secrets

import pytest

from proofmend.core.process_marks import MARK_VARIABLE
from proofmend.probe.records import RunRequest
from proofmend.workspace.draft import Draft
from tests.support.processes import running_with, wait_until

RIGHT = ("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")


async def results(project, **settings):
    async with project.runner(**settings) as runner:
        return (await runner.run(Draft(), RunRequest())).results


async def test_odd_ids_are_found_and_run(project):
    project.write("""
        --- pytest.ini
        [pytest]
        addopts = --doctest-modules
        --- test_ids.py
        import pytest, unittest

        @pytest.mark.parametrize("x", ["a[b]", "c, d", "e::f", "é", "c"])
        def test_many(x):
            assert not x

        class Base:
            def test_shared(self):
                assert False

        class TestChild(Base):
            pass

        class Legacy(unittest.TestCase):
            def test_sub(self):
                for n in (0, 1):
                    with self.subTest(n):
                        self.assertEqual(n, 1)

        def double(x):
            '''
            >>> double(1)
            3
            '''
            return 2
    """)
    names = ["test_many[a[b]]", "test_many[c, d]", "test_many[e::f]", r"test_many[\xe9]", "TestChild::test_shared"]
    tests = [f"test_ids.py::{name}" for name in (*names, "Legacy::test_sub", "test_ids.double")]
    result = await project.explain(*tests)
    assert sorted(result["tests"]["failing"]) == sorted(tests)
    assert "double(1) gave 2, not 3" in result["brief"]


async def test_a_test_that_skips_after_a_passing_subtest_has_not_passed(project):
    project.write("""
        --- test_it.py
        import pytest
        def test_it(subtests):
            with subtests.test():
                pass
            pytest.skip("No more.")
    """)
    async with project.runner() as runner:
        assert (await runner.run(Draft(), RunRequest())).summary == "1 skipped"


@pytest.mark.parametrize(
    "options",
    ["-p xdist -n 2", "-p pytest_cov --cov=shop --cov-fail-under=100", "--pdb --trace -x -s", "-p randomly --lf --sw"],
)
async def test_the_users_options_do_not_change_the_verdict(project, options):
    project.copy_example().edit("pyproject.toml", "testpaths", f'addopts = "{options}"\ntestpaths')
    project.edit(
        "shop/cart.py", "    def total(self) -> Decimal:\n", "    def total(self) -> Decimal:\n        breakpoint()\n"
    )
    result = await project.verify(project.patch(RIGHT))
    assert (result["verdict"], result["tests"]["ran"]) == ("verified", 5)


async def test_a_benchmark_runs_once_and_still_has_its_figures(project):
    project.write(
        "--- test_it.py\ndef test_it(benchmark):\n    benchmark(int)\n    assert benchmark.stats['rounds'] == 1\n"
    )
    assert (await project.fix(pytest_args=["-p", "benchmark"]))["verdict"] == "passing"


async def test_a_path_among_the_users_arguments_is_what_a_full_run_collects(project):
    project.write("--- a/test_a.py\ndef test_a(): pass\n--- b/test_b.py\ndef test_b(): pass\n")
    assert list(await results(project, pytest_args=["a"])) == ["a/test_a.py::test_a"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("while True: pass", "Hang: still running after 1 s"),
        ("signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(99)", "still running after 1 s"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "killed by SIGSEGV"),
        ("os._exit(0)", "exited with status 0"),
        ("pytest.exit('', returncode=0)", "exited with status 0"),
        ("sys.exit(0)", "SystemExit"),
        ("print('x' * 20_000_000); assert 0, 'y' * 20_000_000", "AssertionError"),
        ("bytearray(2**30)", "MemoryError"),
        (
            "m = mmap.mmap(-1, 2**30); [m.write(b'x' * 2**20) for _ in range(600)]; threading.Event().wait()",
            "maxMemory",
        ),
        ("input()", "reading from stdin"),
    ],
)
async def test_a_test_that_misbehaves_fails_and_the_others_still_run(project, body, said):
    imports = "import mmap, os, pytest, signal, sys, threading, time"
    project.write(f"--- test_it.py\n{imports}\ndef test_bad():\n    {body}\ndef test_next(): pass\n")
    found = await results(project, test_timeout=30 if "mmap" in body or "000" in body else 1, max_memory=400)
    failure = found["test_it.py::test_bad"].failure
    assert said in failure.headline
    assert len(failure.message + failure.output) < 10_000
    assert found["test_it.py::test_next"].outcome == "passed"


async def test_a_file_that_ends_the_process_at_import_does_not_take_the_others_with_it(project):
    project.write("--- test_a.py\nimport os\nos._exit(0)\n--- test_b.py\ndef test_b(): pass\n")
    found = await results(project)
    assert {test: result.outcome for test, result in found.items()} == {
        "test_a.py": "failed",
        "test_b.py::test_b": "passed",
    }


async def test_a_run_gives_up_on_tests_that_keep_ending_the_process(project):
    crashes = "".join(f"def test_{number}():\n    os._exit(1)\n" for number in range(7))
    async with project.write(f"--- test_it.py\nimport os\n{crashes}").runner() as runner:
        run = await runner.run(Draft(), RunRequest(), warm=True)
    assert (run.gave_up, len(run.failed), len(run.collected)) == (True, 5, 7)


async def test_no_process_survives_a_run(project, sandbox):
    mark = secrets.token_hex(8)
    project.write(f"""
        --- test_it.py
        import subprocess, sys, threading, time
        def test_it():
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)", "{mark}"], start_new_session=True)
            threading.Thread(target=time.sleep, args=(300,)).start()
    """)
    assert (await results(project, sandbox=sandbox))["test_it.py::test_it"].outcome == "passed"
    wait_until(lambda: not running_with(mark), 5)


async def test_a_test_may_patch_what_the_probe_uses(project):
    project.write("""
        --- test_it.py
        def test_it(monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            for name in ("builtins.open", "json.dumps", "os.write", "time.monotonic"):
                monkeypatch.setattr(name, None)
            assert 1 == 2
    """)
    assert "assert 1 == 2" in (await project.explain())["brief"]


async def test_a_new_worker_process_does_not_make_a_verdict_stale(project, monkeypatch):
    project.write("--- test_a.py\ndef test_a():\n    pass\n")
    fingerprints = set()
    for mark in ("first", "second"):
        monkeypatch.setenv(MARK_VARIABLE, mark)
        async with project.runner() as runner:
            fingerprints.add(await runner.environment.refresh())
    assert len(fingerprints) == 1
