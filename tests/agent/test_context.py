"""What the model is shown, and how that is kept within its window."""

import asyncio
import json
import re
import threading
from pathlib import Path

import pytest

from proofmend.analysis.repo_map import ranked_files, repo_map
from proofmend.conversation.history import find_conversation
from proofmend.core.events import Compacted, Focus, ToolCalled
from proofmend.tools import read
from tests.support.fake_provider import Refusal, Reply, call, edit, thinking

BULK = "--- bulk.txt\n" + "".join(f"line {n} of a long file, with words to fill it\n" for n in range(4000))


@pytest.fixture
def shop(project):
    return project.copy_example()


def reading_on(pages):
    return [
        [thinking(f"Page {n}."), call("read_file", path="bulk.txt", start=60 * n + 1, end=60 * n + 60)]
        for n in range(pages)
    ]


async def test_the_first_message_has_the_instructions_the_map_and_what_the_user_points_at(shop, model):
    shop.write("""
        --- AGENTS.md
        Use Decimal for money.
        --- .cursorrules
        No wildcard imports.
        --- .env
        TOKEN=abcdefgh12345678
    """)
    (shop / "CLAUDE.md").symlink_to("AGENTS.md")
    model.will(["Done."])
    words = (
        "Why is @Cart.total unlike @shipping.py, @FLAT_RATE or @tests/? Not me@x.org, @property, @./.env or @no/such.py"
    )
    result = await shop.say(words, focus=Focus("tests/test_cart.py", 1, 1))
    (told,) = model.told()
    assert (told.count("Use Decimal for money."), "No wildcard imports." in told) == (1, True)
    assert "shop/cart.py\n  8 class Line" in told
    assert "# The user's selection in tests/test_cart.py\n1|from decimal import Decimal\n\n" in told
    assert ("26|    def total(self)" in told, "def add(" in told, "9|    if subtotal > FREE" in told) == (
        True,
        False,
        True,
    )
    assert ("# shop/shipping.py\n4|FLAT_RATE" in told, "tests/ holds tests/test_cart.py" in told) == (True, True)
    assert (told.endswith(words), "abcdefgh" in told) == (True, False)
    assert result["notices"] == ["There is no file ./.env, no/such.py in the project, or it may hold secrets."]


async def test_a_folders_instructions_come_with_its_first_file_and_changed_ones_come_again(shop, model):
    shop.write("--- AGENTS.md\nOld rule.\n--- shop/AGENTS.md\nInner rule.\n")
    model.will([call("read_file", path="shop/cart.py")], [call("read_file", path="shop/shipping.py")], ["Done."])
    result = await shop.say("Look.")
    assert ["Inner rule." in model.told(n)[-1] for n in range(3)] == [False, True, False]
    shop.edit("AGENTS.md", "Old", "New")
    await shop.say("Again.", to=result)
    assert ("New rule." in model.told()[-1], "Inner rule." in model.told()[-1]) == (True, False)


def test_the_map_puts_what_bears_on_the_task_first_and_keeps_to_its_budget():
    root = Path(json.__file__).parents[1]
    paths = [
        path.relative_to(root).as_posix()
        for name in ("json", "email", "logging", "http")
        for path in root.glob(f"{name}/**/*.py")
    ]

    def read(path):
        return (root / path).read_bytes()

    assert ranked_files(paths, read, "Rotating log files should be compressed", [])[0] == "logging/handlers.py"
    assert ranked_files(paths, read, "Give Morsel a priority", [])[0] == "http/cookies.py"
    assert ranked_files(paths, read, "Give Morsel a priority", ["json/tool.py"])[:2] == [
        "json/tool.py",
        "http/cookies.py",
    ]
    text = repo_map(paths, read, "Rotating log files should be compressed", [], 1500)
    assert (1000 < len(text) <= 1500, "class RotatingFileHandler" in text) == (True, True)


async def test_each_request_extends_the_last_across_turns_and_changes(shop, model):
    shop.commit()
    model.will([thinking("Hm."), call("read_file", path="shop/cart.py")], ["One."], [call("list_files")], ["Two."])
    result = await shop.say("First.")
    shop.git("switch", "-qc", "other")
    shop.edit("shop/cart.py", "class Line:", "class Line:  # mine")
    await shop.say("Second.", to=result)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert json.dumps({**after, "messages": after["messages"][: len(before["messages"])]}) == json.dumps(before)
    assert re.search(r"switched from \w+ to other.\nThe user has changed these .*: shop/cart.py", model.told(2)[0])


async def test_a_long_result_is_cut_in_the_middle_and_can_be_read_whole(shop, model):
    def read_it(request):
        first, name = re.search(r'lines (\d+) to \d+ are cut.*"(\w+)"', model.told()[0]).groups()
        return [call("read_output", name=name, start=int(first)), call("read_output", name=name, containing="25000")]

    model.will([call("run_command", command="seq 50000")], read_it, ["Done."])
    await shop.say("Count.", allow=["run_command"])
    (cut,), (page, found) = model.told(1), model.told(2)
    assert (cut[:4], cut.endswith("50000\nIt exited with status 0."), len(cut) < 13_000) == ("1\n2\n", True, True)
    assert (re.match(r"(\d+)\|\1\n", page) is not None, "it goes on at line" in page, found) == (
        True,
        True,
        "25000|25000",
    )


async def test_reads_start_while_the_reply_streams_run_side_by_side_and_fail_alone(shop, model, monkeypatch):
    meeting, has_met = threading.Barrier(2), threading.Event()

    async def search(folder, pattern, **options):
        if pattern == "broken":
            raise ZeroDivisionError
        await asyncio.to_thread(meeting.wait, 20)
        has_met.set()
        return []

    monkeypatch.setattr(read.ripgrep, "search", search)
    searches = [call("search", pattern=pattern) for pattern in ("one", "broken", "two")]
    model.will([*searches, lambda: has_met.wait(20) or model.complaints.append("not started"), "Searching."], ["Done."])
    await shop.say("Look.")
    assert model.told() == ["No matches.", "search failed: ZeroDivisionError: .", "No matches."]


async def test_a_read_waits_for_the_edit_before_it(shop, model):
    read = call("read_file", path="shop/shipping.py", start=4, end=4)
    model.will(
        [read, edit("shop/shipping.py", "4.90", "5.90"), read, edit("shop/shipping.py", "5.90", "4.90")], ["Done."]
    )
    await shop.say("Look.")
    assert ("4.90" in model.told()[0], "5.90" in model.told()[2]) == (True, True)


async def test_half_a_read_is_not_started_early(shop, model):
    model.will(
        Reply([call("read_file", path="shop/cart.py", start=1, end=1000000)], "max_tokens", "half-json"), ["Done."]
    )
    await shop.say("Look.")
    assert not any(isinstance(event, ToolCalled) for event in shop.events)


async def test_near_the_windows_end_a_cheap_model_summarises_and_the_task_and_notes_stay(shop, model):
    todos = [{"text": "Read on", "status": "doing"}]
    model.will([call("take_note", note="Page 7 matters."), call("set_todos", todos=todos)], *reading_on(14), ["Done."])
    model.window, model.summary = 10_000, ["It read some pages."]
    result = await shop.write(BULK).say("Read all of bulk.txt, slowly.", max_context=10_000)
    opening, *kept = model.requests[-1]["messages"]
    for text in ("Read all of bulk.txt, slowly.", "- Page 7 matters.", "[>] Read on", "It read some pages."):
        assert text in opening["content"][0]["text"]
    assert ("line 839 " in json.dumps(kept), model.overflows, result["summary"]) == (True, 0, "Done.")
    assert {request["model"] for request in model.summaries} == {"claude-haiku-5-5"}
    assert result["usage"]["calls"] == len(model.requests) + len(model.summaries)
    assert "line 0 of" in find_conversation(result["id"]).log.path.read_text()


@pytest.mark.parametrize("name", ["claude-sonnet-5-5", "openai:gpt-5", "responses:gpt-6.2-sol"])
async def test_a_window_that_is_smaller_than_thought_is_learnt_from_one_overflow(shop, model, name):
    model.will(*reading_on(20), ["Done."])
    model.window = 10_000
    assert (await shop.write(BULK).say("Read.", model=name))["summary"] == "Done."
    assert (model.overflows, len(model.summaries) > 1) == (1, True)


async def test_a_window_that_fills_during_the_reply_is_compacted_even_if_no_model_can_summarise(shop, model):
    model.will(*reading_on(9), Reply(["So"], stop="model_context_window_exceeded"), ["Done."])
    model.summary = Refusal(404)
    assert (await shop.write(BULK).say("Read."))["summary"] == "Done."
    assert [request["model"] for request in model.summaries] == ["claude-haiku-5-5", "claude-sonnet-5-6"]
    assert "[call] read_file" in next(event.opening for event in shop.events if isinstance(event, Compacted))
