"""The commands, in a real Neovim with the real server. Starting those is slow, so each test is a long story."""

import re
import shutil
import sys

from tests.editors.fees import SETTINGS
from tests.editors.neovim import PLUGIN, Neovim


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
        nvim.sees("chat", "proofmend setup")
        nvim.sees("input", "Hello?")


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


def test_a_message_that_comes_during_typing_is_not_hidden_by_the_name_of_the_mode(tmp_path):
    with Neovim(tmp_path) as nvim:
        nvim.lua("vim.notify = _G.own_notify")
        nvim.keys("i")
        nvim.until(lambda: nvim.mode == "i")
        nvim.lua("require('proofmend.ui.message').warn('Look.')")
        nvim.sees("message", "Look.")
        assert nvim.mode == "i"
