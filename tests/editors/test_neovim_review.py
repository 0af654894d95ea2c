"""The review of a proposal, in a real Neovim with the real server."""

import re
import threading

import pytest

from tests.behaviour.support import PLENTY
from tests.editors.fees import HEADER, RIGHT, SETTINGS, log_fix
from tests.editors.neovim import Neovim
from tests.support.fake_provider import call, edit, propose
from tests.support.long_suite import LongSuite


@pytest.mark.usefixtures("bubblewrap")
def test_differences_join_the_review_and_are_answered_and_the_users_changes_are_checked(fees):
    fees.commit()
    with Neovim(fees.root, settings={"model": "none", "compareBudget": PLENTY}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend check")
        nvim.is_told("No file has changed")
        nvim.command("Proofmend fix")
        nvim.sees("review", "all 2 tests ran, 1 of 1 changed line ran")
        window = nvim.eval("win_getid()")
        assert nvim.eval("bufname()") == "Proofmend (proposed fees.py)"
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
        nvim.sees("review", "Tidied.")
        nvim.until_idle()
        listing = nvim.sees("review", "Tidied.")
        assert re.findall(r"(?m)^. (\w.+?)  (.+)$", listing.partition("\n\n")[0].partition("\n")[2]) == [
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
        assert (nvim.eval("&tabstop"), fees.contents()) == (4, before)  # Markdown's, not the modeline's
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


def test_the_proposed_side_is_edited_and_tested_again_before_it_can_be_accepted(fees):
    before, conversation = (fees / "fees.py").read_text(), log_fix(fees)
    with Neovim(fees.root, settings={"model": "none"}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend review")
        nvim.sees("review", "verified")
        nvim.keys(":%s/>=/<lt>/<CR>")
        assert "verified" not in nvim.sees("review", "edited, not tested")
        nvim.keys("q")
        nvim.is_told("with your edits")
        nvim.command("Proofmend accept")
        nvim.is_told("First test your edits")
        nvim.sees("proposed", "total < FREE_FROM")
        nvim.command("write")
        nvim.sees("review", "failed: 0 of 1 fixed, 1 broken")
        nvim.until_idle()

        nvim.keys("ggOMISTAKE<Esc>:edit!<CR>")
        nvim.until(lambda: "MISTAKE" not in nvim.window("proposed") and "failed" in nvim.window("review"))
        nvim.keys(":%s/total <lt> FREE_FROM/FREE_FROM <lt>= total/<CR>\\y")
        nvim.is_told("Your edits are tested first")
        nvim.sees("review", "verified: 1 of 1 fixed, all 2 tests ran")
        nvim.until_idle()
        assert (fees / "fees.py").read_text() == before
        nvim.keys("\\y")
        edited = before.replace("total > FREE_FROM", "FREE_FROM <= total")
        nvim.until(lambda: (fees / "fees.py").read_text() == edited)
        nvim.command("Proofmend")
        nvim.sees("chat", "fees.py  edited by you")
        assert conversation not in nvim.eval("execute('ls!')")


def test_edits_of_a_proposal_are_never_lost_unasked(fees):
    log_fix(fees)
    with Neovim(fees.root, settings={"model": "none"}) as nvim:
        nvim.command("edit fees.py<CR>:Proofmend review")
        nvim.sees("review", "verified")
        nvim.keys("A  # mine<Esc>\\r")
        nvim.is_told("First test your edits of this file")
        nvim.confirm("\\n", "Reject your edits of fees.py too?", False)
        nvim.command("Proofmend reject")
        kept = re.search(r":buffer (\d+)", nvim.is_told("Your text is kept"))[1]
        assert "    if total >= FREE_FROM:  # mine" in nvim.eval(f"getbufline({kept}, 1, '$')")
        assert nvim.eval("tabpagenr('$')") == 1
