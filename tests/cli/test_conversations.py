"""`run`, `chat`, `history` and `resume`, as commands."""

import json

import pytest

from tests.support.cli import run_json
from tests.support.fake_provider import Refusal, Reply, call, edit, propose, run
from tests.support.repository import accept, with_own_git_settings
from tests.support.terminal import Keyboard, in_a_terminal

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
MODEL = ("--model", "openai:gpt-5")  # its client loads in a moment


@pytest.fixture
def shop(project):
    return project.copy_example()


def test_an_answer_goes_to_stdout_and_its_escapes_do_nothing(shop, model):
    model.will([call("list_files")], ["It is a \x1b]0;title\x07shop."])
    done = shop.main("run", "-", "--mode", "ask", *MODEL, given="What is this?")
    assert (done.returncode, done.stdout.split("\n")[0]) == (0, r"It is a \x1b]0;title\x07shop.")
    assert "Asking gpt-5  ($0.00" in done.stderr
    assert model.requests[0]["messages"][1]["content"].endswith("What is this?")


def test_work_that_a_limit_cut_off_is_listed_resumed_and_only_then_applied(shop, model):
    model.will([RIGHT], ["Done."])
    first = run_json(shop, "run", "Make", "50 free.", "--max-steps", "1", "--apply", *MODEL)
    assert (first["verdict"], first["applied"], "--max-steps" in first["halted"]) == ("verified", False, True)
    assert first["status"] == 1
    (entry,) = run_json(shop, "history")["conversations"]
    assert (entry["id"], entry["title"], entry["state"]) == (first["id"], "Make 50 free.", "proposed")

    assert run_json(shop, "resume", first["id"][-4:], "--apply", cwd="..")["applied"]
    assert ">= FREE_FROM" in (shop / "shop/shipping.py").read_text()
    shown = shop.main("history", first["id"]).stdout
    assert ("> edit_file shop/shipping.py" in shown, "answer: accepted" in shown) == (True, True)
    shop.main("history", first["id"], "--delete")
    assert run_json(shop, "resume", first["id"])["error"]["code"] == "unknown-conversation"


def test_a_cap_on_cost_ends_a_task_with_nothing_to_show_as_unfinished(shop, model):
    model.will([call("list_files")])
    done = shop.main("run", "Look.", "--max-cost", "0.0001", *MODEL)
    assert (done.returncode, len(model.requests)) == (1, 1)
    assert "limit of $0.0001 (--max-cost). `proofmend resume " in done.stdout


def test_a_fix_is_answered_in_words_at_its_question(shop, model):
    model.will(
        [RIGHT, propose()], [edit("shop/shipping.py", "subtotal >= FREE_FROM", "FREE_FROM <= subtotal"), propose()]
    )
    typed = iter([b"put the constant first\n", b"y\n"])
    status, _ = in_a_terminal(shop, "fix", *MODEL, answers={"what to change:": lambda: next(typed)})
    assert (status, "FREE_FROM <= subtotal" in (shop / "shop/shipping.py").read_text()) == (0, True)


def test_a_chat_with_a_paste_an_interruption_an_approval_and_an_undo(shop, model):
    before = shop.contents()
    model.will(Reply(["Let me"], fault="stall"), [run("echo hello")], [RIGHT, propose()])
    with Keyboard(shop, "chat", "--ask", "run_command", *MODEL) as keys:
        keys.answer("edit>", "\x1b[200~two\nlines\x1b[201~\r")
        keys.answer("Let me", "\x03")
        keys.wait_for("/continue goes on with it")
        keys.answer("edit>", "/continue\r")
        keys.answer("a reason to refuse:", "o\n")
        keys.wait_for("verified")
        keys.answer("edit>", "y\r")
        keys.wait_for("Applied to shop/shipping.py")
        keys.answer("edit>", "/undo\r")
        keys.wait_for("Undone")
        keys.answer("edit>", "/ask\r")
        keys.answer("ask>", "\x04")
    assert (keys.status, shop.contents()) == (0, before)
    assert model.requests[0]["messages"][1]["content"].endswith("two\nlines")
    assert model.requests[-1]["messages"][-1]["content"].startswith("hello")


def test_an_approval_that_was_pending_at_a_kill_is_put_again(shop, model):
    model.will([run("echo hello")], ["Greeted."])
    with Keyboard(shop, "run", "Greet.", "--ask", "run_command", *MODEL) as keys:
        keys.wait_for("a reason to refuse:")
        keys.process.kill()
    assert run_json(shop, "history")["conversations"][0]["state"] == "asking"
    with Keyboard(shop, "resume") as keys:
        keys.wait_for("echo hello")
        keys.answer("a reason to refuse:", "not now\n")
        keys.answer("edit>", "/quit\r")
    assert (len(model.requests), model.requests[-1]["messages"][-1]["content"][-7:]) == (2, "not now")


def test_a_chat_from_a_pipe_takes_a_message_a_line_and_survives_mistakes(shop, model):
    model.will(["One."], ["Two."])
    done = shop.main("chat", *MODEL, given="First?\n/nonsense\n/accept\n/model no:such\n/usr/bin is what?\n/cost\n")
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("One.", "Two.", "2 calls"))
    assert done.stderr.count("error: ") == 3


@pytest.mark.parametrize(
    "arguments", [["run", "Go."], ["chat"], ["resume"], ["resume", "nope"], ["history", "--delete"]]
)
def test_what_cannot_be_done_is_a_wrong_call(shop, arguments):
    done = shop.main(*arguments)
    assert (done.returncode, done.stderr[:7]) == (2, "error: ")


def test_a_chat_commits_what_was_applied(project, model, monkeypatch, tmp_path):
    with_own_git_settings(monkeypatch, tmp_path)
    project.write("--- a\nold\n--- b\nold\n").commit().edit("b", "old", "mine")
    accept(project.root, {"a": (b"old", b"new")})
    done = project.main("chat", *MODEL, given="/commit Renew a\n/commit\n")
    assert project.git("show", "--format=%s", "--name-only").split() == [b"Renew", b"a", b"a"]
    assert ("Committed " in done.stdout, "already has" in done.stderr) == (True, True)


@pytest.mark.parametrize(
    ("path", "options", "verdict", "status"),
    [("AGENTS.md", [], None, 0), ("AGENTS.md", ["--apply"], None, 1), ("requirements.txt", [], "inconclusive", 1)],
)
def test_prose_alone_leaves_nothing_to_judge_and_is_not_applied_unasked(project, model, path, options, verdict, status):
    before = project.write("--- test_a.py\ndef test_a(): ...\n").contents()
    model.will([call("write_file", path=path, content="pytest\n"), propose()])
    done = project.main("run", "/init", "--json", *options, *MODEL)
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["tests"]["ran"]) == (status, verdict, 1)
    assert ("+pytest" in result["diff"], result["applied"], project.contents()) == (True, False, before)
    assert f"{verdict or 'nothing to judge'}: " in project.main("resume").stdout


def test_enter_keeps_the_work_and_earlier_denials_hold_beside_new_ones(shop, model):
    shop.make_venv(pytest=False)  # the tests have no part in this
    model.will([RIGHT], [call("read_file", path="shop/cart.py")], Refusal(400))
    options = ("--max-steps", "1", "--deny", "read_file(shop/cart.py)", *MODEL)
    in_a_terminal(shop, "run", "Go.", *options, answers={"what to change:": lambda: b"\n"})
    result = run_json(shop, "resume", "--max-steps", "5", "--deny", "run_python")
    assert (result["status"], ">= FREE_FROM" in result["diff"]) == (3, True)
    assert "Denied" in model.requests[-1]["messages"][-1]["content"]
