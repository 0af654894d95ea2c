"""The terminal offers the command that updates the user's environment, and runs it only after their yes."""

import json

from tests.dependencies.test_adding import USE_MONEY, add
from tests.support.fake_provider import propose
from tests.support.terminal import Keyboard

MODEL = ("--model", "openai:gpt-5")


def test_a_chat_asks_before_the_install_and_before_the_update(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money"), *USE_MONEY, propose()])
    with Keyboard(shop, "chat", "Show prices.", "--compare-budget", "0", *MODEL) as keys:
        keys.answer("a reason to refuse:", "y\r")
        keys.answer("[p]ick parts", "y\r")
        keys.wait_for("Run it now")
        assert not list(shop.site.glob("money*"))
        keys.answer("answer>", "y\r")
        keys.answer("Your environment is up to date.", "/quit\r")
    assert list(shop.site.glob("money*"))


def test_with_json_the_command_is_only_printed_and_not_among_the_json(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money"), *USE_MONEY, propose()])
    done = shop.main("run", "Show prices.", "--apply", "--json", "--allow", "add_dependency", *MODEL)
    assert (json.loads(done.stdout)["applied"], "  uv sync" in done.stderr) == (True, True)
    assert not list(shop.site.glob("money*"))
