"""Running a task from the terminal: its inputs, its cancelling, and the question at its end."""

import asyncio
import json
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from proofmend.checks.selectors import normalised
from proofmend.cli.live import LiveView
from proofmend.cli.report import print_json, report_error, report_outcome, show_diff
from proofmend.cli.screen import Screen
from proofmend.core.errors import CancelledByUserError, ProofmendError, SetupError
from proofmend.core.projects import set_trust
from proofmend.core.settings import Settings
from proofmend.core.verdict import Status
from proofmend.core.words import listed
from proofmend.tasks.explain import explain
from proofmend.tasks.fix import fix
from proofmend.tasks.outcome import Outcome, as_json
from proofmend.tasks.proposal import Proposal, apply_on_disk, reject
from proofmend.tasks.turn import Turn, nobody
from proofmend.tasks.undo import undo
from proofmend.tasks.verify import verify
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.paths import find_root

T = TypeVar("T")
MAX_PATCH_SIZE = 16 * 2**20


def run_task(arguments: Namespace) -> int:
    root = _root(arguments.repo)
    tests = [_selector(root, test, from_here=not arguments.repo) for test in arguments.tests]
    view = LiveView(Screen(sys.stderr), arguments.quiet)
    can_ask = sys.stdin.isatty() and sys.stderr.isatty() and not arguments.json
    turn = Turn(root, _settings(arguments), view.show, ask=view.ask if can_ask else nobody)
    outcome, applied, screen = Outcome(), False, Screen(sys.stdout)
    try:
        outcome = _interruptibly(turn, view, _task(arguments, turn, tests))
        if not arguments.json:
            report_outcome(screen, outcome, turn.usage)
        if outcome.proposal and _wants_applied(arguments, turn, outcome.proposal, screen):
            proposal = _interruptibly(turn, view, apply_on_disk(turn, outcome.proposal))
            outcome, applied = replace(outcome, verdict=proposal.verdict, proposal=proposal), True
    except (ProofmendError, KeyboardInterrupt) as error:
        known = error if isinstance(error, ProofmendError) else CancelledByUserError()
        return report_error(known, arguments.json, turn, outcome)
    if arguments.json:
        print_json(turn, outcome, applied)
    elif applied and outcome.proposal:
        screen.line(
            (f"Applied to {listed(outcome.proposal.draft)}.", "green"), (" `proofmend undo` takes it back.", "dim")
        )
    return 0 if outcome.verdict is None or outcome.verdict.is_good else 1


def run_undo(arguments: Namespace) -> int:
    view, screen = LiveView(Screen(sys.stderr), arguments.quiet), Screen(sys.stdout)
    turn = Turn(_root(arguments.repo), Settings(), view.show)
    draft = _interruptibly(turn, view, undo(turn, arguments.id, arguments.dry_run))
    if arguments.json:
        print(json.dumps({**as_json(turn, Outcome(), applied=not arguments.dry_run), "diff": unified_diff(draft)}))
    else:
        show_diff(screen, unified_diff(draft))
        screen.line("\n", ("Not undone.", "dim") if arguments.dry_run else (f"Undone in {listed(draft)}.", "green"))
    return 0


def run_trust(arguments: Namespace) -> int:
    root, trusted = _root(arguments.repo), not arguments.revoke
    set_trust(root, trusted)
    if arguments.json:
        print(json.dumps({"trusted": trusted}))
    elif trusted:
        Screen(sys.stdout).line(f"{root} is trusted: all of its [tool.proofmend] applies, now and after any pull.")
    else:
        Screen(sys.stdout).line(f"{root} is not trusted, and nothing is allowed in it beyond your own settings.")
    return 0


def _task(arguments: Namespace, turn: Turn, tests: list[str]) -> Coroutine[Any, Any, Outcome]:
    if arguments.command == "verify":
        return verify(turn, _read_patch(arguments.patch), tests)
    return fix(turn, tests, arguments.update_test) if arguments.command == "fix" else explain(turn, tests)


def _root(repo: str | None) -> Path:
    if repo is None:
        return find_root(Path.cwd().resolve())
    if not os.path.isdir(folder := os.path.expanduser(repo)):
        raise SetupError("bad-project", f"{repo} is not a folder.", "Correct --repo.")
    return Path(folder).resolve()


def _selector(root: Path, test: str, from_here: bool) -> str:
    """Relative to the project, or as the shell completed it in the folder that the user is in."""
    path, separator, name = test.partition("::")
    if from_here and os.path.exists(path):
        return normalised(root, os.path.abspath(path) + separator + name)
    return normalised(root, test)


def _settings(arguments: Namespace) -> Settings:
    values = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    if arguments.python and os.path.exists(arguments.python):
        values["python"] = os.path.abspath(arguments.python)
    if arguments.env_file and os.path.exists(arguments.env_file):
        values["env_file"] = os.path.abspath(arguments.env_file)
    values["allow_folders"] = [os.path.abspath(os.path.expanduser(name)) for name in arguments.allow_folders or ()]
    return Settings.parse(values)


def _read_patch(name: str) -> bytes:
    try:
        with sys.stdin.buffer if name == "-" else open(name, "rb") as file:
            patch = file.read(MAX_PATCH_SIZE + 1)
    except OSError as error:
        raise SetupError("bad-patch", f"Cannot read the patch {name}: {error.strerror}.") from None
    if len(patch) > MAX_PATCH_SIZE:
        raise SetupError(
            "bad-patch", f"The patch is over {MAX_PATCH_SIZE >> 20} MB.", "Leave generated files out of it."
        )
    return patch


def _interruptibly(turn: Turn, view: LiveView, work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C, and being told to terminate, cancel the turn and wait until its processes are gone."""

    async def run() -> T:
        loop = asyncio.get_running_loop()
        numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
        earlier = [signal.signal(number, lambda *_: loop.call_soon_threadsafe(turn.scope.cancel)) for number in numbers]
        try:
            return await turn.run(work)
        finally:
            for number, handler in zip(numbers, earlier, strict=True):
                signal.signal(number, handler)

    with view:
        return asyncio.run(run())


def _wants_applied(arguments: Namespace, turn: Turn, proposal: Proposal, screen: Screen) -> bool:
    is_verified = proposal.verdict.status == Status.VERIFIED
    if arguments.apply and is_verified:
        return True
    if arguments.dry_run or arguments.json or not proposal.is_worth_offering:
        return False
    if arguments.apply:
        screen.line(("Not applied: --apply takes only a verified proposal.", "yellow"))
        return False
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        screen.line(("Not applied." + " --apply applies it without asking." * is_verified, "dim"))
        return False
    if screen.confirm("Apply this change?" if is_verified else "It is not verified. Apply it all the same?"):
        return True
    reject(turn, proposal)
    screen.line(("Not applied.", "dim"))
    return False
