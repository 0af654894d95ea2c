"""A long conversation whose every step depends on the last, so that one lost or repeated shows in the diff."""

import json
import re

from tests.support.fake_provider import call, propose, run, thinking

WINDOW = 16_000
TASK = "Count in steps.txt."


def counting_to(last, at_step=lambda step: None):
    """Return a script for `FakeProvider`. It knows where it is only from the request, as a model would."""

    def reply(request):
        sent = json.dumps(request["messages"])
        step = 1 + max(map(int, re.findall(r"counted (\d+)", sent)), default=0)
        at_step(step)
        assert TASK in sent
        assert step == 1 or "Count in order." in sent
        if step > last:
            return [propose("Counted.")]
        count = run("N=$((N + 1)); echo $N >> steps.txt; echo counted $N; printf '%0600d'")
        note = [call("take_note", note="Count in order.")] if step == 1 else []
        return [thinking(f"Step {step}."), *note, count]

    return reply
