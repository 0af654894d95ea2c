"""Three hundred steps, with compaction, killed at random and resumed."""

import json
import random
import subprocess
import threading
import tracemalloc

import pytest

from proofmend.conversation.store import Conversation
from proofmend.core.log import Log, all_logs
from tests.support.long_conversation import TASK, WINDOW, counting_to
from tests.support.project import changed_lines

STEPS, KILLS = 300, 6


def memory_after_reading(log):
    tracemalloc.start()
    conversation = Conversation(log)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert conversation.state.transcript
    return held


@pytest.mark.timeout(400)
@pytest.mark.thorough
def test_a_long_conversation_survives_being_killed(project, model):
    dice = random.Random(4)
    doom = sorted(dice.sample(range(2, STEPS - 10), KILLS))

    def maybe_kill(step):
        if doom and step >= doom[0]:
            del doom[0]
            threading.Timer(dice.uniform(0, 0.2), process.kill).start()

    model.will(counting_to(STEPS, maybe_kill))
    model.window = WINDOW
    project.write("--- test_steps.py\ndef test_steps():\n    open('steps.txt').close()\n--- steps.txt\n")
    options = ["--json", "--quiet", "--allow", "run_command"]
    command, statuses = ["run", TASK, "--max-context", WINDOW, "--max-steps", 1000, "--max-cost", 100], []
    while set(statuses) <= {-9} and len(statuses) <= KILLS:
        with subprocess.Popen(project.command(*command, *options), cwd=project.root, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
        command, statuses = ["resume"], [*statuses, process.returncode]

    result = json.loads(output)
    assert (statuses[:-1], result["verdict"]) == ([-9] * KILLS, "verified")
    assert changed_lines(result["diff"]) == [f"+{step}" for step in range(1, STEPS + 1)]
    assert (len(model.summaries) >= 5, model.overflows) == (True, 0)

    (log,) = all_logs()
    lines = log.path.read_bytes().splitlines(keepends=True)
    calls = [
        json.loads(line)["id"]
        for line in lines
        if line.startswith(b'{"type": "ToolReturned"') and line.endswith(b"}\n")
    ]
    assert len(calls) == len(set(calls)) == STEPS + 2
    summaries = [index for index, line in enumerate(lines) if line.startswith(b'{"type": "Compacted"')]
    for name, end in (("early", summaries[1]), ("late", summaries[-1])):
        Log(name).path.write_bytes(b"".join(lines[:end]))
    memory_after_reading(Log("late"))  # the first reading makes the parsers
    assert memory_after_reading(Log("late")) < 1.3 * memory_after_reading(Log("early"))
