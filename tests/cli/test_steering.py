"""Typing while a turn runs, on a real terminal."""

import json
import sys
import threading

import pytest

from tests.support.fake_provider import Reply, call, edit, propose, run
from tests.support.long_suite import LongSuite
from tests.support.processes import running_with
from tests.support.terminal import Keyboard

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
MODEL = ("--model", "openai:gpt-5")  # its client loads in a moment


@pytest.fixture
def shop(project):
    return project.copy_example()


class HeldReply:
    """A reply that begins with "Thinking", and goes on with its blocks when the test lets it."""

    def __init__(self, *blocks):
        self._is_released = threading.Event()
        self.release = self._is_released.set
        self.blocks = ["Thinking", lambda: self._is_released.wait(60), *blocks]


def last_told(model):
    return json.dumps(model.requests[-1]["messages"][-2:])


def test_a_line_is_queued_and_reaches_the_model_at_its_next_step(shop, model):
    held = HeldReply(call("list_files"))
    model.will([RIGHT], held.blocks, ["Understood."])
    with Keyboard(shop, "chat", "Go.", "--mode", "edit", *MODEL) as keys:
        keys.wait_for("+    if subtotal >= FREE_FROM:")
        keys.answer("Thinking", "use a table\r")
        keys.answer("queued:", "/unqueue\r")
        keys.answer("/unqueue\r\n", " of rates\r/cost\r")
        keys.answer("1 call", "/diff\r")
        keys.answer("the draft so far", "/undo\r")
        keys.answer("/undo has to wait", "\x15")
        held.release()
        keys.wait_for("use a table of rates\r\n")
        keys.answer("edit>", "/quit\r")
    assert (keys.status, last_told(model).count("use a table of rates")) == (0, 1)


def test_ctrl_c_keeps_the_queue_the_draft_and_what_is_half_typed(shop, model):
    model.will([RIGHT], Reply(["Thinking"], fault="stall"), ["Understood."])
    with Keyboard(shop, "chat", "Go.", *MODEL) as keys:
        keys.answer("Thinking", "first\r")
        keys.answer("queued:", "/di\x03")
        keys.wait_for("/unqueue takes it back")
        keys.answer("edit>", "ff\r")
        keys.wait_for("the draft so far")
        keys.answer("edit>", "/rewind 1\r")
        keys.wait_for("before message 1")
        keys.answer("/unqueue takes it back", "\x15second\r")
        keys.wait_for("Understood.")
        keys.answer("edit>", "/quit\r")
    assert last_told(model).index("first") < last_told(model).index("second")


def test_a_queued_message_outlives_a_crash(shop, model):
    model.will(Reply(["Thinking"], fault="stall"), ["Understood."])
    with Keyboard(shop, "run", "Go.", *MODEL) as keys:
        keys.answer("Thinking", "mind the tax\r")
        keys.wait_for("queued:")
        keys.process.kill()
    with Keyboard(shop, "resume") as keys:
        keys.wait_for("queued:")
        keys.wait_for("Understood.")
        keys.answer("edit>", "/quit\r")
    assert "mind the tax" in last_told(model)


def test_what_was_half_typed_before_a_question_does_not_answer_it(shop, model):
    held = HeldReply(run("echo hello"))
    model.will(held.blocks, ["Not run."], ["Understood."])
    with Keyboard(shop, "chat", "Go.", "--ask", "run_command", *MODEL) as keys:
        keys.answer("Thinking", "/cost\ry")
        keys.wait_for("No model has been called")
        held.release()
        keys.wait_for("a reason to refuse:")
        keys.answer("afterwards", "\rtoo noisy\r")
        keys.wait_for("Not run.")
        keys.answer("edit>", "ou may go on\r")
        keys.wait_for("Understood.")
        keys.answer("edit>", "/quit\r")
    assert model.requests[1]["messages"][-1]["content"].endswith("says: too noisy")
    assert model.requests[2]["messages"][-1]["content"].endswith("you may go on")


@pytest.mark.parametrize(("command", "question"), [("chat", "edit>"), ("run", "what to change:")])
def test_what_was_half_typed_before_a_proposal_does_not_accept_it(shop, model, command, question):
    before, held = shop.contents(), HeldReply(RIGHT, propose())
    model.will(held.blocks)
    with Keyboard(shop, command, "Go.", *MODEL) as keys:
        keys.answer("Thinking", "yes")
        keys.wait_for("yes")
        held.release()
        keys.answer(question, "\r")
        keys.answer("not taken as the answer", "n\r" + "/quit\r" * (command == "chat"))
    assert (keys.status, shop.contents()) == (0, before)


def test_a_line_that_comes_too_late_for_the_turn_is_the_next_message(shop, model):
    held = HeldReply(" over.")
    model.will(held.blocks, ["Understood."])
    with Keyboard(shop, "run", "What is this?", "--mode", "ask", *MODEL) as keys:
        keys.answer("Thinking", "and the tests?\r")
        keys.wait_for("queued:")
        held.release()
        keys.wait_for("Understood.")
    assert (keys.status, "and the tests?" in last_told(model)) == (0, True)


def test_a_proposal_that_is_still_being_checked_takes_the_usual_answers(project, model):
    project.write("--- a.py\nONE = 0\n--- test_a.py\nimport a\ndef test_one(): assert a.ONE == 1\n")
    suite = LongSuite(project, "a.py", "ONE = 1")
    model.will([edit("a.py", "ONE = 0", "ONE = 1"), propose()])
    with Keyboard(project, "chat", *MODEL) as keys:
        keys.answer("edit>", "/fix\r")
        keys.answer("Apply it now?", "d\r")
        keys.wait_for("+ONE = 1")
        keys.answer("Apply it now?", "p\r")
        keys.wait_for("Parts can be picked")
        keys.answer("Apply it now?", "/accept\r")
        keys.wait_for("Applied to a.py")
        suite.passes()
        keys.answer("edit>", "/quit\r")
    assert ((project / "a.py").read_text().strip(), len(model.requests)) == ("ONE = 1", 1)


def test_the_up_key_brings_back_the_messages_of_earlier_runs(shop, model):
    model.will(["One."], ["Two."], ["Three."])
    for message in ("What is the fee?", "And the tax?"):
        shop.main("run", message, "--mode", "ask", *MODEL)
    with Keyboard(shop, "chat", *MODEL) as keys:
        keys.answer("edit>", "\x1b[A\x1b[A\r")
        keys.wait_for("Three.")
        keys.answer("edit>", "/quit\r")
    assert "What is the fee?" in last_told(model)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a warm runner")
def test_the_chat_keeps_its_test_processes_between_messages_and_none_after_it(shop, model):
    testing = [call("run_tests", tests=["tests/test_cart.py"])]
    model.will(testing, ["First look."], testing, ["Second look."])

    def list_warm_runners():
        return set(running_with(str(shop.root))) & set(running_with("forks"))

    with Keyboard(shop, "chat", "Look.", "--mode", "ask", *MODEL) as keys:
        keys.wait_for("First look.")
        assert (first := list_warm_runners())
        keys.answer("ask>", "Again.\r")
        keys.wait_for("Second look.")
        assert list_warm_runners() >= first
        keys.answer("ask>", "/quit\r")
    assert (keys.status, running_with(str(shop.root))) == (0, [])
