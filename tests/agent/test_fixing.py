"""Whole fixes, through the real SDK and the fake provider."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.fake_provider import FakeProvider, Refusal, Reply, call, edit, propose, thinking

RIGHT = edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
LOOK = call("read_file", path="shop/cart.py")


@pytest.fixture
def shop(project):
    return project.copy_example()


def fix(project, *options):
    done = project.main("fix", *options, "--json")
    return {**json.loads(done.stdout), "status": done.returncode}


def test_a_right_first_edit_takes_one_call_and_at_most_3000_tokens(shop, model):
    model.will(["The threshold is inclusive.", RIGHT, propose("Orders of exactly 50.00 paid for shipping.")])
    result = shop.json("fix")
    assert (result["verdict"], result["summary"]) == ("verified", "Orders of exactly 50.00 paid for shipping.")
    assert len(model.requests) == result["usage"]["calls"] == 1
    assert model.sizes[0] / 4 <= 3000
    assert result["usage"]["input_tokens"] == model.sizes[0] // 4
    assert "9>    if subtotal > FREE_FROM:" in model.told()[0]
    assert (model.requests[0]["stream"], model.requests[0]["cache_control"]) == (True, {"type": "ephemeral"})
    assert "The threshold is inclusive." in result["stderr"]


async def test_after_an_edit_the_tests_run_and_the_model_may_just_stop(shop, model):
    model.will([thinking("Hm."), RIGHT], ["It needed >=."])
    result = await shop.fix()
    assert (result["verdict"], result["summary"]) == ("verified", "It needed >=.")
    targets_only = "Only the tests to be fixed were run again. The others run when you propose."
    assert model.told() == [f"Edited shop/shipping.py.\n\n{targets_only}\nTests: 1 passed."]
    first, second = model.requests
    assert second["messages"][1]["content"][0]["thinking"] == "Hm."
    assert {**second, "messages": second["messages"][:1]} == first, "each request must extend the last"


@pytest.mark.parametrize("claim", [["I fixed it, and all tests pass."], [propose("Fixed!")]])
def test_a_model_that_only_claims_success_has_failed(shop, model, claim):
    model.will(claim)
    result = fix(shop, "--apply")
    assert (result["status"], result["verdict"], result["diff"], result["applied"]) == (1, "failed", "", False)
    assert result["reasons"] == ["the model changed nothing"]
    assert "No file has changed" in model.told()[0]


async def test_a_draft_that_breaks_another_test_goes_back_with_the_failure(shop, model):
    model.will(
        [edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal > 0"), propose()],
        [edit("shop/shipping.py", "subtotal > 0", "subtotal >= FREE_FROM"), propose()],
    )
    assert (await shop.fix())["verdict"] == "verified"
    assert "test_a_small_order_pays_for_shipping now fails" in model.told()[-1]
    assert "Decimal('9.00') == Decimal('13.90')" in model.told()[-1]


def test_rewriting_the_assertion_needs_review_and_is_not_applied(shop, model):
    model.will([edit("tests/test_cart.py", '== Decimal("50.00")', '== Decimal("54.90")'), propose()])
    result = fix(shop, "--apply")
    assert (result["status"], result["verdict"], result["applied"]) == (1, "needs-review", False)
    assert result["reasons"][0].startswith("tests/test_cart.py:27:")


def test_partial_progress_is_offered_as_what_it_is(shop, model):
    shop.write("--- tests/test_other.py\ndef test_other():\n    raise KeyError('never')\n")
    model.will([RIGHT, propose()], ["I cannot mend the other."])
    done = shop.main("fix")
    assert "partly fixed: 1 of 2 fixed, nothing broken" in done.stdout
    assert "+    if subtotal >= FREE_FROM:" in done.stdout


async def test_wrong_calls_are_errors_that_the_model_recovers_from(shop, model):
    wrong = [call("read_files", path="x"), call("read_file", file="x"), edit("shop/cart.py", "nope", "x"), propose()]
    model.will(wrong, [RIGHT, propose()])
    assert (await shop.fix())["verdict"] == "verified"
    unknown, arguments, no_match, proposal = model.told()
    assert "Did you mean read_file?" in unknown
    assert "read_file takes: path, start, end" in arguments
    assert "nearest lines" in no_match
    assert "an earlier call in this reply failed" in proposal
    assert all(block["is_error"] for block in model.requests[-1]["messages"][-1]["content"])


@pytest.mark.parametrize(
    ("limit", "calls"), [(["--max-steps", "4"], 4), (["--max-cost", "0.01", "--model", "mystery-model"], 1)]
)
def test_a_limit_ends_the_task(shop, model, limit, calls):
    model.will([LOOK])
    result = fix(shop, *limit)
    assert (result["verdict"], len(model.requests)) == ("failed", calls)
    assert limit[0] in result["reasons"][-1]


def test_a_draft_made_before_the_limit_is_still_judged(shop, model):
    model.will([RIGHT], [LOOK])
    result = fix(shop, "--max-steps", "2")
    assert result["verdict"] == "verified"
    assert "--max-steps" in result["notes"][0]


@pytest.mark.parametrize(("name", "is_priced"), [("anthropic:claude-sonnet-5-5", True), ("claude-sonnet-5-9", False)])
async def test_a_cost_is_given_only_where_the_price_is_known(shop, model, name, is_priced):
    model.will(["Done."])
    usage = (await shop.say("Look.", mode="ask", model=name))["usage"]
    assert 0 < usage["estimated_cost"] < 0.05
    assert usage["cost"] == (usage["estimated_cost"] if is_priced else None)


def test_retries_end(shop, model):
    model.will(Refusal(500, "Down for now", {"retry-after": "0"}))
    result = fix(shop)
    assert (result["status"], len(model.requests)) == (3, 4)
    assert "Down for now" in result["error"]["message"]


async def test_a_draft_is_still_judged_when_the_provider_fails(shop, model):
    model.will([RIGHT], Refusal(400, "Too long"))
    result = await shop.fix()
    assert (result["verdict"], "Too long" in result["notes"][0]) == ("verified", True)


def test_ctrl_c_in_the_middle_of_a_stream(shop, model):
    model.will(Reply(["Let me", RIGHT], fault="stall"))
    with subprocess.Popen(shop.command("fix", "--json"), cwd=shop.root, stdout=subprocess.PIPE) as process:
        assert model.stalled.wait(60)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=30)[0])["diff"] == ""
    assert process.returncode == 130


def test_no_money_is_spent_on_a_test_that_passes(shop, model):
    result = fix(shop, "tests/test_cart.py::test_an_empty_cart_costs_nothing")
    assert (result["status"], result["verdict"], model.requests) == (0, "passing", [])


def test_the_key_reaches_only_the_provider(shop, model, sandbox):
    model.will([call("run_command", command="env")], [RIGHT, propose()])
    result = fix(shop, "--sandbox", sandbox)
    log = Path(os.environ["XDG_STATE_HOME"], "proofmend/conversations", f"{result['id']}.jsonl").read_text()
    assert result["verdict"] == "verified"
    assert FakeProvider.KEY not in json.dumps([model.requests, result, log])
