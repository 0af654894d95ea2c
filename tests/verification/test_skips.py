"""A skipped test has not run, and the sandbox says when it may be the cause."""

import os

import pytest

from proofmend.core.text import truncate_middle
from tests.support.programs import needs
from tests.verification.samples.calculator import FIX, TARGET


@pytest.fixture
def home(tmp_path, monkeypatch, bubblewrap):
    """A home folder with a program and some data, which the sandbox hides."""
    home = tmp_path / "home"
    (programs := home / ".local/bin").mkdir(parents=True)
    (programs / "typeset-it").write_text("#!/bin/sh\n")
    (programs / "typeset-it").chmod(0o755)
    (home / "data").mkdir()
    (home / "data/rates.csv").write_text("1\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return home


NEEDS_A_PROGRAM = """
    --- tests/test_print.py
    import shutil, pytest
    needs_it = pytest.mark.skipif(not shutil.which("typeset-it"), reason="cannot print here")
    @needs_it
    def test_print(): pass
    @pytest.mark.skip(reason="some day")
    def test_later(): pass
"""


async def test_a_skip_for_a_hidden_program_is_counted_apart_and_the_offered_setting_ends_it(calc, home):
    result = await calc.write(NEEDS_A_PROGRAM).verify(calc.patch(FIX), TARGET)
    assert (result["verdict"], result["tests"]["ran"], result["tests"]["skipped"]) == ("verified", 1, 2)
    (note,) = result["notes"]
    assert note.startswith("tests/test_print.py::test_print is skipped, probably because the sandbox hides the program")
    assert f"--allow-folder {home / '.local/bin'}" in note
    result = await calc.verify(calc.patch(FIX), TARGET, allow_folders=[str(home / ".local/bin")])
    assert (result["tests"]["ran"], result["tests"]["skipped"], result["notes"]) == (2, 1, [])


async def test_of_two_modules_with_one_name_only_the_nearest_is_followed(calc, home):
    calc.write("""
        --- tests/test_print.py
        from marks import needs_it
        @needs_it
        def test_print(): pass
        --- tests/marks.py
        import pytest
        needs_it = pytest.mark.skip(reason="some day")
        --- other/marks.py
        import shutil, pytest
        needs_it = pytest.mark.skipif(not shutil.which("typeset-it"), reason="cannot print here")
    """)
    assert (await calc.verify(calc.patch(FIX), TARGET))["notes"] == []
    (calc / "tests/marks.py").write_text((calc / "other/marks.py").read_text())
    assert "hides the program" in (await calc.verify(calc.patch(FIX), TARGET))["notes"][0]


async def test_a_target_that_only_the_sandbox_skips_ends_with_the_setting(calc, home):
    error = (await calc.write(NEEDS_A_PROGRAM).fix("tests/test_print.py::test_print"))["error"]
    assert f"--allow-folder {home / '.local/bin'}" in error["next_step"]


async def test_a_failure_for_data_in_the_home_folder_names_it(calc, home):
    calc.write("""
        --- tests/test_rates.py
        from pathlib import Path
        def test_rates():
            assert (Path.home() / "data" / "rates.csv").exists()
    """)
    (note,) = (await calc.verify(calc.patch(FIX), TARGET))["notes"]
    assert f"fails, probably because the sandbox hides {home / 'data/rates.csv'}" in note


async def test_a_path_that_was_cut_short_in_the_output_is_not_taken_for_a_hidden_folder(calc, home):
    start = f"in {home}/data/"
    output = truncate_middle(f"{start}{'gone/' * 100}rates.csv", 2 * len(start))
    calc.write(f"--- tests/test_rates.py\ndef test_rates():\n    raise ValueError({output!r})\n")
    assert (await calc.verify(calc.patch(FIX), TARGET))["notes"] == []


async def test_a_named_test_that_is_skipped_proves_nothing(calc):
    named = "tests/test_print.py::test_later"
    calc.write(NEEDS_A_PROGRAM)
    for result in (await calc.fix(named), await calc.verify(calc.patch(FIX), named)):
        assert (result["verdict"], "(some day)" in result["reasons"][0]) == ("inconclusive", True)


async def test_tests_can_make_git_commits(calc, home):
    needs("git")
    calc.write("""
        --- tests/test_git.py
        import subprocess
        def test_commit(tmp_path):
            for arguments in (["init"], ["commit", "--allow-empty", "-m", "First"]):
                subprocess.run(["git", "-c", "user.useConfigOnly=true", *arguments], cwd=tmp_path, check=True)
    """)
    assert (await calc.fix("tests/test_git.py"))["verdict"] == "passing"


async def test_skips_that_a_mended_import_uncovers_are_not_the_drafts_doing(calc, recording):
    calc.edit("calc.py", "a - b", "a + + ").write(
        "--- tests/test_db.py\nimport calc, pytest\n@pytest.mark.skip\ndef test_db(): pass\n"
    )
    verdict = await recording.verify(calc, calc.patch(("calc.py", "a + + ", "a + b")))
    assert str(verdict) == "verified: 1 of 1 fixed, 1 test ran, 1 skipped, 1 of 1 changed line ran"


async def test_a_string_that_no_file_could_be_named_does_not_stop_the_search_for_hidden_needs(calc, home):
    calc.write("""
        --- tests/test_odd.py
        import pytest
        def test_fails():
            raise ValueError("\\ud800", "/\\ud800/\\0", "~\\ud800")
        def test_skips():
            pytest.skip("\\ud800")
        def test_message():
            raise ValueError("\\ud800")
    """)
    result = await calc.verify(calc.patch(FIX), TARGET)
    assert (result["verdict"], len(result["tests"]["failed_before"]), result["tests"]["skipped"]) == ("verified", 2, 1)
