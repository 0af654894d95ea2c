"""Each tool, called as the model calls it."""

import psutil
import pytest

from tests.support.tool_driver import tool_driver


@pytest.fixture
async def use(project, tmp_path, bubblewrap):
    project.copy_example().write("--- .gitignore\n*.log\n").commit()
    (tmp_path / "private.py").write_text("PRIVATE = 1\n")
    (project / "leak.py").symlink_to(tmp_path / "private.py")
    (project / "up").symlink_to("..")
    (project / "alias.py").symlink_to("shop/cart.py")
    (project / "logo.png").write_bytes(b"\x89PNG\0\0")
    (project / "logo.ico").write_bytes(b"\0\0\1\0")
    (project / "bundle.js").write_text("x" * 2**20)
    (project / "old.py").write_bytes(b"# coding: latin-1\r\nname = 'caf\xe9'\r\n\x0cother = 1\n")
    async with tool_driver(project, targets=["tests/test_cart.py"]) as driver:
        yield driver


async def test_reading_gives_numbered_lines_and_ranges(use):
    assert await use("read_file", path="shop/shipping.py", start=3, end=4) == (
        '3|FREE_FROM = Decimal("50.00")\n4|FLAT_RATE = Decimal("4.90")\n(lines 3 to 4 of 11)'
    )
    assert await use("read_file", path="old.py", start=2) == "2|name = 'café'\n3|\x0cother = 1\n(lines 2 to 3 of 3)"
    assert "has 11 lines" in await use("read_file", path="shop/shipping.py", start=50, fails=True)
    assert "Did you mean shop/cart.py" in await use("read_file", path="shop/crat.py", fails=True)


async def test_a_binary_file_is_refused_and_a_huge_line_is_cut(use):
    assert "logo.png is not a PNG" in await use("read_file", path="logo.png", fails=True)
    assert await use("read_file", path="logo.ico", fails=True) == "logo.ico is a binary file."
    assert len(await use("read_file", path="bundle.js")) < 3000
    assert len(await use("search", pattern="xxx")) < 1000


async def test_paths_stay_inside_the_project(use, project, tmp_path):
    for path in ("../private.py", "leak.py", "up/private.py", str(tmp_path / "private.py"), ".git/config", "a\0b"):
        assert "PRIVATE" not in await use("read_file", path=path, fails=True)
        await use("write_file", path=path, content="x", fails=True)
    assert await use("search", pattern="PRIVATE") == "No matches."
    assert "FREE_FROM" in await use("read_file", path=str(project / "shop/shipping.py"))
    assert (tmp_path / "private.py").read_text() == "PRIVATE = 1\n"
    assert not use.working_copy.draft


async def test_editing_a_link_edits_its_target(use):
    await use.edit("alias.py", "class Line:", "class Row:")
    assert list(use.working_copy.draft) == ["shop/cart.py"]


async def test_an_edit_needs_exactly_one_match(use):
    nearest = await use.edit("shop/shipping.py", "if subtotal>FREE_FROM:\n  return Decimal('0')", "x", fails=True)
    assert "9|    if subtotal > FREE_FROM:" in nearest
    assert "2 times, at lines 3, 9" in await use.edit("shop/shipping.py", "FREE_FROM", "x", fails=True)
    assert not use.working_copy.draft


async def test_an_edit_keeps_the_encoding_and_the_line_ends(use):
    assert "cannot hold '€'" in await use.edit("old.py", "café", "€", fails=True)
    await use.edit("old.py", "latin-1\nname = 'café'\n", "latin-1\nname = 'thé'\nmore = 2\n")
    assert use.shadow.read("old.py") == b"# coding: latin-1\r\nname = 'th\xe9'\r\nmore = 2\r\n\x0cother = 1\n"


async def test_a_file_is_encoded_as_its_new_coding_comment_says(use):
    assert await use.edit("old.py", "# coding: latin-1\n", "") == "Edited old.py."
    assert use.shadow.read("old.py") == "name = 'café'\r\n\x0cother = 1\n".encode()
    await use("write_file", path="new.py", content="# coding: latin-1\nname = 'thé'\n")
    assert use.shadow.read("new.py") == b"# coding: latin-1\nname = 'th\xe9'\n"


async def test_a_syntax_error_comes_back_with_the_edit_that_made_it(use):
    said = await use.edit("shop/shipping.py", "FREE_FROM:", "FREE_FROM")
    assert "syntax error at line 9: expected ':'" in said
    assert await use.edit("shop/shipping.py", "> FREE_FROM", "> FREE_FROM:") == "Edited shop/shipping.py."


async def test_a_file_is_not_overwritten_unread(use):
    assert "have not read it" in await use("write_file", path="shop/cart.py", content="", fails=True)
    await use("read_file", path="shop/cart.py")
    await use("write_file", path="shop/cart.py", content="x = 1\n")
    await use("write_file", path="shop/new/tax.py", content="y = 2\n")
    await use("write_file", path="shop/cart.py/inner.py", content="", fails=True)
    assert {path: change.new for path, change in use.working_copy.draft.items()} == {
        "shop/cart.py": b"x = 1\n",
        "shop/new/tax.py": b"y = 2\n",
    }


async def test_listing_and_searching_see_the_draft(use):
    await use("write_file", path="shop/tax.py", content="RATE = 20\n")
    assert await use("list_files", glob="t*.py") == "shop/tax.py\ntests/test_cart.py"
    assert "shop/ (4 files)" in await use("list_files")
    assert await use("search", pattern=r"^RATE\b", path="shop") == "shop/tax.py:1: RATE = 20"
    assert "unclosed group" in await use("search", pattern="(", fails=True)


async def test_navigation_sees_the_draft(use):
    await use.edit("shop/shipping.py", "def shipping_cost", "# Not shipping_cost itself.\ndef shipping_cost")
    await use("write_file", path="shop/other.py", content="def shipping_cost():\n    pass\n")
    here = {"path": "shop/cart.py", "line": 30, "name": "shipping_cost"}
    assert (await use("go_to_definition", **here)).startswith("shop/shipping.py:8: def shipping_cost")
    places = [line.rpartition(": ")[0].split(": ")[0] for line in (await use("find_references", **here)).split("\n")]
    assert places == ["shop/cart.py:4", "shop/cart.py:30", "shop/shipping.py:8"]
    assert "shop/other.py:1" in await use("find_symbol", name="shipping")
    assert "26-30 def Cart.total(self)" in await use("file_symbols", path="shop/cart.py")
    assert "not in line 1" in await use("go_to_definition", **{**here, "line": 1}, fails=True)


async def test_references_are_all_there_or_said_not_to_be_and_jedi_ends_with_the_turn(project, monkeypatch):
    project.write("".join(f"--- pkg/m{number}.py\nfrom lib import Line\n" for number in range(110)))
    project.write("""
        --- lib.py
        class Line: ...
        --- pkg/other.py
        class Line: ...
        --- pkg/uses.py
        import lib
        from lib import Line as Row
        from . import other
        Row(), "Line"
        lib.Line
        other.Line
        def f(unknown):
            unknown.Line
        --- pkg/hides.py
        from lib import Line
        def f(Line):
            return Line
        Line()
        --- jedi.py
        raise SystemExit("the project's code has run")
    """)
    monkeypatch.chdir(project.root)
    before = set(psutil.Process().children())
    async with tool_driver(project) as use:
        sure, unsure = (await use("find_references", path="lib.py", line=1, name="Line")).split("May be the same name")
        listed = [line for line in sure.splitlines() if not line.startswith("pkg/m")]
        assert listed == ["116 lines, by file:", "lib.py:1", "pkg/hides.py:1,4", "pkg/uses.py:2,4,5"]
        assert unsure == ":\npkg/uses.py:8: unknown.Line"
        monkeypatch.setattr("proofmend.analysis.jedi_client._REFERENCE_SECONDS", 0)
        assert "(partial" in await use("find_references", path="lib.py", line=1, name="Line")
    assert set(psutil.Process().children()) <= before


async def test_what_a_command_changes_joins_the_draft_unless_it_is_ignored(use, project):
    before = project.contents()
    command = "sed -i 's/> FREE/>= FREE/' shop/shipping.py; rm old.py; echo x > new.sh; chmod +x new.sh; echo x > a.log"
    said = await use("run_command", command=f"{command}; printf '\\0' > blob; python -c 'import shop.cart'; exit 3")
    assert "status 3" in said
    assert said.endswith("It changed: new.sh, old.py, shop/shipping.py")
    assert (use.working_copy.draft["old.py"].new, use.working_copy.draft["new.sh"].executable) == (None, True)
    assert await use("run_tests") == "Tests: 5 passed."
    assert project.contents() == before


async def test_a_command_never_takes_back_what_the_user_saved_meanwhile(use, project):
    project.edit("shop/cart.py", "class Line:", "class Line:  # mine")
    assert "undone" in await use("run_command", command="echo '# theirs' >> shop/cart.py")
    assert not use.working_copy.draft


async def test_a_command_is_stopped_at_its_time_limit(use):
    assert await use("run_command", command="echo begun; sleep 100", timeout=1) == "begun\nIt was stopped after 1 s."


async def test_running_tests_shows_the_failure_with_its_values(use):
    said = await use("run_tests", tests=["tests/test_cart.py::test_free_shipping_starts_at_fifty"])
    assert said.startswith("Tests: 1 failed.")
    assert "cart=Cart(lines=[Line(name='teapot'" in said
    assert "Did you mean" in await use("run_tests", tests=["tests/test_cart.py::test_free_shipping"], fails=True)
