"""What Neovim shows stays true, whatever the user does after a proposal."""

import json

from tests.editors.fees import FAILING, RIGHT, SETTINGS, log_fix
from tests.editors.neovim import Neovim
from tests.support.fake_provider import Reply, call, propose
from tests.support.repository import with_own_git_settings


def test_a_part_that_fails_is_told_of_and_the_cursor_is_where_undo_works(fees):
    log_fix(fees.write("--- rates.py\nRATE = 1\n"), {"rates.py": (b"1", b"2")})
    with Neovim(fees.root, settings={"model": "none"}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend review")
        nvim.sees("proposed", "fees.py")
        nvim.keys("\\R")
        nvim.sees("proposed", "rates.py")
        assert not nvim.window("chat")
        nvim.keys("\\A")
        nvim.is_told("What you accepted has failed")
        nvim.sees("chat", "What you accepted\n✗ failed: 0 of 1 fixed")
        nvim.until_idle()
        assert nvim.eval("[expand('%:t'), getline('.')]") == ["rates.py", "RATE = 2"]
        assert not nvim.lua("return table.concat(said):find('What you accepted')")
        nvim.keys("u")
        assert "Proposal undone" in nvim.sees("chat", "What you accepted undone")


def test_the_card_and_the_mark_follow_undo_redo_a_commit_and_a_restart(fees, monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    fees.commit().write(f"--- .pytest_cache/v/cache/lastfailed\n{json.dumps({FAILING: True})}\n")
    log_fix(fees)
    with Neovim(fees.root, settings={"model": "none"}) as nvim:
        nvim.command("set undofile | edit test_fees.py | edit fees.py")
        nvim.until(lambda: nvim.failures and nvim.status == "● Proposal waiting: ✓ verified")
        nvim.command("Proofmend new")
        nvim.sees("chat", "A proposal is waiting")
        assert nvim.status == "● Proposal waiting: ✓ verified"
        nvim.keys("<Esc><C-w>k/Review it<CR><CR>")
        nvim.sees("review", "verified")
        nvim.keys("\\y")
        nvim.sees("chat", "Proposal accepted")
        nvim.until(lambda: not (nvim.failures or nvim.status))

        nvim.keys("<C-w>tu")
        assert "Commit it" not in nvim.sees("chat", "Proposal undone")
        nvim.until(lambda: nvim.failures)
        nvim.keys("<C-r>:write<CR>")
        nvim.sees("chat", "Proposal accepted")
        nvim.until(lambda: not nvim.failures)

        nvim.command("Proofmend commit")
        nvim.until(lambda: nvim.eval("&filetype") == "gitcommit")
        nvim.keys("ccShip fifty for free<Esc>:wq<CR>")
        assert "Commit it" not in nvim.sees("chat", "Ship fifty for free")
        assert fees.git("log", "-1", "--format=%s").strip() == b"Ship fifty for free"

    with Neovim(fees.root, settings={"model": "none"}) as nvim:
        nvim.command("edit test_fees.py")
        assert ("Fix failing test" in nvim.until(lambda: nvim.lenses), nvim.failures) == (False, [])
        nvim.command("Proofmend undo")
        nvim.until(lambda: nvim.failures)
        nvim.command("Proofmend")
        assert "Ship fifty for free" in nvim.sees("chat", "Proposal undone")


def test_after_a_refused_merge_a_new_fix_is_made_and_a_cancelled_one_marks_its_test(fees, model):
    read = call("read_file", path="fees.py")
    model.will(["I will read it.", read], Reply(["So far"], fault="stall"), [RIGHT, propose("Made afresh.")])
    log_fix(fees)
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("edit test_fees.py | edit fees.py<CR>:Proofmend review")
        nvim.sees("review", "verified")
        nvim.keys("gT5GA  # mine<Esc>gt\\y")
        assert "verified" not in nvim.sees("chat", "Proposal withdrawn")
        nvim.sees("chat", "Try again")
        assert (nvim.status, nvim.failures) == ("", [])

        nvim.command("Proofmend continue")
        nvim.sees("chat", "So far")
        nvim.command("Proofmend cancel")
        nvim.sees("chat", "Cancelled.")
        nvim.until(lambda: "assert 5 == 0" in "".join(nvim.failures))
        nvim.kill_server()
        nvim.until(lambda: "So far" not in nvim.window("chat"))
        assert "I will read it.\n\n▸ read_file" in nvim.window("chat")

        nvim.command("Proofmend continue")
        nvim.sees("review", "Made afresh.")
        nvim.sees("proposed", "total >= FREE_FROM:  # mine")
        nvim.keys("q")

        model.will([read])
        nvim.lua("require('proofmend').setup({ settings = { maxSteps = 1 } })")
        nvim.command("Proofmend new Read it.")
        nvim.sees("chat", "the maxSteps setting")
