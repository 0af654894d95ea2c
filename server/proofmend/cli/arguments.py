"""The command line. An option that is a setting has that setting's name as its `dest`."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from proofmend.core.errors import SetupError

_REPO = "the project's folder (default: the one that you are in)"
_EXIT_STATUSES = (
    "exit status: 0 verified, or nothing to fix; 1 any other verdict; 2 a wrong call or set-up; "
    "3 the provider or Proofmend failed; 130 cancelled"
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # or each new option could break someone's script

    def error(self, message: str) -> NoReturn:
        hint = " Write --pytest-arg=ARG, with the equals sign." if "--pytest-arg" in message else ""
        raise SetupError("bad-arguments", f"{message[0].upper()}{message[1:]}.{hint}", f"See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="proofmend", description="Fix failing Python tests, and prove it first.", epilog=_EXIT_STATUSES)
    top.add_argument("--version", action="store_true", help="show the version and exit")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def task(name: str, summary: str, tests: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.", epilog=_EXIT_STATUSES)
        command.add_argument("tests", nargs="*", metavar="TEST", help=f"a pytest node id or a path; {tests}")
        _add_options(command)
        return command

    fix = task("fix", "find a fix, test it, and offer it", "with none, the tests that fail")
    fix.add_argument("--update-test", action="store_true", help="the code is right: update the test or its snapshot")
    task("explain", "show the evidence for a failure, with no model", "with none, the tests that fail")
    verify = task("verify", "give the verdict on a patch, with no model", "with none, the tests that fail")
    verify.add_argument("--patch", required=True, metavar="FILE", help="a unified diff; - reads standard input")
    undo = commands.add_parser("undo", help="take back an applied proposal, and nothing else")
    undo.add_argument("id", nargs="?", metavar="ID", help="the task's id (default: the latest)")
    undo.add_argument("--dry-run", action="store_true", help="only show what would change")
    trust = commands.add_parser("trust", help="let this project's [tool.proofmend] loosen the sandbox")
    trust.add_argument("--revoke", action="store_true", help="take that back, and all else that was allowed here")
    for command in (undo, trust):
        command.add_argument("--repo", metavar="DIR", help=_REPO)
        _add_output_options(command.add_argument)
    serve = commands.add_parser("serve", help="run the language server on stdio")
    serve.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # some clients always add it
    return top


def _add_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the project").add_argument
    add("--repo", metavar="DIR", help=_REPO)
    add("--python", metavar="EXE", help="the interpreter for its tests (default: the active environment, or its own)")
    add("--pytest-arg", dest="pytest_args", action="append", metavar="ARG", help="passed to pytest; repeatable")
    add("--full", action="store_true", default=None, help="run all regression tests, however long they take")
    add("--try-anyway", action="store_true", default=None, help="go on when the set-up looks to be at fault")
    add("--regression-budget", metavar="SECONDS", help="the time for regression tests without --full")
    add("--test-timeout", metavar="SECONDS", help="the time for one test")

    add = command.add_argument_group("the sandbox").add_argument
    add("--sandbox", metavar="NAME", help="auto (the default), bubblewrap, sandbox-exec or none")
    add("--max-memory", metavar="MB", help="the memory for one command")
    add("--max-cpu-seconds", metavar="SECONDS", help="the CPU time for one command")
    add("--max-processes", metavar="N", help="the processes of one command")
    add("--allow-network", action="append", metavar="SERVICE", help="HOST:PORT, a Unix socket, or *; repeatable")
    add("--allow-env", action="append", metavar="NAME", help="a secret variable for the tests; repeatable")
    add("--allow-folder", dest="allow_folders", action="append", metavar="DIR", help="shown read-only; repeatable")
    add("--env-file", metavar="FILE", help="variables for the tests, in the format of .env")

    add = command.add_argument_group("the model").add_argument
    add("--model", metavar="[PROVIDER:]NAME", help="none is the model-free search, the default without a key")
    add("--max-steps", metavar="N", help="the most calls to the model")
    add("--max-cost", metavar="DOLLARS", help="no call is made once this is spent")

    group = command.add_argument_group("the result")
    applying = group.add_mutually_exclusive_group().add_argument
    applying("--apply", action="store_true", help="apply a verified proposal without asking")
    applying("--dry-run", action="store_true", help="neither ask nor apply")
    _add_output_options(group.add_argument)


def _add_output_options(add: Callable[..., object]) -> None:
    add("--json", action="store_true", help="print one JSON object on stdout, and ask nothing")
    add("--quiet", action="store_true", help="show no progress")
