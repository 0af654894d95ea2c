"""Diagnostics, lenses and code actions."""

import subprocess
import sys

import pytest
from lsprotocol import types

from proofmend.core.verdict import TestCounts
from proofmend.lsp.results import KnownResults
from tests.support.editor import eventually

TESTS = "tests/test_cart.py"
FAILING = "test_free_shipping_starts_at_fifty"


def pytest_in_a_terminal(project, folder="."):
    subprocess.run([sys.executable, "-B", "-m", "pytest"], cwd=project / folder, capture_output=True, check=False)


async def test_opening_a_folder_runs_nothing(editor, project):
    project.write("--- conftest.py\nopen(__file__ + '.ran', 'w')\n")
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/bin/python").write_text("#!/bin/sh\ntouch $0.ran\n")
    (project / ".venv/bin/python").chmod(0o755)
    async with editor.running():
        editor.open(TESTS)
        assert (await editor.lenses(TESTS))[:2] == [(8, "Run test"), (8, "Fix if failing")]
        assert f"Fix failing test {FAILING}" in await editor.actions(TESTS, 24)
        assert await editor.actions(TESTS, 1) == {}
    assert (list(project.root.rglob("*.ran")), editor.client.log_messages) == ([], [])


async def test_a_run_marks_the_failing_line_and_takes_the_action_off_passing_tests(editor):
    async with editor.running():
        editor.open(TESTS)
        result = await editor.execute("proofmend.runTests", {"uri": editor.uri(TESTS)})
        assert result["tests"]["failing"] == [f"{TESTS}::{FAILING}"]
        assert "passed. AssertionError: assert Decimal('54.90')" in editor.messages
        assert editor.diagnostics(TESTS) == [
            (27, f"{FAILING}: AssertionError: assert Decimal('54.90') == Decimal('50.00')")
        ]
        assert [lens for lens in await editor.lenses(TESTS) if "Fix" in lens[1]] == [
            (24, "Fix failing test"),
            (27, "Fix failing test"),
        ]
        assert list(await editor.actions(TESTS, 9)) == ["Run test_an_empty_cart_costs_nothing"]

        editor.type(TESTS, "import pytest", "import os\nimport pytest")
        await eventually(lambda: editor.diagnostics(TESTS)[0][0] == 28)
        assert "Fix failing test test_an_empty_cart_costs_nothing" in await editor.actions(TESTS, 10)


async def test_the_line_where_the_error_arose_has_the_action_too(editor, project):
    project.edit("shop/cart.py", "self.subtotal()", "self.subtotl()")
    async with editor.running():
        await editor.execute("proofmend.runTests", {"test": f"{TESTS}::test_a_large_order_ships_for_free"})
        ((line, message),) = editor.diagnostics("shop/cart.py")
        assert (line, "no attribute 'subtotl'" in message) == (29, True)
        assert await editor.lenses("shop/cart.py") == [(29, "Fix failing test")]
        await editor.choose("Fix failing test", "shop/cart.py", 29)
        assert "self.subtotal()" in editor.text("shop/cart.py")
        assert editor.diagnostics("shop/cart.py") == []


async def test_failures_come_and_go_with_the_users_own_pytest_runs(editor, project):
    async with editor.running():
        pytest_in_a_terminal(project)
        assert await eventually(lambda: editor.diagnostics(TESTS)) == [
            (24, f"{FAILING}: failed in your last pytest run")
        ]
        project.edit("shop/shipping.py", "> FREE", ">= FREE")
        pytest_in_a_terminal(project)
        await eventually(lambda: not editor.diagnostics(TESTS))


async def test_a_failure_from_the_editors_run_goes_with_a_green_run_in_a_terminal(editor, project):
    async with editor.running():
        await editor.execute("proofmend.runTests")
        assert editor.diagnostics(TESTS)
        pytest_in_a_terminal(project.edit("shop/shipping.py", "> FREE", ">= FREE"))
        await eventually(lambda: not editor.diagnostics(TESTS))


async def test_accepting_clears_every_failure_that_the_fix_cures_and_no_other(editor, project):
    project.edit("shop/cart.py", "self.subtotal()", "self.subtotl()")
    async with editor.running():
        await editor.execute("proofmend.runTests")
        assert len(editor.diagnostics(TESTS)) == 3
        await editor.choose("Fix failing test", TESTS, 18)
        assert [line for line, _ in editor.diagnostics(TESTS)] == [27]


def test_what_the_check_found_failing_before_too_is_marked_once_the_proposal_is_accepted(tmp_path):
    (results := KnownResults()).record_accept(
        tmp_path, TestCounts(fixed=("t.py::test_a",), failed_before=("t.py::test_b",))
    )
    assert [(failing.name, failing.message) for failing in results.failing] == [
        ("test_b", "fails with or without the proposal that you accepted")
    ]


async def test_classes_inherited_tests_parameters_and_doctests_are_located(editor, project):
    project.write("""
        --- inner/pytest.ini
        [pytest]
        addopts = --doctest-modules
        --- inner/test_kinds.py
        import unittest, pytest

        class Base:
            def test_shared(self):
                assert self.value

        class TestChild(Base):
            value = 0

        class Legacy(unittest.TestCase):
            def test_old(self):
                self.fail()

        @pytest.mark.parametrize("x", ["a[b]", "c, d::é"])
        def test_many(x):
            assert not x

        def double(x):
            '''
            >>> double(1)
            3
            '''
    """)
    pytest_in_a_terminal(project, "inner")
    async with editor.running():
        editor.open("inner/test_kinds.py")
        found = await eventually(lambda: editor.diagnostics("inner/test_kinds.py"))
        assert [line for line, _ in found] == [7, 11, 15, 18]
        for line, _ in found:
            actions = await editor.actions("inner/test_kinds.py", line)
            fix = next(action.command for title, action in actions.items() if title.startswith("Fix failing test"))
            assert (await editor.execute("proofmend.runTests", *fix.arguments))["tests"]["failing"]


async def test_a_file_that_does_not_parse_can_be_fixed_as_a_whole(editor):
    async with editor.running():
        editor.open(TESTS, "def test_x(:\n")
        assert list(await editor.actions(TESTS, 1)) == [f"Fix failing test in {TESTS}"]


async def test_a_document_with_no_file_and_a_damaged_cache_are_left_alone(editor, project):
    project.write("--- .pytest_cache/v/cache/lastfailed\n{not json")
    item = types.TextDocumentItem("untitled:Untitled-1", "python", 1, "def test_x(): pass\n")
    async with editor.running():
        editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        params = types.CodeLensParams(types.TextDocumentIdentifier(item.uri))
        assert not await editor.client.text_document_code_lens_async(params)
        assert await editor.lenses(TESTS)
    assert (editor.messages, editor.client.diagnostics) == ("", {})


async def test_an_explained_failure_links_to_its_suspects_wherever_they_have_moved(editor):
    def links():
        (diagnostic,) = editor.client.diagnostics[editor.uri("tests/test_cart.py")]
        return {
            found.message.partition("(")[0]: (found.location.uri, found.location.range.start.line + 1)
            for found in diagnostic.related_information
        }

    async with editor.running():
        editor.open("shop/shipping.py")
        await editor.execute("proofmend.explainFailure", {})
        uri, line = links()["shipping_cost"]
        assert (uri, "def shipping_cost" in editor.text("shop/shipping.py").split("\n")[line - 1]) == (
            editor.uri("shop/shipping.py"),
            True,
        )
        editor.type("shop/shipping.py", "from decimal", "# One more line.\nfrom decimal")
        await eventually(lambda: links()["shipping_cost"] == (uri, line + 1))


@pytest.mark.parametrize(
    "settings",
    [
        "--- pytest.ini\n[pytest]\ncache_dir = build/cache",
        "--- pyproject.toml\n[tool.mypy]\ncache_dir = 'a'\n[tool.pytest.ini_options]\ncache_dir = '$OUTPUT/cache'",
        "--- pyproject.toml\n[tool.mypy]\ncache_dir = 'a'\n--- setup.cfg\n[tool:pytest]\ncache_dir = b",
        "--- pytest.ini\n--- tox.ini\n[pytest]\ncache_dir = unused",
    ],
)
def test_the_last_run_is_found_wherever_pytest_keeps_its_cache(project, monkeypatch, settings):
    monkeypatch.setenv("OUTPUT", "output")
    pytest_in_a_terminal(project.write(f"--- test_a.py\ndef test_a(): assert 0\n{settings}\n"))
    (results := KnownResults()).read_caches([project.root])
    assert [failing.name for failing in results.failing] == ["test_a"]


async def test_the_user_is_told_if_the_marks_can_no_longer_be_kept_current(editor, monkeypatch):
    monkeypatch.setattr(KnownResults, "read_caches", lambda self, folders: 1 / 0)
    async with editor.running():
        assert "until you restart its server" in await eventually(lambda: editor.messages)
    assert editor.messages.startswith("Proofmend itself failed (ZeroDivisionError")
