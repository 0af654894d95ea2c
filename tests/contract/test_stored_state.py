"""All that the first release stored must keep its meaning in every later one."""

import asyncio
import html
import json
import os

import pytest

from proofmend.lsp.protocol import VERSION
from tests.contract.shop import run_json
from tests.contract.stored import ALL_LOGS, IDS, install_chat, install_shop, user_config_file
from tests.support.editor import Panel
from tests.support.fake_provider import call, edit, propose, run

# Each row has the state, the verdict, and stored words that both the history and the report show.
CONVERSATIONS = {
    "allowed": ("finished", None, "SHOP_API_TOKEN"),
    "plan": ("asking", None, "Run tokens.sh, and say what it prints."),
    "question": ("asking", None, "In which currency?"),
    "partly accepted": ("partly accepted", "inconclusive", "apricots"),
    "accepted": ("accepted", "inconclusive", "Prices are in euros."),
    "undone": ("undone", "verified", "if total >= 50:"),
    "rejected": ("rejected", "needs-review", "assert fee(50) == 5"),
    "replaced": ("replaced", "inconclusive", "Put it back."),
    "sent": ("sent", "verified", "if total >= 50:"),
    "withdrawn": ("withdrawn", "failed", "test_the_rest"),
    "cut short": ("unfinished", "inconclusive", "if total >= 50:"),
    "sent back": ("proposed", "verified", "the limit has no name"),
    "halted": ("proposed", "verified", "The service is closed"),
    "prose": ("proposed", "inconclusive", "Run pytest."),
    "compacted": ("finished", None, "The service is closed"),
    "unconfined": ("finished", None, "Hello."),
    "verify": ("proposed", "failed", "if total >= 49:"),
    "waiting": ("proposed", "verified", "if total >= 50:"),
}


@pytest.fixture
def shop(project):
    return install_shop(project)


def resume(shop, name, *arguments):
    return run_json(shop, "resume", IDS[name], *arguments)


def sent_to(model):
    return json.dumps(model.requests[-1]["messages"])


def test_the_logs_hold_every_stored_event_and_every_answer_to_a_proposal():
    records = [json.loads(line) for log in ALL_LOGS for line in log.read_text("utf-8").splitlines()[1:]]
    assert {record["type"] for record in records} == {
        *("Started", "Resumed", "Step", "Notice", "PytestStarted", "Told", "Retrying", "Replied", "Spent"),
        *("Compacted", "ToolCalled", "ToolReturned", "Worked", "Seen", "Noted", "Planned", "Judged", "Reviewed"),
        *("Proposed", "Checked", "Asked", "Answered", "Retested", "Finished", "Stopped"),
    }
    answers = {record["answer"] for record in records if record["type"] == "Answered"}
    assert answers >= {"accepted", "partly accepted", "rejected", "replaced", "withdrawn", "undone", "sent"}


def test_the_history_lists_each_conversation_but_not_the_logs_of_test_runs(shop):
    _, result = run_json(shop, "history", "--limit", "100")
    listed = {entry["id"]: (entry["state"], entry["verdict"]) for entry in result["conversations"]}
    assert listed == {IDS[name]: row[:2] for name, row in CONVERSATIONS.items()}
    _, entry = run_json(shop, "history", IDS["prose"])
    assert (entry["title"], entry["calls"], entry["estimated_cost"] > 0) == ("/init", 1, True)


def test_each_conversation_is_shown_and_reported(shop):
    for name, (_, _, words) in CONVERSATIONS.items():
        shown, report = shop.main("history", IDS[name]), shop.main("report", IDS[name], "--output", "-")
        assert (shown.returncode, report.returncode) == (0, 0), name
        assert words in html.unescape(report.stdout), name
        assert name == "sent back" or words in " ".join(shown.stdout.split()), name  # The history omits reviews.


def test_resuming_finished_work_gives_its_waiting_proposal_or_nothing(shop):
    waiting = {"waiting": (0, "verified", True), "verify": (1, "failed", True), "prose": (0, None, True)}
    ended = [name for name, (state, *_) in CONVERSATIONS.items() if state not in ("asking", "unfinished", "proposed")]
    for name, expected in (dict.fromkeys(ended, (0, None, False)) | waiting).items():
        status, result = resume(shop, name)
        assert (status, result["verdict"], bool(result["diff"])) == expected, name


def test_the_waiting_proposal_can_be_applied(shop):
    status, result = resume(shop, "waiting", "--apply")
    assert (status, result["applied"], result["tests"]["fixed"]) == (0, True, ["test_fees.py::test_free"])
    assert "total >= 50" in (shop / "fees.py").read_text()


@pytest.mark.parametrize("name", ["cut short", "halted"])
def test_unfinished_work_goes_on_and_its_draft_is_verified(shop, model, name):
    model.will([propose()])
    status, result = resume(shop, name)
    assert (status, result["verdict"], result["halted"]) == (0, "verified", None)
    assert "+    if total >= 50:" in result["diff"]


def test_a_draft_that_was_sent_back_is_not_reviewed_again_and_outlives_a_worse_rework(shop, model):
    model.will([edit("fees.py", ">= 50", ">= 49"), propose()], [propose()])
    status, result = resume(shop, "sent back")
    assert (status, result["verdict"], "+    if total >= 50:" in result["diff"]) == (0, "verified", True)
    assert "the limit has no name" in sent_to(model)
    assert not any("send_back" in model.offered(index) for index in range(len(model.requests)))


def test_a_waiting_question_is_asked_again_and_thinking_about_other_tools_is_left_out(shop, model):
    """A provider refuses thinking from a request with other tools, and the git tool has grown since this was stored."""
    model.will(["It is 5."])
    status, result = resume(shop, "question")
    assert (status, result["verdict"], result["summary"]) == (0, None, "It is 5.")
    assert ("In which currency?" in sent_to(model), "Only the user knows." in sent_to(model)) == (True, False)
    assert shop.main("history", IDS["question"]).stdout.count("\nIn which currency?") == 2


def test_an_approved_plan_is_given_to_the_reviewer(shop, model):
    model.will([edit("README.md", "Shop", "Store"), propose()], ["It is right."])
    assert resume(shop, "plan", "--review")[0] == 0
    assert "send_back" in model.offered()
    assert "Run tokens.sh, and say what it prints." in sent_to(model)


def test_a_compacted_conversation_goes_on_from_its_summary_with_its_options(shop, model):
    model.will(["It is in stock.txt."])
    _, result = resume(shop, "compacted", "And the stock?")
    assert "The fee is in fees.py." in json.dumps(model.requests[0]["messages"][0])
    assert "edit_file" not in model.offered()
    with open(run_json(shop, "history", result["id"])[1]["log"], encoding="utf-8") as log:
        *_, started = (record for record in map(json.loads, log) if record.get("type") == "Started")
    assert started["options"]["max_steps"] == 9


def test_a_steered_and_rewound_conversation_goes_on_with_what_was_queued(project, model):
    conversation = install_chat(project.write("--- shop.py\nimport units\n"))
    shown = project.main("history", conversation).stdout
    page = html.unescape(project.main("report", conversation, "--output", "-").stdout)
    for words in ("Use dollars.", "Committed 82e25cb on main", "echo hello"):
        assert (words in shown, words in page) == (True, True), words
    model.will(["It is not."])
    _, result = run_json(project, "resume", conversation, "Well?", "--model", "openai:small")
    assert result["summary"] == "It is not."
    for words in ("Use dollars.", "And documented?", "$ echo hello"):
        assert words in sent_to(model)
    assert ("pounds" in sent_to(model).lower(), "What about pounds?" in page) == (False, True)


def test_accepted_proposals_can_be_undone(shop):
    assert [run_json(shop, "undo")[1]["id"] for _ in range(2)] == [IDS["accepted"], IDS["partly accepted"]]
    assert shop.git("status", "--porcelain") == b""
    assert [os.access(shop / name, os.X_OK) for name in ("old.sh", "deploy.sh")] == [True, False]
    assert run_json(shop, "history", IDS["accepted"])[1]["state"] == "undone"


def test_accepted_proposals_can_be_committed(shop):
    for name, words in (("partly accepted", "two goods"), ("accepted", "old.sh with new.sh")):
        status, result = run_json(shop, "commit", IDS[name])
        assert (status, result["verdict"], words in result["message"]) == (0, "inconclusive", True)
    assert shop.git("status", "--porcelain") == b""
    assert shop.git("ls-files", "--stage", "new.sh").startswith(b"100755")


def test_trust_and_what_was_allowed_into_the_sandbox_still_hold(shop, monkeypatch):
    monkeypatch.setenv("SHOP_API_TOKEN", "made-up-token-one")  # The user has allowed this one.
    monkeypatch.setenv("SHOP_BANK_TOKEN", "made-up-token-two")  # The trusted project allows this one.
    shop.write("""
        --- test_tokens.py
        import os

        def test_tokens():
            assert os.environ["SHOP_API_TOKEN"] and os.environ["SHOP_BANK_TOKEN"]
    """)
    assert run_json(shop, "fix", "test_tokens.py")[1]["verdict"] == "passing"


def test_approvals_settings_and_memory_still_hold(shop, model):
    model.will([run("sh tokens.sh"), run("sh deploy.sh"), call("read_file", path="salaries.txt")], ["Done."])
    assert run_json(shop, "run", "Check the tokens.")[0] == 0
    approved, asked, denied = model.requests[-1]["messages"][-1]["content"][:3]
    assert approved["content"].startswith("api:")
    assert (asked["is_error"], denied["is_error"]) == (True, True)
    assert "Prices are in euros." in sent_to(model)


def test_consent_to_work_without_a_sandbox_still_holds(shop, model, monkeypatch, tmp_path):
    user_config_file().write_text("")
    (broken := tmp_path / "bin" / "bwrap").parent.mkdir()
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", f"{broken.parent}{os.pathsep}{os.environ['PATH']}")
    model.will(["Hello."])
    assert shop.json("run", "Say hello.")["summary"] == "Hello."


async def test_consent_to_pay_still_holds(shop, model):
    """Only our own clients are asked, so this test needs their private handshake. A question would go unanswered."""
    model.will(["It is the fee."])
    async with Panel(shop.root).running(options={"model": "claude-sonnet-5-6"}) as panel:
        await panel.request("handshake", protocol=VERSION)
        async with asyncio.timeout(60):
            result = await panel.execute("proofmend.explainSelection", {"uri": panel.uri("fees.py"), "first": 1})
    assert result["summary"] == "It is the fee."
