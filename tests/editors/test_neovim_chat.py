"""The chat panel, in a real Neovim with the real server."""

import re
import threading

from tests.editors.fees import HEADER, RIGHT, SETTINGS
from tests.editors.neovim import Neovim
from tests.support.fake_provider import Reply, call, run, thinking
from tests.support.images import picture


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
        assert ("\n  42\n" in shown, "Let me think." in shown) == (True, False)
        nvim.keys("<C-w>kgg/▸ thinking<CR><CR>")
        nvim.sees("chat", "Let me think.")
        assert not nvim.lua("vim.api.nvim_eval_statusline(vim.wo.statusline, {}) return vim.g.ran")

        nvim.stop()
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


def test_a_turn_is_steered_and_what_is_queued_outlives_a_cancel_and_a_crash(fees, model):
    is_queued = threading.Event()

    def once_queued(request):
        is_queued.wait(120)
        return [run("echo first; echo last; exit 3")]

    model.will(
        [call("set_todos", todos=[{"text": "Name the currency", "status": "doing"}]), HEADER],
        once_queued,
        [RIGHT],
        Reply(["So far"], fault="stall"),
        Reply(["Further"], fault="stall"),
    )
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("edit fees.py")
        nvim.say("Tidy up.")
        assert "● Name the currency" in nvim.sees("chat", "fees.py  +1 -0\n  @@ -1,3 +1,4 @@\n  +# In euros.\n")
        nvim.until(lambda: model.requests[1:])
        nvim.say("Fifty is free.")
        assert "● 1 of 1: Name the currency" in nvim.sees("chat", "Queued for its next step:\n⋯ Fifty is free.")
        nvim.keys("gd")
        assert ">=" not in nvim.sees("draft", "+# In euros.")
        is_queued.set()
        nvim.sees("chat", "1 Once")
        nvim.say("y")
        shown = nvim.sees("chat", "So far")
        assert re.search(r"exited with status 3\n  first\n  last\n(?s:.*)> Fifty is free\.\n", shown)
        assert ("Queued" in shown, "Fifty is free." in str(model.requests[2]["messages"][-1])) == (False, True)
        nvim.sees("draft", "+    if total >= FREE_FROM:")

        nvim.say("Round it.")
        nvim.sees("chat", "⋯ Round it.")
        nvim.stop()
        nvim.sees("chat", "Queued, and not sent yet:\n⋯ Round it.")
        nvim.keys("gb")
        nvim.sees("input", "Round it.")
        nvim.say(" Upwards.")
        assert "Queued" not in nvim.sees("chat", "Further")
        nvim.say("And be brief.")
        nvim.sees("chat", "⋯ And be brief.")
        nvim.kill_server()
        nvim.sees("chat", "Queued, and not sent yet:\n⋯ And be brief.")

    model.will(["Done."])
    with Neovim(fees.root, settings=SETTINGS) as nvim:
        nvim.command("Proofmend draft")
        nvim.sees("draft", "+# In euros.")
        nvim.command("Proofmend continue")
        nvim.until(lambda: "And be brief." in str(model.requests[-1]["messages"]))
    assert "Round it. Upwards." in str(model.requests[4]["messages"][-1])


def test_a_conversation_is_rewound_and_takes_commands_and_an_image(fees, model, monkeypatch, tmp_path):
    monkeypatch.setenv("ANTHROPIC_API_KEY", model.KEY)
    model.will(["One."], [HEADER], Reply(["Two."], fault="stall"), ["Three."])
    (tmp_path / "my plot.png").write_bytes(picture())
    with Neovim(fees.root, settings={"model": "claude-sonnet-4-5"}) as nvim:
        nvim.command("edit fees.py")
        nvim.say("/ask First?")
        nvim.sees("chat", "1 Yes")
        nvim.say("yes")
        nvim.sees("chat", "One.")
        nvim.until_idle()
        nvim.say("/edit Second?")
        nvim.sees("chat", "Two.")
        nvim.stop()
        nvim.sees("chat", "Cancelled.")
        nvim.say("!head -1 fees.py")
        nvim.sees("chat", "$ head -1 fees.py\n  # In euros.\n")
        nvim.until_idle()
        nvim.keys("gd")
        nvim.sees("draft", "+# In euros.")
        nvim.confirm("<C-w>p<C-w>kgg/edit_file<CR>gr", 'Go back to before "Second?"', True)
        nvim.sees("input", "Second?")
        assert re.findall(r"One\.|Two\.|Second|euros|Continue", nvim.window("chat")) == ["One."]
        nvim.sees("draft", "Nothing has been changed")

        nvim.command(f"Proofmend image {tmp_path}/my plot.png")
        nvim.sees("input", 'plot.png"')
        nvim.say("")
        nvim.sees("chat", "Three.")
        sent = str(model.requests[-1]["messages"])
        assert ("image/png" in sent, "One." in sent, "euros" in sent) == (True, True, False)
        nvim.until_idle()

        nvim.say("/context")
        nvim.sees("chat", "The context holds")
        nvim.say("/nothing")
        nvim.is_told("There is no command /nothing")
        nvim.sees("input", "/nothing")
        nvim.keys("cc/model<C-s>")
        nvim.pick("haiku")
        nvim.until(lambda: "haiku" in nvim.window("chat").partition("\n")[0])
        nvim.say("/clear")
        nvim.sees("chat", "Ask about the project")
        nvim.say("/resume")
        nvim.pick("First?")
        nvim.sees("chat", "Three.")
