"""What permission rules can match in each kind of call, and what holds when none does."""

import json
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from proofmend.agent.permissions import PermissionTarget
from proofmend.tools.context import ToolContext
from proofmend.tools.destructive_commands import harm_of, is_fork_bomb, place_of
from proofmend.tools.notes import MEMORY
from proofmend.tools.shell_syntax import parts_of

Arguments = Mapping[str, Any]


def paths(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    """As they are once links and `..` are followed."""
    named = [arguments[name] for name in ("path", "destination") if name in arguments]
    return [PermissionTarget(desk.shadow.resolve(name), aliases=(name,)) for name in named] or [PermissionTarget("")]


def memory(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return paths(desk, {"path": MEMORY})


def each_argument(why_ask: str, arguments: Arguments) -> list[PermissionTarget]:
    """For a tool that is not ours: itself, so that an "always" holds for any arguments, and each as NAME=VALUE."""
    texts = {name: v if isinstance(v, str) else json.dumps(v, default=str) for name, v in arguments.items()}
    itself = PermissionTarget("", default="ask", why=why_ask) if why_ask else PermissionTarget("")
    return [itself, *(PermissionTarget(f"{name}={text}") for name, text in texts.items())]


def tests(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return [PermissionTarget(test) for test in arguments["tests"] or desk.targets or [""]]


def code(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return [_run_by_default(desk, PermissionTarget(arguments["code"]))]


def expressions(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    texts = (*arguments["expressions"], arguments["condition"])
    return [_run_by_default(desk, PermissionTarget(text)) for text in texts if text] or [PermissionTarget("")]


def command(desk: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    if is_fork_bomb(arguments["command"]):
        return [PermissionTarget(arguments["command"], default="deny", why="it would start processes without end")]
    subjects, root = [], desk.shadow.snapshot.root.as_posix()
    folder = posixpath.join(root, desk.working_copy.shell.state.folder)
    for part in parts_of(arguments["command"]):
        subject = PermissionTarget(part.text, part.spellings, part.is_opaque, whole=arguments["command"])
        harm = harm_of(part, folder, root)
        if part.words[:1] == ("cd",):
            folder = place_of([*part.words, "~"][1], folder)
        subjects.append(replace(subject, default="deny", why=harm) if harm else _run_by_default(desk, subject))
    return subjects or [_run_by_default(desk, PermissionTarget(arguments["command"]))]


def _run_by_default(desk: ToolContext, subject: PermissionTarget) -> PermissionTarget:
    """Unless it could hurt more than the shadow."""
    danger = desk.runner.environment.sandbox.risk
    return replace(subject, default="ask", why=danger) if danger else subject
