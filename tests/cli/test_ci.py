"""Headless use: the Markdown summary, and the example workflow's own shell steps."""

import json
import os
import re
import subprocess
import sys
from functools import cache

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from proofmend.core.errors import SetupError
from proofmend.core.events import Halt, HaltCode
from proofmend.core.verdict import Reason, ReasonCode, Status, TestCounts, Verdict
from proofmend.session_api.markdown_output import to_markdown
from proofmend.session_api.results import Proposal, TaskResult
from proofmend.workspace.draft import Change, Draft
from tests.support.cli import run_json
from tests.support.project import EXAMPLES, Project
from tests.support.repository import program, with_own_git_settings

PIECES = ["`", "```", "~~~", "\n", "\r", "\n\n", "    ", "</details>", "<img src=x>", "![a](b)", "@all", "# ", "\\"]
PIECES += ["\x1b"]

MARKDOWN = MarkdownIt()


@cache
def outside_code(text):
    verdict = Verdict(Status.FAILED, (Reason(ReasonCode.TEST_BROKEN, text),), TestCounts(fixed=(text,)), (text,))
    draft = Draft({"a.py": Change(b"", text.encode())})
    outcome = TaskResult(
        verdict, Proposal("", draft, verdict, text, (), True), None, (), (), *[text] * 3, Halt(HaltCode.STUCK, text)
    )
    blocks = MARKDOWN.parse(to_markdown(None, outcome, error=SetupError("", text, text)))
    tokens = (token for block in blocks for token in block.children or [block])
    return [(token.type, "" if token.type in ("fence", "code_inline") else token.content) for token in tokens]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
@example("x\r```\r<img src=x>")
def test_no_text_gets_out_of_its_code_in_the_summary(text):
    assert outside_code(text) == outside_code("plain")


def test_a_wrong_call_is_in_the_summary_too_and_an_unwritable_one_stops_the_task(project):
    assert project.main("fix", "--max-cost", "lots", "--markdown", "summary.md").returncode == 2
    assert re.match(r"## Proofmend: stopped\n\n```text\nThe setting maxCost", (project / "summary.md").read_text())
    result = run_json(project, "fix", "--markdown", "no/folder.md")
    assert (result["error"]["code"], result["id"]) == ("cannot-write", None)


class Job:
    """As much of a runner as the example needs. What installs things is stood in for."""

    def __init__(self, project, folder):
        workflow = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())
        self.steps, self.project, self.output = workflow["jobs"]["test"]["steps"], project, folder / "output"
        self.facts, self.has_failed, self.log = {}, False, ""
        for name in ("sudo", "pipx"):
            program(folder / "bin" / name, f'echo {name} "$@"')
        (folder / "temp").mkdir()
        path = os.pathsep.join((str(folder / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]))
        self.env = (
            os.environ | workflow["env"] | {"PATH": path, "RUNNER_TEMP": str(folder / "temp"), "GITHUB_RUN_ID": "7"}
        )
        self.env |= {"GITHUB_OUTPUT": str(self.output), "GITHUB_STEP_SUMMARY": str(folder / "summary.md")}

    def run(self):
        for step in self.steps:
            if "run" in step and "pip install" not in step["run"] and self._applies(step.get("if")):
                self._run(step)
        return self

    def _applies(self, condition):
        if not condition:
            return not self.has_failed
        fact, value = re.fullmatch(r"\$\{\{ failure\(\) && (\S+) == '(\w+)' \}\}", condition).groups()
        return self.has_failed and self.facts.get(fact) == value

    def _run(self, step):
        self.output.write_text("")
        env = self.env | dict.fromkeys(step.get("env", ()), "")  # a fork is given no secrets
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "check": False}
        done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=self.project.root, env=env, **options)
        self.log += done.stdout
        self.has_failed |= bool(done.returncode)
        assert not done.returncode or step["id"] == "tests", self.log
        self.facts[f"steps.{step.get('id')}.outcome"] = "failure" if done.returncode else "success"
        for name, value in re.findall(r"(\w+)=(.*)", self.output.read_text()):
            self.facts[f"steps.{step['id']}.outputs.{name}"] = value


@pytest.mark.usefixtures("bubblewrap")
def test_the_workflow_turns_a_red_run_into_a_patch_that_makes_it_green(project, tmp_path, monkeypatch):
    with_own_git_settings(monkeypatch, tmp_path).write_text("[user]\nuseConfigOnly = true\n")
    project.copy_example().write("--- .gitignore\n__pycache__\n").commit()
    checkout = Project(tmp_path / "checkout")
    checkout.git("clone", "-q", str(project.root), ".")
    checkout.git("switch", "-q", "--detach")
    job = Job(checkout, tmp_path).run()
    artifact, summary = tmp_path / "temp/proofmend", (tmp_path / "summary.md").read_text()
    assert summary.startswith("## Proofmend: verified\n")
    assert "gh run download 7" in summary
    assert re.search(r"(?s)::stop-commands::(\w{64})\n.*pytest.*::\1::", job.log)
    assert json.loads((artifact / "result.json").read_text())["usage"]["calls"] == 0
    assert "Suspects, likeliest first" in (artifact / "report.html").read_text()
    project.git("am", "--keep-cr", str(artifact / "fix.patch"))
    assert "subtotal >= FREE_FROM" in (project / "shop/shipping.py").read_text()
