"""The log is all that resuming needs, wherever it ends."""

import json
import shutil
import stat
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from proofmend.conversation.history import find_conversation
from proofmend.conversation.store import Conversation
from proofmend.core.errors import SetupError
from proofmend.core.events import Asked, ModelInputAdded, ToolCalled
from proofmend.core.folders import state_folder
from proofmend.core.log import Log
from tests.support.fake_provider import call, edit, run, thinking
from tests.support.project import User

STORED = Path(__file__).parents[1] / "contract/format_1"


@pytest.fixture
def notes(project):
    project.make_venv(pytest=False)  # pytest has no part in these tests, and would take most of the time
    return project.write("--- notes.txt\nstart\n")


def lines_of(result):
    return find_conversation(result["id"]).log.path.read_bytes().splitlines(keepends=True)


async def test_from_any_line_even_a_torn_one_the_work_ends_the_same_and_repeats_no_finished_call(notes, model):
    steps = [
        [thinking("One."), call("read_file", path="notes.txt"), edit("notes.txt", "start\n", "start\none\n")],
        [thinking("Two."), run("N=1$N; echo two $N >> notes.txt"), edit("notes.txt", "start\n", "start\nthree\n")],
        ["Done."],
    ]
    model.will(lambda request: steps[len(request["messages"]) // 2])
    whole = await notes.say("Write.", allow=["run_command"])
    assert "+three\n+one\n+two 1\n" in whole["diff"]
    lines, log = lines_of(whole), find_conversation(whole["id"]).log
    for end in (index for index in range(2, len(lines)) if json.loads(lines[index - 1])["type"] != "Step"):
        log.path.write_bytes(b"".join(lines[:end]) + lines[end][: 25 * (end % 2)])
        finished = {record["id"] for record in map(json.loads, lines[1:end]) if record["type"] == "ToolReturned"}
        assert (await notes.say(None, to=whole, allow=["run_command"]))["diff"] == whole["diff"], lines[end]
        assert not finished & {event.id for event in notes.events if isinstance(event, ToolCalled)}
        assert not find_conversation(whole["id"]).state.is_unfinished


async def test_a_pending_approval_is_put_again_under_its_id_and_once_covers_one_attempt(notes, model):
    model.will([run("echo hello")], ["Done."])
    result = await notes.say("Greet.", ask=["run_command"], user=(before := User("Once")))
    lines, log = lines_of(result), find_conversation(result["id"]).log
    ends = {record["type"]: index + 2 for index, record in enumerate(map(json.loads, lines[1:]))}
    asked = {}
    for last in ("Asked", "Answered", "ToolCalled"):
        log.path.write_bytes(b"".join(lines[: ends[last]]))
        await notes.say(None, to=result, ask=["run_command"], user=(user := User("Once")))
        assert model.told()[0].startswith("hello")
        asked[last] = user.asked
    assert (asked["Asked"], asked["Answered"], len(asked["ToolCalled"])) == (before.asked, [], 1)


async def test_it_is_private_and_holds_every_call_but_no_key(notes, model):
    model.will(
        [call("read_file", path="nowhere"), run("rm -rf /"), call("run_python", code="print('x' * 99999)")], ["Done."]
    )
    result = await notes.say(f"My key is {model.KEY}.", allow=["run_python"])
    log = find_conversation(result["id"]).log
    assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (log.path, log.folder, *log.folder.iterdir())} == {0}
    records = list(map(json.loads, lines_of(result)))
    assert [r["name"] for r in records if r.get("type") == "ToolCalled"] == ["read_file", "run_command", "run_python"]
    assert (records[0], model.KEY in json.dumps([records, model.requests])) == ({"format": 1}, False)


def test_any_text_comes_back_as_it_went_in():
    events = [ModelInputAdded("caf\udce9 \u2028 \x00 \U0001f600"), Asked("id", "Which?", ("a", "b"))]
    for event in events:
        Log("odd").append(event)
    assert list(Log("odd").unread()) == events


def test_a_later_format_is_refused_and_left_alone():
    Log("later").path.write_text('{"format": 2}\n')
    with pytest.raises(SetupError, match="later version"):
        find_conversation("later")


async def test_a_full_disk_is_told_of_and_the_turn_goes_on(notes, model, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Log, "append", full)
    monkeypatch.setattr(Log, "put_blob", full)
    model.will([edit("notes.txt", "start", "end")], ["Done."])
    result = await notes.say("Write.")
    assert ("+end" in result["diff"], "cannot be saved (No space" in result["notices"][0]) == (True, True)


def test_a_conversation_in_format_1_opens_whole():
    shutil.copytree(STORED, state_folder("conversations"), dirs_exist_ok=True)
    (file,) = STORED.glob("*.jsonl")
    conversation = find_conversation(file.stem)
    state = conversation.state
    assert len(list(Log(file.stem).unread())) == len(file.read_text().splitlines()) - 1
    assert conversation.load_draft(state.proposal.draft)["notes.txt"].new == b"start\nmore\n"
    assert (state.agent.notes, state.agent.shell.variables, state.usage.calls) == (
        ("Keep it short.",),
        {"N": "1"},
        3,
    )
    assert [message.role for message in state.transcript.messages] == ["user", "assistant"] * 3 + ["user"]


def test_a_lock_that_is_taken_for_an_instant_is_not_mistaken_for_a_turn(monkeypatch):
    monkeypatch.setattr("proofmend.conversation.store._LOCK_SECONDS", 60)
    conversation = Conversation()
    (others := FileLock(conversation.log.path.with_suffix(".lock"), thread_local=False)).acquire()
    threading.Timer(0.1, others.release).start()
    assert not conversation.is_busy
