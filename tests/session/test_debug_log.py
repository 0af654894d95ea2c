"""The debug log says what was done, and can be attached to a bug report."""

import logging

import pytest

from proofmend.analysis.worker import AnalysisWorker, NoAnswerError
from proofmend.core.folders import state_folder
from tests.support.fake_provider import call

SECRET = "hunter2-of-the-shop"


def test_it_is_off_unless_asked_for(project):
    project.write("--- test_a.py\ndef test_a(): pass\n").main("explain")
    assert not (state_folder() / "debug.log").exists()


def test_it_holds_the_steps_but_no_secret_request_or_source(project, model):
    project.write(f"--- .env\nDB_PASSWORD={SECRET}\n--- test_a.py\ndef test_a(): assert 'own source'\n")
    model.will([call("read_file", path="test_a.py"), call("run_tests")], ["A private answer."])
    result = project.json("run", "A private request.", "--mode=ask", "--debug", f"--pytest-arg=-k not {SECRET}")
    log = state_folder() / "debug.log"
    assert f"The debug log is {log}." in result["notices"]
    text = log.read_text()
    assert [word for word in ("Python 3.", "read_file", "-m pytest", "[redacted]") if word not in text] == []
    assert [word for word in (SECRET, model.KEY, "A private", "own source") if word in text] == []


async def test_it_holds_what_a_worker_prints_before_it_dies(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "proofmend")
    worker = AnalysisWorker("no_such_module", tmp_path)
    with pytest.raises(NoAnswerError):
        await worker.ask("anything", within=60)
    assert "No module named no_such_module" in caplog.text
    assert "exited with status 1" in caplog.text
