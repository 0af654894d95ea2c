"""Commands, options, settings, exit statuses and JSON fields may only grow."""

import argparse
import signal
import subprocess

from proofmend.cli.arguments import parser
from proofmend.core.settings import Settings
from tests.contract.shop import FAILING_TEST, FILES, FIX, commit_all, make_patch, run_json
from tests.contract.snapshot import assert_only_grew, describe_result, describe_types, simplify_schema
from tests.support.fake_provider import Refusal, Reply, call, edit, propose


def describe_command(command):
    """Return what a script can rely on. Positional arguments are named by their place."""
    arguments, required, commands = {}, [], {}
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            commands = {name: describe_command(each) for name, each in action.choices.items()}
            continue
        described = {"nargs": action.nargs, "default": action.default}
        if isinstance(action, argparse._AppendAction):
            described["repeatable"] = True
        if action.choices:
            described["enum"] = list(action.choices)
        if action.dest in Settings.model_fields:
            described["setting"] = action.dest
        names = action.option_strings or [f"positional {command._get_positional_actions().index(action)}"]
        arguments |= dict.fromkeys(names, described)
        if action.required and action.nargs not in ("*", "?"):
            required += names
    return {"arguments": arguments, "required": required, "commands": commands}


def test_commands_and_options_only_grow():
    assert_only_grew("commands", describe_command(parser()))


def test_settings_only_grow():
    """Users write the camel-case names. The Python names are accepted too, and logs store them."""
    schema = simplify_schema(Settings.model_json_schema())
    assert_only_grew("settings", {**schema, "python names": dict.fromkeys(Settings.model_fields, True)})


class Results(dict):
    """This runs commands, and keeps the exit status and the form of the result under a name for each case."""

    def __init__(self, project):
        self._project = project

    def run(self, case, *arguments, given=""):
        status, result = run_json(self._project, *arguments, given=given)
        self[case] = {"exit status": status, **describe_result(result)}
        return result


def test_results_without_a_model_only_grow(project):
    results = Results(commit_all(project.write(FILES)))
    results.run("explain", "explain")
    results.run("verify a wrong patch", "verify", "--patch", "-", given=make_patch("total >= 49"))
    results.run("update the test", "fix", "--update-test")
    fixed = results.run("fix", "fix", FAILING_TEST)["id"]
    results.run("resume and apply", "resume", fixed, "--apply")
    results.run("nothing to fix", "fix")
    results.run("commit", "commit")
    results.run("undo", "undo")
    results.run("report", "report", fixed)
    results.run("history of one", "history", fixed)
    results.run("delete a conversation", "history", fixed, "--delete")
    results.run("history", "history", "--limit", "2")
    results.run("trust", "trust")
    results.run("unknown option", "fix", "--no-such-option")
    results.run("wrong setting", "fix", "--max-steps", "0")
    results.run("wrong patch", "verify", "--patch", "-", given="This is not a patch.")
    results.run("unknown conversation", "resume", "unknown")
    results.run("nothing to undo", "undo")
    results.run("nothing to commit", "commit")
    results.run("no model", "run", "Say hello.")
    assert_only_grew("results_without_a_model", results)


def test_results_with_a_model_only_grow(project, model):
    results = Results(project.write(FILES))
    model.will(["It is 5."])
    results.run("answer", "run", "--mode", "ask", "What is the fee?")
    model.will([edit("README.md", "Shop", "Store"), propose()])
    results.run("only prose", "run", "Rename the shop.")
    model.will([call("write_file", path="unused.py", content="LIMIT = 50\n"), propose()])
    results.run("code that no test runs", "run", "Add a constant.", "--apply")
    model.will(Refusal(400))
    results.run("provider refuses", "run", "Say hello.")
    model.will([FIX], Refusal(400))
    results.run("provider fails halfway", "run", "Make test_free pass.")
    model.will([FIX, propose()])
    results.run("verified", "run", "Make test_free pass.", "--apply")
    assert_only_grew("results_with_a_model", results)


def test_the_result_of_doctor_only_grows(project):
    status, result = run_json(project.write(FILES), "doctor")
    problem_status, problem = run_json(project, "doctor", "--python", "no-such-python")
    described = {"ready": [status, result["ok"]], "problem": [problem_status, problem["ok"]]}
    checks = dict.fromkeys((check["check"] for check in result["checks"]), True)
    assert_only_grew("doctor", {**described, "fields": describe_types(result), "checks": checks})


def test_a_cancelled_command_exits_with_130(project, model):
    model.will(Reply(["Let me"], fault="stall"))
    command = project.write(FILES).command("run", "Say hello.", "--json")
    with subprocess.Popen(command, cwd=project.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        model.stalled.wait(60)
        process.send_signal(signal.SIGTERM)
        output, _ = process.communicate(timeout=30)
    assert (process.returncode, b'"cancelled"' in output) == (130, True)
