"""The chat panel, in a real Neovim with the real server."""

import re

from tests.editors.fees import SETTINGS
from tests.editors.neovim import Neovim
from tests.support.fake_provider import Reply, run, thinking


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
        nvim.kill_server()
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
