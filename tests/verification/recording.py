"""Gives the verdict on a patch from recorded `Observations`, so that a test of a decision starts no pytest.

`README.md` in this folder says how to record, and when a test should be live instead.
"""

import hashlib
import json
import os
import re
import sys
import sysconfig
import tempfile
from pathlib import Path
from unittest import mock

from pydantic import TypeAdapter

from proofmend.verification import verifier
from proofmend.verification.decision import decide
from proofmend.verification.observations import Observations

FOLDER = Path(__file__).with_name("recordings")
_ADAPTER = TypeAdapter(Observations)
_ADVICE = "Record it with PROOFMEND_RECORDINGS=write, as tests/verification/README.md explains."
_REPEATS = ("repeats", "without_draft", "with_draft")
# These differ from run to run, or between versions of Python and pytest.
_UNSTEADY = ("message", "output", "frames", "compared", "causes", "attributes", "sides_at", "modules", "lines")


class Recording:
    """The recorded observations of one test."""

    def __init__(self, node):
        name = re.sub(r"[^a-z0-9]+", "-", node.originalname.removeprefix("test_"))[:60]
        case = hashlib.sha256(node.name.encode()).hexdigest()[:8]
        self.file = FOLDER / f"{name}-{case}.json"
        self._test = node.name
        self._mode = os.environ.get("PROOFMEND_RECORDINGS")

    async def verify(self, project, patch, *tests, live=False):
        """Return the verdict on the patch. With `live`, really run it, and check that the recording agrees."""
        inputs = _digest(project, patch, tests)
        real = await _observe(project, patch, tests) if live or self._mode else None
        if self._mode == "write":
            self._write({"test": self._test, "inputs": inputs, **real})
        assert self.file.exists(), f"This test has no recording. {_ADVICE}"
        recorded = json.loads(self.file.read_text("utf-8"))
        del recorded["test"]
        assert recorded.pop("inputs") == inputs, f"The project or the patch has changed. {_ADVICE}"
        verdict = _decide(recorded)
        if real:
            assert _steady_part(real) == _steady_part(recorded), f"A real run differs from the recording. {_ADVICE}"
            assert _decide(real) == verdict
        return verdict

    def _write(self, fields):
        lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in fields.items())
        FOLDER.mkdir(exist_ok=True)
        self.file.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _decide(fields):
    return decide(_ADAPTER.validate_json(json.dumps(fields)))


def _digest(project, patch, tests):
    """Return a digest of all that the test gives to `verify`, so that a recording cannot go stale unnoticed."""
    files = {path.relative_to(project.root).as_posix(): data for path, (data, _) in project.contents().items()}
    kept = sorted(item for item in files.items() if not item[0].startswith(".venv/") and not item[0].endswith(".md"))
    return hashlib.sha256(repr((kept, patch, tests)).encode()).hexdigest()[:16]


async def _observe(project, patch, tests):
    """Run the whole task, and return its observations as JSON data that says nothing of this machine."""
    with mock.patch.object(verifier, "decide", wraps=decide) as deciding:
        result = await project.verify(patch, *tests)
    assert deciding.call_count == 1, result
    seen = deciding.call_args.args[0]
    verdict = decide(seen)
    assert (result["verdict"], result["reasons"]) == (verdict.status, verdict.reason_texts)
    text = _ADAPTER.dump_json(seen, exclude_defaults=True).decode()
    places = {
        project.root: "/project",
        sysconfig.get_path("purelib"): "/python/site-packages",
        sysconfig.get_path("stdlib"): "/python",
        sys.prefix: "/python",
        os.environ["XDG_CACHE_HOME"]: "/cache",
        tempfile.gettempdir(): "/tmp",
    }
    for place, name in places.items():
        text = text.replace(str(place), name)
    text = re.sub(r"/python\d\.\d+/", "/python3/", re.sub(r"0x[0-9a-f]{6,}", "0x0", text))
    return json.loads(re.sub(r'/cache/[^"]*?/probe/', "/cache/probe/", text), object_hook=_shorten)


def _shorten(fields):
    """Leave out the times and the insides of installed packages, and list each outcome of a repeated test once."""
    fields.pop("seconds", None)
    fields.pop("reaches", None)
    if "modules" in fields:
        inner = re.compile(r"/(python/site-packages|cache/probe)/[^/]+/(?!__init__\.py$)")
        fields["modules"] = sorted(module for module in fields["modules"] if not inner.match(module))
    if "switched_off" in fields:
        fields["switched_off"].sort()
    for key in fields.keys() & _REPEATS:
        fields[key] = {test: sorted(set(outcomes)) for test, outcomes in fields[key].items()}
    return fields


def _steady_part(fields):
    def drop_unsteady(inner):
        return {key: value for key, value in inner.items() if key not in _UNSTEADY}

    return json.loads(json.dumps(fields), object_hook=drop_unsteady)
