"""Lists what permission rules can match in each kind of tool call, and what holds when no rule matches.

Commands that are plainly destructive are denied by default, since even in a shadow they would throw work away.
"""

import json
import os
import posixpath
import re
from dataclasses import replace
from pathlib import Path

from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import Arguments
from proofmend.core.images import is_image_name
from proofmend.sandbox.shell_kind import ShellKind, find_shell_kind
from proofmend.tools.context import ToolContext
from proofmend.tools.conversation import MEMORY
from proofmend.tools.locations import is_temporary
from proofmend.tools.shell_syntax import CommandPart, parts_of
from proofmend.workspace.paths import PathError

_VITAL = re.compile(r"/[^/]*|/(home|[Uu]sers|usr|var|etc)/[^/]+|~[^/]*")
_HERE = re.compile(r"\$\{?PWD\}?|\$\(pwd\)|`pwd`")
_HOME = re.compile(r"\$\{?HOME\}?")
_NOT_A_FILTER = frozenset({"-delete", "-type", "-mindepth", "-maxdepth", "-depth", "-xdev"})
_DISK = re.compile(r"(of=)?/dev/(sd|hd|vd|xvd|nvme|mmcblk|disk|mapper)")
_MACHINE = re.compile(r"mkfs(\..+)?|wipefs|fdisk|parted|shutdown|reboot|halt|poweroff|sudo|doas|su")
_POSIX_NAMES = {"format": "mkfs", "diskpart": "fdisk", "runas": "sudo"}
_FORK_BOMB = re.compile(r"([\w:]+)\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&")


def paths(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    """Return the paths that a call names, with links and `..` followed."""
    named = [arguments[name] for name in ("path", "destination") if name in arguments]
    return [PermissionTarget(context.shadow.resolve(name), aliases=(name,)) for name in named] or [PermissionTarget("")]


def readable_paths(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    """Return the same for a tool that can also read beyond the project's own files."""
    try:
        return paths(context, arguments)
    except PathError:
        name, root = arguments["path"], context.shadow.snapshot.root
        if "\0" in name:
            raise
    real = Path(os.path.realpath(root / name))
    spellings = (name, real.relative_to(root).as_posix()) if real.is_relative_to(root) else (name,)
    target = PermissionTarget(real.as_posix(), aliases=spellings)
    if is_image_name(name) and is_temporary(context, name) and not context.environment.sandbox.backend.confines:
        return [replace(target, default="ask", why="there is no sandbox, so it may not be a command's own file")]
    return [target]


def memory(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return paths(context, {"path": MEMORY})


def each_argument(why_ask: str, arguments: Arguments) -> list[PermissionTarget]:
    """Return the targets for a plug-in or an MCP tool: the tool itself, and each argument as NAME=VALUE.

    Only the tool itself is asked about by default, so that an "always" holds for any arguments.
    """
    texts = {name: v if isinstance(v, str) else json.dumps(v, default=str) for name, v in arguments.items()}
    itself = PermissionTarget("", default="ask", why=why_ask) if why_ask else PermissionTarget("")
    return [itself, *(PermissionTarget(f"{name}={text}") for name, text in texts.items())]


def tests(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return [PermissionTarget(test) for test in arguments["tests"] or context.targets or [""]]


def code(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    return [_ask_if_risky(context, PermissionTarget(arguments["code"]))]


def expressions(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    texts = (*arguments["expressions"], arguments["condition"])
    return [_ask_if_risky(context, PermissionTarget(text)) for text in texts if text] or [PermissionTarget("")]


def command(context: ToolContext, arguments: Arguments) -> list[PermissionTarget]:
    """Return one target for each part of a shell command. A destructive part is denied by default."""
    text = arguments["command"]
    if "&" in text and _FORK_BOMB.search(text[:10_000]):
        return [PermissionTarget(text, default="deny", why="it would start processes without end")]
    targets, root = [], context.shadow.snapshot.root.as_posix()
    if (shell := find_shell_kind(context.environment.sandbox.backend)) is ShellKind.CMD:
        root = _to_posix_path(root)
    folder = posixpath.join(root, context.working_copy.shell.state.folder)
    for part in parts_of(text, shell):
        target = PermissionTarget(part.text, part.spellings, part.is_opaque, whole=text)
        meaning = _to_posix_command(part) if part.is_for_windows else part
        harm = _harm_of(meaning, folder, root)
        if meaning.words[:1] == ("cd",):
            folder = _place_of([*meaning.words, "~"][1], folder)
        targets.append(replace(target, default="deny", why=harm) if harm else _ask_if_risky(context, target))
    return targets or [_ask_if_risky(context, PermissionTarget(text))]


def _ask_if_risky(context: ToolContext, target: PermissionTarget) -> PermissionTarget:
    """Have the user asked about a target by default, if running it could hurt more than the shadow."""
    risk = context.environment.sandbox.risk
    return replace(target, default="ask", why=risk) if risk else target


def _to_posix_command(part: CommandPart) -> CommandPart:
    """Return the POSIX command that would do the same harm as one of cmd.exe's."""
    program, *words = part.plain or ("",)
    paths = [_to_posix_path(word) for word in words if not word.startswith("/")]
    if program in ("rd", "rmdir", "del", "erase") and any("/s" in word.lower() for word in words if word[:1] == "/"):
        return CommandPart(("rm", "-r", *paths))
    if program in ("cd", "chdir", "pushd"):
        return CommandPart(("cd", *paths, "."))
    return CommandPart((_POSIX_NAMES.get(program, program), *words))


def _to_posix_path(path: str) -> str:
    """Return a Windows path in lower case, with forward slashes and no drive."""
    path = re.sub(r"^[a-z]:", "", path.lower().replace("\\", "/"))
    return path.replace("%userprofile%", "~").replace("%cd%", ".").replace("*.*", "*")


def _place_of(path: str, folder: str) -> str:
    """Return where `path` leads from `folder`. The result is absolute, or else starts with ~."""
    path = _HOME.sub("~", _HERE.sub(".", path))
    return posixpath.normpath(path if path.startswith("~") else posixpath.join(folder, path))


def _harm_of(part: CommandPart, folder: str, root: str) -> str | None:
    """Return the harm that a command would do if it ran in `folder` of the project at `root`, or None."""
    program, *words = part.plain or ("",)
    options = [word for word in words if word.startswith("-")]
    letters = "".join(option for option in options if not option.startswith("--"))
    names_vital_place = any(_is_vital(_place_of(word, folder), root) for word in words if word and word not in options)
    if _MACHINE.fullmatch(program) or (program in ("dd", ">", "shred") and any(map(_DISK.match, words))):
        return "it acts on the machine itself"
    is_recursive = "R" in letters or "--recursive" in options or (program == "rm" and "r" in letters)
    if program in ("rm", "chmod", "chown") and is_recursive and names_vital_place:
        return "it would delete or change a whole project, home folder or system"
    deletes_all = program == "find" and "-delete" in options and set(options) <= _NOT_A_FILTER
    if deletes_all and _is_vital(_place_of("." if words[0] in options else words[0], folder), root):
        return "it would delete every file"
    if program == "git" and words and _discards(words[0], letters, options, words[1:], names_vital_place):
        return "it would discard the user's work"
    return None


def _is_vital(place: str, root: str) -> bool:
    """Return whether this is the project, its history, a folder above it, a home or a system folder.

    A pattern for all that is in one of those counts too.
    """
    if place == "/tmp/*":
        return False
    place = re.sub(r"/\.?\*$", "", place) or "/"
    return bool(_VITAL.fullmatch(place)) or f"{root}/.git/".startswith(f"{place}/")


def _discards(subcommand: str, letters: str, options: list[str], words: list[str], names_vital_place: bool) -> bool:
    is_forced = "f" in letters or any(option.startswith("--force") for option in options)
    match subcommand:
        case "push":
            return is_forced or bool({"--mirror", "--delete"} & set(options)) or any(word[:1] in "+:" for word in words)
        case "reset":
            return "--hard" in options
        case "clean":
            return is_forced and "n" not in letters
        case "checkout" | "restore":
            return is_forced or names_vital_place
    return False
