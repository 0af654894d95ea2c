"""The commands and their options. An option that is a setting has that setting's name as its `dest`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from proofmend.cli.streams import write
from proofmend.core.errors import SetupError

_REPO = "the project's folder (default: the one that you are in)"
_TESTS = "a test's name, pytest node id or path (default: all the tests that fail)"
_MENTIONS = "@file and @symbol show code to the model"
_MODEL = "such as claude-sonnet-5-6 or ollama:qwen3:8b; none, the default without a key, only tries small fixes"
_MODE = "ask only answers; plan has you approve a plan first; edit (the default) proposes changes"
_LATEST = "the conversation's id, from `proofmend history` (default: the latest)"
_STRICT = "give needs-review if a changed line or a test did not run, or if other behaviour changed"
_EXIT_STATUSES = (
    "exit status: 0 verified, or nothing to fix or judge; 1 not verified; 2 wrong arguments or set-up; "
    "3 the model's provider or Proofmend failed; 130 cancelled"
)

_NewCommand = Callable[[str, str, str], argparse.ArgumentParser]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # or each new option could break someone's script

    def print_help(self, file: Any = None) -> None:
        write(file or sys.stdout, self.format_help())

    def error(self, message: str) -> NoReturn:
        hint = " Write --pytest-arg=ARG, with the equals sign." if "--pytest-arg" in message else ""
        sentence = message[0].upper() + message[1:] + ("" if message.endswith("?") else ".")
        raise SetupError("bad-arguments", sentence + hint, f"See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parse the command line. Words may stand between options, and all that follows `--` is words.

    argparse takes only one run of words, and each version of Python treats `--` differently.
    """
    end = argv.index("--") if "--" in argv else len(argv)
    top, literal = parser(), argv[end + 1 :]
    arguments, rest = top.parse_known_args(argv[:end])
    if "words" in arguments:
        unknown = [word for word in rest if word.startswith("-") and word != "-" and " " not in word]
        arguments.words = [*arguments.words, *rest, *literal]
    else:
        unknown = [*rest, *literal]
    if unknown:
        top.error(f"unknown arguments: {' '.join(unknown)}")
    return arguments


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="proofmend", description="Fix failing Python tests, and prove it first.", epilog=_EXIT_STATUSES)
    top.add_argument("--version", action="store_true", help="show the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def new(name: str, run: str, summary: str) -> argparse.ArgumentParser:
        """Add a command. `run` names its handler in this package as `module:function`, to be imported on use."""
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(run=run)
        return command

    _add_task_commands(new)
    _add_history_commands(new)
    _add_git_commands(new)
    _add_set_up_commands(new)
    _add_server_commands(new)
    return top


def _add_task_commands(new: _NewCommand) -> None:
    fix = new("fix", "task:run_fix", "find a fix, test it, and offer it")
    fix.add_argument("--update-test", action="store_true", help="the code is right: update the test or its snapshot")
    explain = new("explain", "task:run_explain", "show why a test fails and the likely places, with no model")
    for command in (fix, explain):
        command.add_argument("--bisect", action="store_true", help="run the test on older commits, to find the culprit")
    verify = new("verify", "task:run_verify", "test your own changes or a patch, with no model")
    add = verify.add_mutually_exclusive_group().add_argument
    add("--patch", metavar="FILE", help="judge this unified diff, and not your changes; - reads standard input")
    add("--base", metavar="REV", help="the commit to compare with (default: HEAD); 'main...' is your branch's start")
    for command in (fix, explain, verify):
        command.add_argument("words", nargs="*", metavar="TEST", help=_TESTS)

    run = new("run", "task:run_request", "do any coding task, or answer a question")
    run.add_argument("words", nargs="*", metavar="TASK", help=f"what to do; {_MENTIONS}; - reads standard input")
    chat = new("chat", "chat:run_chat", "work on the project in a conversation")
    chat.add_argument("words", nargs="*", metavar="MESSAGE", help=f"the first message; {_MENTIONS}")
    chat.add_argument("--quiet", action="store_true", help="show no progress")
    resume = new("resume", "task:run_resume", "continue an earlier conversation")
    resume.add_argument("words", nargs="*", metavar="WORD", help="its id (default: the latest), and then any message")
    for command in (run, chat, resume):
        command.add_argument("--mode", choices=("ask", "plan", "edit"), help=_MODE)

    _add_settings(chat)
    for command in (fix, explain, verify, run, resume):
        command.epilog = _EXIT_STATUSES
        _add_result_options(command)
        _add_settings(command)


def _add_history_commands(new: _NewCommand) -> None:
    history = new("history", "history:run_history", "list this project's conversations, or show one")
    history.add_argument("id", nargs="?", metavar="ID", help="the conversation to show")
    history.add_argument("--limit", type=int, default=20, metavar="N", help="how many to list (default: 20)")
    history.add_argument("--delete", action="store_true", help="delete that conversation")
    undo = new("undo", "accepted:run_undo", "undo a change that Proofmend applied, and keep your own edits")
    undo.add_argument("id", nargs="?", metavar="ID", help=_LATEST)
    undo.add_argument("--dry-run", action="store_true", help="only show what would change")
    report = new("report", "history:run_report", "write a conversation as one web page, and print where it is")
    report.add_argument("id", nargs="?", metavar="ID", help=_LATEST)
    report.add_argument("--output", metavar="FILE", help="where to write it (default: the cache); - is standard output")
    report.add_argument("--open", action="store_true", help="open it in your browser")
    for command in (history, undo, report):
        _add_common_options(command)


def _add_git_commands(new: _NewCommand) -> None:
    commit = new("commit", "accepted:run_commit", "commit an accepted proposal, and none of your other changes")
    pr = new("pr", "accepted:run_pr", "commit an accepted proposal on a branch, push it, and open a pull request")
    for command, usual in ((commit, "the current one"), (pr, "proofmend/ID")):
        add = command.add_argument
        add("id", nargs="?", metavar="ID", help=_LATEST)
        add("--branch", metavar="NAME", help=f"the branch to commit on, without switching to it (default: {usual})")
        add("-m", "--message", default="", metavar="TEXT", help="the commit message (default: one is written for you)")
        add("-e", "--edit", action="store_true", help="edit the commit message first")
        add("--no-verify", dest="verify", action="store_false", help="run none of git's hooks")
        add("--dry-run", action="store_true", help="only show the commit")
        _add_common_options(command)
    commit.add_argument(
        "--checkpoint", action="store_true", help="commit on the branch proofmend/ID, and stay on yours"
    )
    pr.add_argument("--remote", metavar="NAME", help="where to push (default: where git would)")
    pr.add_argument("--base", metavar="BRANCH", help="what to merge into (default: your branch's upstream)")
    pr.add_argument("--draft", action="store_true", help="open it as a draft")
    pr.add_argument("--yes", action="store_true", help="approve the push, and do not ask")


def _add_set_up_commands(new: _NewCommand) -> None:
    setup = new("setup", "setup:run_setup", "choose a model, and store its key")
    setup.epilog = "On a terminal it asks for what is missing. Otherwise it reads the key from standard input."
    add = setup.add_argument
    add("model", nargs="?", metavar="PROVIDER[:NAME]", help="such as anthropic, openrouter or ollama:qwen3:8b")
    add("--address", metavar="URL", help="the server, if it is not the provider's own; for a cloud, the region")
    add("--store", choices=("keyring", "file"), help="where to keep the key (default: the keyring, if one works)")
    add("--test-model", action="store_true", help="try it with one tiny request, and store nothing if that fails")
    add("--keep-model", action="store_true", help="store the key, and leave your settings as they are")
    add("--remove", action="store_true", help="delete the provider's stored key and address")
    _add_output_options(add)
    trust = new("trust", "trust:run_trust", "obey all the Proofmend settings in this project's pyproject.toml")
    trust.epilog = "Until you do, a project cannot choose the model, raise a limit, or open the sandbox to the network."
    trust.add_argument("--revoke", action="store_true", help="end the trust, and forget all that you have allowed here")
    _add_common_options(trust)
    doctor = new("doctor", "doctor:run_doctor", "check the sandbox, the interpreter, the tests and the model")
    doctor.epilog = "exit status: 0 ready; 2 a problem"
    doctor.add_argument("--fix", action="store_true", help="repair what is safe to repair, after asking")
    doctor.add_argument("--yes", action="store_true", help="with --fix, do not ask")
    doctor.add_argument("--test-model", action="store_true", help="send the model one tiny request, at a small cost")
    _add_output_options(doctor.add_argument)
    _add_settings(doctor)
    completion = new("completion", "shell_completion:run_completion", "print a script for Tab completion in your shell")
    completion.epilog = 'For example, put this line in ~/.bashrc: eval "$(proofmend completion bash)"'
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), metavar="SHELL", help="bash, zsh or fish")


def _add_server_commands(new: _NewCommand) -> None:
    mcp = new("mcp", "servers:run_mcp", "run an MCP server, which gives another agent explain, verify and fix")
    _add_settings(mcp)
    _add_settings(new("acp", "servers:run_acp", "run as an agent in PyCharm or Zed (Agent Client Protocol)"))
    serve = new("serve", "servers:run_serve", "run the language server on stdio; your editor does this for you")
    serve.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # some clients always add it


def _add_settings(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the project").add_argument
    add("--repo", metavar="DIR", help=_REPO)
    add("--python", metavar="EXE", help="the interpreter for its tests (default: the active environment, or its own)")
    add("--pytest-arg", dest="pytest_args", action="append", metavar="ARG", help="passed to pytest; repeatable")
    add("--test-command", metavar="COMMAND", help="what runs its tests, such as 'python manage.py test', or pytest")
    add("--full", action="store_true", default=None, help="run the whole test suite, however long it takes")
    add("--try-anyway", action="store_true", default=None, help="look for a fix even if the set-up seems at fault")
    add("--regression-budget", metavar="SECONDS", help="the time limit for the suite, without --full (default: 120)")
    add("--compare-budget", metavar="SECONDS", help="the time to compare old and new behaviour (default: 5); 0 is off")
    add("--same-behaviour", action="store_true", default=None, help="for a refactoring: fail if behaviour changes")
    add("--strict", action="store_true", default=None, help=_STRICT)
    add("--build", action="append", metavar="COMMAND", help="rebuilds compiled or generated files; repeatable")
    add(
        "--check", dest="checks", action="append", metavar="COMMAND", help="a linter or other check to pass; repeatable"
    )
    add("--formatter", metavar="COMMAND", help="formats the changed Python files before they are tested")
    add("--test-timeout", metavar="SECONDS", help="the time limit for one test (default: 60)")
    add("--debug", action="store_true", default=None, help="keep a log for a bug report, with secrets hidden")
    add = command.add_argument_group("the sandbox, in which tests and commands run").add_argument
    add("--sandbox", metavar="NAME", help="auto (the default), bubblewrap, sandbox-exec, docker, podman or none")
    add("--image", metavar="IMAGE", help="the container image, for docker or podman")
    add("--max-memory", metavar="MB", help="the memory limit for one command")
    add("--max-cpu-seconds", metavar="SECONDS", help="the CPU time limit for one command")
    add("--max-processes", metavar="N", help="the most processes that one command may have")
    add("--allow-network", action="append", metavar="SERVICE", help="let in HOST:PORT, a Unix socket, or *; repeatable")
    add("--allow-env", action="append", metavar="NAME", help="pass this secret variable to the tests; repeatable")
    add("--allow-folder", dest="allow_folders", action="append", metavar="DIR", help="let tests read it; repeatable")
    add("--env-file", metavar="FILE", help="variables for the tests, in the format of .env")

    add = command.add_argument_group("the model").add_argument
    add("--model", metavar="[PROVIDER:]NAME", help=_MODEL)
    add("--fallback-model", metavar="MODEL", help="takes over when the main model is down or refuses")
    add("--summary-model", metavar="MODEL", help="summarises a long conversation")
    add("--effort", metavar="LEVEL", help="how much the model thinks: low, medium, high, xhigh or max")
    add("--review", action="store_true", default=None, help="have the model review the diff before you see it")
    add("--explain-commands", action="store_true", default=None, help="say what a command does when asking about it")
    add("--web-search", action="store_true", default=None, help="let the model use its provider's web search")
    add("--max-steps", metavar="N", help="the most model replies for one request (default: 100)")
    add("--max-cost", metavar="DOLLARS", help="stop once one request has cost this much (default: 2)")
    add("--max-context", metavar="TOKENS", help="use at most this much of the model's context window")
    add("--idle-timeout", metavar="SECONDS", help="retry when the model is silent for this long")

    rules = "A RULE is TOOL or TOOL(PATTERN), such as 'run_command(pytest *)'. Each option is repeatable."
    add = command.add_argument_group("what the model may do", rules).add_argument
    add("--allow", action="append", metavar="RULE", help="allow this without asking")
    add("--ask", action="append", metavar="RULE", help="ask you before this")
    add("--deny", action="append", metavar="RULE", help="refuse this")


def _add_result_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the result")
    applying = group.add_mutually_exclusive_group().add_argument
    applying("--apply", action="store_true", help="apply a verified proposal without asking")
    applying("--dry-run", action="store_true", help="only show the proposal; do not offer to apply it")
    _add_output_options(group.add_argument)
    group.add_argument("--markdown", metavar="FILE", help="also add the result to this file, as Markdown")


def _add_common_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--repo", metavar="DIR", help=_REPO)
    _add_output_options(command.add_argument)


def _add_output_options(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print one JSON object on stdout, and ask nothing")
    add("--quiet", action="store_true", help="show no progress")
