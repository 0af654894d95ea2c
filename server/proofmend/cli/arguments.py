"""The commands and their options. An option that is a setting has that setting's name as its `dest`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from proofmend.cli.streams import write
from proofmend.core.errors import SetupError

_REPO = "the project's folder (default: the one that you are in)"
_TESTS = "a pytest node id or a path; with none, the tests that fail"
_MENTIONS = "@file and @symbol show code to the model"
_MODE = "ask changes nothing; plan has you approve a plan first; edit is the default"
_LATEST = "the task's id (default: the latest)"
_EXIT_STATUSES = (
    "exit status: 0 verified, or nothing to fix or judge; 1 any other verdict; 2 a wrong call or set-up; "
    "3 the provider or Proofmend failed; 130 cancelled"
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
    fix.add_argument("--update-test", action="store_true", help="your change is meant: update the test or its snapshot")
    explain = new("explain", "task:run_explain", "show the evidence for a failure, with no model")
    for command in (fix, explain):
        command.add_argument("--bisect", action="store_true", help="find the commit that broke the test, by running it")
    verify = new("verify", "task:run_verify", "give the verdict on your changes or on a patch, with no model")
    add = verify.add_mutually_exclusive_group().add_argument
    add("--patch", metavar="FILE", help="judge this unified diff, and not your changes; - reads standard input")
    add("--base", metavar="REV", help="what your changes start from (default: HEAD); main... is where you left main")
    for command in (fix, explain, verify):
        command.add_argument("words", nargs="*", metavar="TEST", help=_TESTS)

    run = new("run", "task:run_request", "do any coding task, or answer a question")
    run.add_argument("words", nargs="*", metavar="TASK", help=f"what to do; {_MENTIONS}; - reads standard input")
    chat = new("chat", "chat:run_chat", "work on the project in a conversation")
    chat.add_argument("words", nargs="*", metavar="MESSAGE", help=f"the first message; {_MENTIONS}")
    chat.add_argument("--quiet", action="store_true", help="show no progress")
    resume = new("resume", "task:run_resume", "take a conversation up again")
    resume.add_argument("words", nargs="*", metavar="WORD", help="its id (default: the latest), and then what to say")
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
    undo = new("undo", "accepted:run_undo", "take back an applied proposal, and nothing else")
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
        add("-m", "--message", default="", metavar="TEXT", help="in place of the request, the summary and the verdict")
        add("-e", "--edit", action="store_true", help="let me edit the message first")
        add("--no-verify", dest="verify", action="store_false", help="run none of git's hooks")
        add("--dry-run", action="store_true", help="only show the commit")
        _add_common_options(command)
    commit.add_argument("--checkpoint", action="store_true", help="commit on the branch proofmend/ID")
    pr.add_argument("--remote", metavar="NAME", help="where to push (default: where git would)")
    pr.add_argument("--base", metavar="BRANCH", help="what to merge into (default: what your branch follows)")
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
    trust = new("trust", "trust:run_trust", "let this project's [tool.proofmend] loosen the sandbox")
    trust.add_argument("--revoke", action="store_true", help="take that back, and all else that was allowed here")
    _add_common_options(trust)
    doctor = new("doctor", "doctor:run_doctor", "check the set-up")
    doctor.epilog = "exit status: 0 ready; 2 a problem"
    doctor.add_argument("--fix", action="store_true", help="repair what is safe to repair, after asking")
    doctor.add_argument("--yes", action="store_true", help="with --fix, do not ask")
    doctor.add_argument("--test-model", action="store_true", help="send the model one tiny request, which may cost")
    _add_output_options(doctor.add_argument)
    _add_settings(doctor)
    completion = new("completion", "shell_completion:run_completion", "print a script for Tab completion in your shell")
    completion.epilog = 'For example, put this line in ~/.bashrc: eval "$(proofmend completion bash)"'
    completion.add_argument("shell", choices=("bash", "zsh", "fish"), metavar="SHELL", help="bash, zsh or fish")


def _add_server_commands(new: _NewCommand) -> None:
    mcp = new("mcp", "servers:run_mcp", "serve explain, verify and fix to another agent, as MCP tools on stdio")
    _add_settings(mcp)
    _add_settings(new("acp", "servers:run_acp", "be the agent of PyCharm or Zed: the Agent Client Protocol on stdio"))
    serve = new("serve", "servers:run_serve", "run the language server on stdio")
    serve.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # some clients always add it


def _add_settings(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the project").add_argument
    add("--repo", metavar="DIR", help=_REPO)
    add("--python", metavar="EXE", help="the interpreter for its tests (default: the active environment, or its own)")
    add("--pytest-arg", dest="pytest_args", action="append", metavar="ARG", help="passed to pytest; repeatable")
    add("--test-command", metavar="COMMAND", help="what runs its tests, such as 'python manage.py test', or pytest")
    add("--full", action="store_true", default=None, help="run all regression tests, however long they take")
    add("--try-anyway", action="store_true", default=None, help="go on when the set-up looks to be at fault")
    add("--regression-budget", metavar="SECONDS", help="the time for a run of the suite without --full")
    add("--compare-budget", metavar="SECONDS", help="the time for the behaviour diff (default: 5); 0 turns it off")
    add("--same-behaviour", action="store_true", default=None, help="it is a refactoring: a difference fails it")
    add("--strict", action="store_true", default=None, help="unrun lines, differences and unrun tests need a review")
    add("--build", action="append", metavar="COMMAND", help="rebuilds compiled or generated files; repeatable")
    add("--check", dest="checks", action="append", metavar="COMMAND", help="must pass too, as a linter; repeatable")
    add("--formatter", metavar="COMMAND", help="formats the draft's Python files before the verdict")
    add("--test-timeout", metavar="SECONDS", help="the time for one test")
    add("--debug", action="store_true", default=None, help="keep a redacted log, to attach to a bug report")
    add = command.add_argument_group("the sandbox").add_argument
    add("--sandbox", metavar="NAME", help="auto (the default), bubblewrap, sandbox-exec, docker, podman or none")
    add("--image", metavar="IMAGE", help="what docker or podman runs the tests in")
    add("--max-memory", metavar="MB", help="the memory for one command")
    add("--max-cpu-seconds", metavar="SECONDS", help="the CPU time for one command")
    add("--max-processes", metavar="N", help="the processes of one command")
    add("--allow-network", action="append", metavar="SERVICE", help="HOST:PORT, a Unix socket, or *; repeatable")
    add("--allow-env", action="append", metavar="NAME", help="a secret variable for the tests; repeatable")
    add("--allow-folder", dest="allow_folders", action="append", metavar="DIR", help="shown read-only; repeatable")
    add("--env-file", metavar="FILE", help="variables for the tests, in the format of .env")

    add = command.add_argument_group("the model").add_argument
    add("--model", metavar="[PROVIDER:]NAME", help="none is the model-free search, the default without a key")
    add("--fallback-model", metavar="MODEL", help="takes over when that one is down or declines")
    add("--summary-model", metavar="MODEL", help="summarises a long conversation")
    add("--effort", metavar="LEVEL", help="how much the model thinks: low, medium, high, xhigh or max")
    add("--review", action="store_true", default=None, help="have a second reader go over the diff")
    add("--explain-commands", action="store_true", default=None, help="say what a command does when asking about it")
    add("--web-search", action="store_true", default=None, help="let the model use its provider's web search")
    add("--max-steps", metavar="N", help="the most replies from the model")
    add("--max-cost", metavar="DOLLARS", help="no call is made once this is spent")
    add("--max-context", metavar="TOKENS", help="the window to stay within, if the model's own is no smaller")
    add("--idle-timeout", metavar="SECONDS", help="a reply that stalls this long is asked for again")

    add = command.add_argument_group("permissions, each a TOOL or TOOL(PATTERN), and repeatable").add_argument
    add("--allow", action="append", metavar="RULE", help="needs no approval")
    add("--ask", action="append", metavar="RULE", help="needs your approval")
    add("--deny", action="append", metavar="RULE", help="is refused")


def _add_result_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the result")
    applying = group.add_mutually_exclusive_group().add_argument
    applying("--apply", action="store_true", help="apply a verified proposal without asking")
    applying("--dry-run", action="store_true", help="neither ask nor apply")
    _add_output_options(group.add_argument)
    group.add_argument("--markdown", metavar="FILE", help="also add the result to this file, as Markdown")


def _add_common_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--repo", metavar="DIR", help=_REPO)
    _add_output_options(command.add_argument)


def _add_output_options(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print one JSON object on stdout, and ask nothing")
    add("--quiet", action="store_true", help="show no progress")
