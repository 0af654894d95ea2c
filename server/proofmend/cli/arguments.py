"""The command line. An option that is a setting has that setting's name as its `dest`."""

import argparse
from typing import Any, NoReturn

from proofmend.core.errors import SetupError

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

    task("fix", "find a fix, test it, and offer it", "with none, the tests that fail")
    task("explain", "show the evidence for a failure, with no model", "with none, the tests that fail")
    verify = task("verify", "give the verdict on a patch, with no model", "with none, the tests that fail")
    verify.add_argument("--patch", required=True, metavar="FILE", help="a unified diff; - reads standard input")
    serve = commands.add_parser("serve", help="run the language server on stdio")
    serve.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # some clients always add it
    return top


def _add_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("the project").add_argument
    add("--repo", metavar="DIR", help="its folder (default: the one that you are in)")
    add("--python", metavar="EXE", help="the interpreter for its tests (default: the active environment, or its own)")
    add("--pytest-arg", dest="pytest_args", action="append", metavar="ARG", help="passed to pytest; repeatable")
    add("--full", action="store_true", default=None, help="run all regression tests, however long they take")
    add("--regression-budget", metavar="SECONDS", help="the time for regression tests without --full")
    add("--test-timeout", metavar="SECONDS", help="the time for one test")

    add = command.add_argument_group("the sandbox").add_argument
    add("--sandbox", metavar="NAME", help="auto (the default), bubblewrap or none")
    add("--max-memory", metavar="MB", help="the memory for one command")

    add = command.add_argument_group("the model").add_argument
    add("--model", metavar="[PROVIDER:]NAME", help="none is the model-free search, the default without a key")
    add("--max-steps", metavar="N", help="the most calls to the model")
    add("--max-cost", metavar="DOLLARS", help="no call is made once this is spent")

    group = command.add_argument_group("the result")
    applying = group.add_mutually_exclusive_group().add_argument
    applying("--apply", action="store_true", help="apply a verified proposal without asking")
    applying("--dry-run", action="store_true", help="neither ask nor apply")
    group.add_argument("--json", action="store_true", help="print one JSON object on stdout")
    group.add_argument("--quiet", action="store_true", help="show no progress")
