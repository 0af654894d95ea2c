"""Long conversations that are killed at random and resumed. No step may be lost or made twice."""

import json
import random
import re
import subprocess
import threading
import tracemalloc

import pytest

from proofmend.conversation.store import Conversation
from proofmend.core.errors import ProofmendError
from proofmend.core.log import Log, all_logs
from tests.support.fake_provider import call, edit, propose, thinking
from tests.support.long_conversation import TASK, WINDOW, counting_to
from tests.support.project import changed_lines
from tests.support.scripted_model import ScriptedModel

STEPS, KILLS = 300, 6
PROJECT = "--- test_steps.py\ndef test_steps():\n    open('steps.txt').close()\n--- steps.txt\nend\n"


def memory_after_reading(log):
    tracemalloc.start()
    conversation = Conversation(log)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert conversation.state.transcript
    return held


def assert_each_call_returned_once(lines, count):
    whole = [line for line in lines if line.startswith(b'{"type": "ToolReturned"') and line.endswith(b"}\n")]
    calls = [json.loads(line)["id"] for line in whole]
    assert len(calls) == len(set(calls)) == count


async def test_three_hundred_steps_survive_compaction_and_torn_logs_in_flat_memory(project, monkeypatch):
    dice = random.Random(4)
    kills, log_sizes = sorted(dice.sample(range(20, STEPS - 10), KILLS)), []

    def count_on(request):
        sent = repr(request.messages)
        step = 1 + max(map(int, re.findall(r"counted (\d+)", sent)), default=0)
        assert TASK in sent
        assert step == 1 or "Count in order." in sent
        if kills and step >= kills[0]:
            del kills[0]
            log_sizes.append(next(iter(all_logs())).path.stat().st_size)
            return RuntimeError("killed")
        if step > STEPS:
            return [propose("Counted.")]
        note = [call("take_note", note="Count in order.")] if step == 1 else []
        return [thinking(f"Step {step}." + " Hm." * 150), *note, edit("steps.txt", "end", f"counted {step}\nend")]

    model = ScriptedModel(count_on).install(monkeypatch)
    model.real_window = WINDOW
    settings = {"model": "ollama:x", "sandbox": "none", "max_context": WINDOW, "max_steps": 1000}
    project.write(PROJECT)
    text, conversation = TASK, None
    for _ in range(KILLS):
        with pytest.raises(ProofmendError, match="killed"):
            await project.say(text, to=conversation, **settings)
        (log,) = all_logs()
        # A real kill can come in the middle of any line of the last step.
        log.path.write_bytes(log.path.read_bytes()[: log_sizes[-1] - dice.randrange(1500)])
        text, conversation = None, {"id": log.id}
    result = await project.say(None, to=conversation, **settings)

    assert result["verdict"] == "verified"
    assert changed_lines(result["diff"]) == [f"+counted {step}" for step in range(1, STEPS + 1)]
    assert (len(model.summaries) >= 5, model.overflows) == (True, 0)
    lines = log.path.read_bytes().splitlines(keepends=True)
    assert_each_call_returned_once(lines, STEPS + 2)
    summaries = [index for index, line in enumerate(lines) if line.startswith(b'{"type": "Compacted"')]
    for name, end in (("early", summaries[1]), ("late", summaries[-1])):
        Log(name).path.write_bytes(b"".join(lines[:end]))
    memory_after_reading(Log("late"))  # the first reading makes the parsers
    assert memory_after_reading(Log("late")) < 1.3 * memory_after_reading(Log("early"))


def test_a_killed_process_goes_on_with_its_draft_and_its_shell_variables(project, model):
    steps, kills, doomed = 12, [3, 7], set()

    def maybe_kill(step):
        if kills and step >= kills[0] and process not in doomed:
            doomed.add(process)
            threading.Timer(kills.pop(0) / 100, process.kill).start()

    model.will(counting_to(steps, maybe_kill))
    project.write(PROJECT)
    options = ["--json", "--quiet", "--allow", "run_command", "--model", "openai:gpt-5"]
    statuses = []
    for command in (["run", TASK], ["resume"], ["resume"]):
        with subprocess.Popen(project.command(*command, *options), cwd=project.root, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
        statuses.append(process.returncode)

    result = json.loads(output)
    assert (statuses[:-1], result["verdict"]) == ([-9, -9], "verified")
    assert changed_lines(result["diff"]) == [f"+{step}" for step in range(1, steps + 1)]
    (log,) = all_logs()
    assert_each_call_returned_once(log.path.read_bytes().splitlines(keepends=True), steps + 2)
