"""The Neovim plugin, in a real Neovim with the real server. Starting those is slow, so each test is a long story."""

import os
import re
import shutil
import signal
import sys
import threading

import pytest

from tests.behaviour.support import PLENTY
from tests.editors.neovim import PLUGIN, Neovim
from tests.support.fake_provider import Reply, call, edit, propose, run, thinking
from tests.support.long_suite import LongSuite

FILES = """
--- pyproject.toml
--- fees.py
FREE_FROM = 50


def fee(total):
    if total > FREE_FROM:
        return 0
    return 5
--- test_fees.py
from fees import fee


def test_free():
    assert fee(50) == 0


def test_paid():
    assert fee(49) == 5
"""
RIGHT = edit("fees.py", "total > FREE_FROM", "total >= FREE_FROM")
HEADER = edit("fees.py", "FREE_FROM = 50", "# In euros.\nFREE_FROM = 50")
SETTINGS = {"model": "llamacpp:small", "ask": ["run_command"]}


@pytest.fixture
def fees(project, model, monkeypatch):
    monkeypatch.setenv("LLAMA_BASE_URL", model.url)
    monkeypatch.setenv("LLAMA_API_KEY", model.KEY)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    return project.write(FILES)


def test_the_breaking_commit_is_found_from_a_code_action_and_then_fixed(fees):
    fees.edit("fees.py", "total > FREE", "total >= FREE").commit().edit("fees.py", ">= FREE", "> FREE")
    fees.git("commit", "-qam", "Tidy the fee")
    with Neovim(fees.root) as nvim:
        nvim.command("edit +5 test_fees.py")
        nvim.command("Proofmend run")
        nvim.until(lambda: "Fix failing test" in nvim.lenses)
        nvim.keys("gra")
        nvim.pick("Find the breaking commit")
        assert '"Tidy the fee"' in nvim.is_told("test_free broke in")
        nvim.until(lambda: "+    if total > FREE_FROM:" in nvim.eval("getline(1, '$')"))
        nvim.command("Proofmend bisect-fix test_free")
        nvim.sees("review", "verified")
        nvim.keys("\\a")
        nvim.until(lambda: "total >= FREE_FROM" in (fees / "fees.py").read_text())
        nvim.sees("chat", "test_free broke in")


def test_with_no_model_a_fix_is_rejected_then_accepted_and_undone(fees):
    source = fees / "fees.py"
    source.write_bytes(before := source.read_bytes().replace(b"\n", b"\r\n").rstrip())
    with Neovim(fees.root) as nvim:
        nvim.command("autocmd BufWritePre * call setline(1, '# formatted')")
        nvim.command("edit +5 test_fees.py")
        nvim.until(lambda: "Fix if failing" in nvim.lenses)
        nvim.keys("gra")
        nvim.pick("Fix failing test")
        assert "no model calls" in nvim.sees("review", "verified: 1 of 1 fixed, all 2 tests ran")
        assert "total > FREE_FROM" in nvim.window("yours")
        assert nvim.eval("[getline('.'), &diff, &syntax]") == ["    if total >= FREE_FROM:", 1, "python"]
        nvim.keys("\\n")
        nvim.is_told("Rejected")
        assert (nvim.eval("[tabpagenr('$'), bufname()]"), source.read_bytes()) == ([1, "test_fees.py"], before)

        nvim.until(lambda: "Fix failing test" in nvim.lenses)
        nvim.command("4 | lua vim.lsp.codelens.run()")
        nvim.pick("Fix failing test")
        nvim.sees("review", "verified")
        nvim.keys("q")
        nvim.is_told("still waiting")
        nvim.command("Proofmend review")
        nvim.sees("review", "verified")
        nvim.keys("\\a")
        nvim.until(lambda: "Fix failing test" not in nvim.lenses and source.read_bytes() != before)
        assert source.read_bytes() == before.replace(b">", b">=")
        nvim.is_told("Changed fees.py.")
        nvim.keys(":edit fees.py<CR>u")
        nvim.until(lambda: "total > FREE_FROM" in nvim.text("fees.py"))
        nvim.keys("<C-r>:Proofmend undo<CR>")
        nvim.is_told("Undone in fees.py")
        assert source.read_bytes() == before

        nvim.keys(":Proofmend new<CR>Hello?<C-s>")
        nvim.sees("chat", "Set ANTHROPIC_API_KEY")
        nvim.sees("input", "Hello?")


@pytest.mark.usefixtures("bubblewrap")
def test_differences_join_the_review_and_are_answered_and_the_users_changes_are_checked(fees):
    fees.commit()
    with Neovim(fees.root, settings={"model": "none", "compareBudget": PLENTY}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend check")
        nvim.is_told("No file has changed")
        nvim.command("Proofmend fix")
        nvim.sees("review", "all 2 tests ran, 1 of 1 changed line ran")
        window = nvim.eval("win_getid()")
        nvim.until(lambda: "as the tests ask: fee(50) was 5, now 0" in nvim.marks("proposed"))
        assert (nvim.eval("win_getid()"), "Comparing" in nvim.window("review")) == (window, False)
        nvim.keys("\\y")
        nvim.is_told("Changed fees.py.")
        nvim.until_idle()

        nvim.keys("4Goif total <lt> 1:<CR>raise ValueError<Esc>:Proofmend check<CR>")
        shown = nvim.sees("chat", "Your changes")
        assert "was 5, now raises ValueError" in shown
        assert ("in fees.py (line 6)" in shown, "accepted" in shown.partition("Your changes")[2]) == (True, False)
        nvim.until(
            lambda: "not-run" in nvim.lua("return vim.tbl_map(function(d) return d.code end, vim.diagnostic.get())")
        )
        nvim.until_idle()
        nvim.command("Proofmend add-test")
        nvim.sees("proposed", "pytest.raises(ValueError")
        nvim.keys("\\n")
        nvim.is_told("Rejected")


@pytest.mark.usefixtures("bubblewrap")
def test_a_difference_stands_below_its_hunk_where_the_old_behaviour_can_be_kept(fees, model):
    guard = "    if total < 1:\n        raise ValueError\n"
    model.will(
        [RIGHT, edit("fees.py", "    return 5", f"{guard}    return 5"), propose("First.")],
        [propose("It is meant.")],
        [edit("fees.py", guard, ""), propose("Without the guard.")],
    )
    with Neovim(fees.root, settings=SETTINGS | {"compareBudget": PLENTY}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend fix")
        nvim.sees("review", "Also changes")
        marks = nvim.until(lambda: nvim.marks("proposed"))
        assert re.search(r"8:  ← not run\n8: ! fee\(.*\) was 5, now raises ValueError.*\n8: .*Keep the old", marks)
        nvim.until_idle()
        nvim.keys("\\k")
        assert "Also changes" not in nvim.sees("review", "Without the guard.")


def test_hunks_and_files_are_decided_one_by_one(fees, model):
    fees.write("--- old.py\na = 1\nb = 2\n--- junk.txt\nJunk.\n--- keep.txt\nKeep.\n")
    before = fees.contents()
    model.will(
        [
            HEADER,
            RIGHT,
            call("move_file", path="old.py", destination="new.py"),
            call("write_file", path="notes/a b%.md", content="# Notes\n\nvim: set tabstop=3:\n"),
            call("delete_file", path="junk.txt"),
            call("delete_file", path="keep.txt"),
            propose("Tidied."),
        ],
        [propose("Tidied.")],
    )
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("edit old.py")
        nvim.command("Proofmend chat Tidy up.")
        listing = nvim.sees("review", "Tidied.")
        assert re.findall(r"(?m)^. (.+?)  (.+)$", listing.partition("\n\n")[2]) == [
            ("fees.py", "2 hunks"),
            ("junk.txt", "deleted"),
            ("keep.txt", "deleted"),
            ("new.py", "moved from old.py"),
            ("notes/a b%.md", "added"),
        ]
        nvim.keys("]c\\r")
        assert "total > FREE_FROM" in nvim.sees("proposed", "1 hunk")
        nvim.keys("\\a")
        nvim.sees("proposed", "junk.txt")
        nvim.keys("]f\\R")
        nvim.sees("proposed", "new.py")
        nvim.keys("]f")
        nvim.sees("proposed", "notes/a b%.md")
        assert (nvim.eval("&tabstop"), fees.contents()) == (8, before)
        nvim.keys("\\y")
        assert "partly accepted" in nvim.sees("chat", "What you accepted\n✗ failed: 0 of 1 fixed")
        nvim.until_idle()
        assert {p.name: data for p, (data, _) in fees.contents().items() if before.get(p, [0])[0] != data} == {
            "fees.py": b"# In euros.\n" + before[fees / "fees.py"][0],
            "new.py": b"a = 1\nb = 2\n",
            "a b%.md": b"# Notes\n\nvim: set tabstop=3:\n",
        }
        assert {path.name for path in before.keys() - fees.contents().keys()} == {"old.py", "junk.txt"}
        assert nvim.eval("[winnr('$'), &buftype]") == [3, ""]
        nvim.command("Proofmend undo")
        nvim.is_told("Undone")
        assert fees.contents() == before


def test_typing_is_neither_interrupted_nor_lost(fees, model):
    fees.write("--- rates.txt\nsaved\n")
    is_typing, suite = threading.Event(), LongSuite(fees, "fees.py", ">=")

    def once_typing(request):
        is_typing.wait(60)
        return [RIGHT, propose()]

    model.will([call("read_file", path="rates.txt")], once_typing, ["Because."])
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.keys(":edit rates.txt<CR>Inot <Esc>:edit fees.py<CR>:Proofmend fix<CR>A  # one")
        nvim.until(lambda: "# one" in nvim.text("fees.py"))
        assert "Fix the failing tests" in nvim.sees("progress", "tokens")
        is_typing.set()
        nvim.sees("progress", "The review opens when you stop typing")
        assert "not saved" in model.requests[1]["messages"][-1]["content"]
        assert (nvim.mode, nvim.eval("tabpagenr('$')")) == ("i", 1)
        nvim.keys(", two<Esc>")
        nvim.sees("review", "still being checked: 1 of 1 fixed, only 2 of 3 tests ran")
        suite.passes()
        assert "still" not in nvim.sees("review", "verified: 1 of 1 fixed, all 3 tests ran")
        nvim.until_idle()
        nvim.command("Proofmend chat Why?")
        nvim.sees("chat", "Because.")
        assert nvim.eval("[tabpagenr('$'), bufname()]") == [1, "fees.py"]
        nvim.until_idle()
        nvim.command("Proofmend review")
        nvim.sees("review", "verified")
        nvim.keys("gTA, three<Esc>gt\\y")
        nvim.is_told("Save fees.py")
        assert nvim.text("fees.py").startswith("FREE_FROM = 50  # one, two, three\n")
        assert "total >= FREE_FROM" in nvim.text("fees.py")
        nvim.keys("u")
        nvim.until(lambda: "total > FREE_FROM" in nvim.text("fees.py"))
        assert "three" in nvim.text("fees.py")
    assert (fees / "fees.py").read_text().startswith("FREE_FROM = 50\n")


def test_a_chat_with_approvals_is_cancelled_outlives_a_crash_and_is_found_again(fees, model):
    model.will(
        [thinking("Let me think."), "I will **look**.", run("echo $((6 * 7))")],
        [run("echo two")],
        Reply(["So far"], fault="stall"),
        Reply(["Further"], fault="stall"),
        ["See `fees.py:5`."],
    )
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.keys(":edit fees.py<CR>4GVj:Proofmend<CR>")
        nvim.sees("input", "fees.py:4-5")
        nvim.sees("chat", "It uses llamacpp:small")
        nvim.keys("<S-Tab>")
        nvim.sees("input", " ask ")
        nvim.keys("/ini")
        nvim.until(lambda: [item["abbr"] for item in nvim.eval("complete_info().items")] == ["/init"])
        nvim.keys("<C-e><C-u><S-Tab><S-Tab>Why %{execute('let g:ran=1')}<CR>in @test_f")
        nvim.until(lambda: nvim.eval("pumvisible()"))
        nvim.keys("<C-n>?<C-s>")
        shown = nvim.sees("chat", "1 Once")
        assert "in @test_fees.py?\n\n▸ thinking\n\nI will **look**." in shown
        assert "selection in fees.py\n4|def fee(total):\n5|" in model.requests[0]["messages"][1]["content"]
        nvim.keys("<C-w>h")
        nvim.sees("chat", ":Proofmend comes here to answer")
        nvim.command("Proofmend")
        nvim.until(lambda: "comes here" not in nvim.window("chat"))
        nvim.keys("1")
        nvim.sees("chat", "echo two")
        nvim.keys("iNot that.<C-s>")
        shown = nvim.sees("chat", "So far")
        assert "Not that." in model.requests[2]["messages"][-1]["content"]
        assert re.match(r" llamacpp:small +\$.* tokens", shown)
        assert ("42" in shown, "Let me think." in shown) == (False, False)
        nvim.keys("<C-w>kgg/▸ run_command<CR><CR>")
        nvim.sees("chat", "\n  42")
        assert not nvim.lua("vim.api.nvim_eval_statusline(vim.wo.statusline, {}) return vim.g.ran")

        nvim.keys("<C-c>")
        assert "Cancelled." in nvim.sees("chat", "Continue")
        nvim.keys("G<CR>")
        nvim.sees("chat", "Further")
        (server,) = nvim.lua("return vim.api.nvim_get_proc_children(vim.fn.getpid())")
        os.kill(server, signal.SIGKILL)
        nvim.is_told("started again")
        nvim.until(lambda: "Further" not in (shown := nvim.window("chat")) and "Continue" in shown)
        nvim.command("Proofmend continue")
        nvim.sees("chat", "See `fees.py:5`.")
        nvim.until_idle()

    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("Proofmend")
        shown = nvim.sees("chat", "See `fees.py:5`.")
        assert ("> Once" in shown, "> Not that." in shown, "Continue" in shown) == (True, True, False)
        nvim.keys("<Esc>gn")
        nvim.sees("chat", "Ask about the project")
        nvim.keys("<Esc>gh")
        nvim.pick("Why")
        nvim.sees("chat", "See `fees.py:5`.")
        nvim.keys("<C-w>k/fees.py:5<CR><CR>")
        nvim.until(lambda: nvim.eval("[expand('%:t'), line('.')]") == ["fees.py", 5])


def test_further_actions_send_what_they_are_about(fees, model):
    model.will(lambda request: [f"Reply {len(model.requests)}."])
    lint = "{ lnum = 6, col = 0, message = 'Magic number', source = 'lint', code = 'M1' }"
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("edit +7 fees.py")
        nvim.command(f"lua vim.diagnostic.set(vim.api.nvim_create_namespace('lint'), 0, {{ {lint} }})")
        nvim.keys(":nmap Q <lt>Plug>(proofmend-diagnostic)<CR>Q")
        assert "Magic number (lint M1)" in nvim.sees("chat", "Reply 1.")
        nvim.until_idle()
        nvim.keys("Vgra")
        nvim.pick("Edit the selection")
        nvim.keys("Name it.<CR>")
        assert "In the selected lines: Name it." in nvim.sees("chat", "Reply 2.")
        nvim.until_idle()
        nvim.keys("<Esc>:Proofmend traceback<CR>Traceback:<CR>KeyError<C-s>")
        assert "Traceback:\n  KeyError" in nvim.sees("chat", "Reply 3.")
        nvim.until_idle()
        nvim.command("Proofmend explain test_fees.py::test_free")
        nvim.sees("evidence", "total > FREE_FROM")
        nvim.keys("q:Proofmend suspects<CR>")
        nvim.until(lambda: nvim.eval("getline('.')").startswith("fees.py|4 col 1| fee(total=50) -> 5 (the test"))
        nvim.keys("<CR>")
        nvim.until(lambda: nvim.eval("[expand('%:t'), line('.')]") == ["fees.py", 4])
        nvim.command("checkhealth proofmend")
        nvim.until(lambda: "The model is llamacpp:small" in nvim.text("health://"))


def test_a_server_that_is_missing_or_broken_leads_to_the_next_step(fees):
    with Neovim(fees.root, cmd=["no-such-server"], lens=False) as nvim:
        nvim.command("edit fees.py")
        assert "uv tool install" in nvim.is_told("`no-such-server` was not found")
        nvim.command("checkhealth proofmend")
        nvim.until(lambda: "`no-such-server` was not found" in nvim.text("health://"))
        assert "vim.g.proofmend.lens is not an option" in nvim.text("health://")
        nvim.lua("vim.g.proofmend = { cmd = ... }", [sys.executable, "-c", "raise SystemExit(1)"])
        nvim.command("Proofmend fix")
        nvim.is_told("could not start. See `:checkhealth proofmend`")


def test_the_help_covers_every_subcommand_and_its_tags_are_current(tmp_path):
    shutil.copy(PLUGIN / "doc/proofmend.txt", tmp_path)
    manual = (tmp_path / "proofmend.txt").read_text("utf-8")
    with Neovim(tmp_path) as nvim:
        subcommands = set(nvim.eval("getcompletion('Proofmend ', 'cmdline')"))
        assert subcommands == set(re.findall(r"(?m)^:\S*Proofmend (\S+)", manual))
        unmapped = {name for name in subcommands if not nvim.eval(f"maparg('<Plug>(proofmend-{name})', 'x')")}
        assert unmapped == {"mode", "trust", "restart"}
        assert nvim.eval("getcompletion('Proofmend mode p', 'cmdline')") == ["plan"]
        nvim.lua("vim.cmd.helptags('.') vim.cmd.help('proofmend-review')")
        assert nvim.eval("expand('%:t')") == "proofmend.txt"
    assert (tmp_path / "tags").read_text() == (PLUGIN / "doc/tags").read_text()
