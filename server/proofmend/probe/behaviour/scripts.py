"""A script that runs examples without pytest, and writes each as a stand-alone script and as a test.

Usage: python -m proofmend_probe.behaviour.scripts REQUEST REPLY
"""

from __future__ import annotations

import io
import json
import os
import re
import signal
import sys
import textwrap
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

from ..project_files import ProjectFiles
from .literals import Imports, evaluate, to_source
from .values import Describer, scrub

_SECONDS = 2
_LONGEST_EXPECTED = 2000


@dataclass(frozen=True)
class Script:
    """An example, and what is to be shown of it."""

    name: str
    """The name of its test."""
    path_set_up: list[str]
    """The statements that let the script import the project, where pytest's settings do that for a test."""
    preamble: list[str]
    setup: list[str]
    expression: str
    may_raise: bool
    checks_message: bool
    checks_type: bool

    @property
    def is_async(self) -> bool:
        return any(re.search(r"(?m)^(?!\s).*\bawait ", line) for line in (*self.setup, self.expression))

    def write(self) -> str:
        """Return a program that leaves the value or the exception in `result`, and prints it."""
        preamble, setup, expression = self._arrange()
        last = f"result = {expression}"
        if self.may_raise:
            last = f"try:\n    {last}\nexcept (Exception, SystemExit) as error:\n    result = error"
        return _join([*self.path_set_up, *preamble], [*setup, last, "print(repr(result))"])

    def write_test(self, result: object) -> str | None:
        """Return a pytest test that passes as long as the example gives this result, if there is a way to say that."""
        preamble, setup, expression = self._arrange()
        imports: Imports = {}
        if isinstance(result, BaseException) and self.may_raise:
            if not (kind := to_source(type(result), imports, guesses=True)):
                return None
            imports["pytest"] = "import pytest"
            check = f"with pytest.raises({kind}){' as caught' if self.checks_message else ''}:\n    {expression}"
            check += f"\nassert str(caught.value) == {str(result)!r}" if self.checks_message else ""
        elif result is None or type(result) is bool:
            check = f"assert ({expression}) is {result}" if " " in expression else f"assert {expression} is {result}"
        elif (source := _write_equal(result, imports)) and not self.checks_type:
            check = f"assert {expression} == {source}"
        elif scrub(shown := repr(result)) == shown and len(shown) < _LONGEST_EXPECTED:
            check = f"assert repr({expression}) == {shown!r}"
        else:
            return None
        head = sorted(set(imports.values()).difference(preamble), reverse=True)
        return _join([*head, *preamble], ["", f"def {self.name}():", _indent([*setup, check])])

    def _arrange(self) -> tuple[list[str], list[str], str]:
        if not self.is_async:
            return self.preamble, self.setup, self.expression
        function = f"async def example():\n{_indent([*self.setup, f'return {self.expression}'])}"
        return list(dict.fromkeys(["import asyncio", *self.preamble])), [function], "asyncio.run(example())"


@dataclass(frozen=True)
class ScriptResult:
    """What a script gave. `digest` is 0 if it failed."""

    digest: int = 0
    printed: str = ""
    test: str | None = None


def _indent(statements: list[str]) -> str:
    return textwrap.indent("\n".join(statements), "    ")


def _join(head: list[str], body: list[str]) -> str:
    return "\n".join([*head, "", *body]).strip() + "\n"


def _write_equal(value: object, imports: Imports) -> str | None:
    with suppress(Exception):
        source = to_source(value, needed := dict[str, str]())
        if source and len(source) < _LONGEST_EXPECTED and scrub(source) == source and evaluate(source) == value:
            imports.update(needed)
            return source
    return None


def _run(script: Script, describer: Describer) -> ScriptResult:
    namespace: dict[str, Any] = {"__name__": "__main__"}
    with redirect_stdout(printed := io.StringIO()):
        exec(compile(script.write(), "<script>", "exec", dont_inherit=True), namespace)
    result = namespace["result"]
    return ScriptResult(describer.digest(result), scrub(printed.getvalue())[-20_000:], script.write_test(result))


def main() -> None:
    """Run each script in a fork, which adds its place and its result to the reply. Their imports are made only once."""
    if sys.platform == "win32":
        return
    with open(sys.argv[1], encoding="utf-8") as file:
        request = json.load(file)
    reply = os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)
    del sys.argv[1:]
    describer = Describer(ProjectFiles(request["root"]), request["ignored_attributes"], may_run_code=True)
    for place, script in enumerate(Script(**fields) for fields in request["scripts"]):
        with suppress(Exception):
            exec("\n".join([*script.path_set_up, *filter(re.compile("import |from ").match, script.preamble)]), {})
        if not (child := os.fork()):
            try:
                signal.alarm(_SECONDS)
                os.write(reply, json.dumps([place, vars(_run(script, describer))]).encode() + b"\n")
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os._exit(0)  # a thread that the project has started must not keep us


if __name__ == "__main__":
    main()
