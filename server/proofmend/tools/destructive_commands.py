"""Commands that are plainly destructive. Even in a shadow they would throw work away."""

import posixpath
import re

from proofmend.tools.shell_syntax import Part

_VITAL = re.compile(r"/[^/]*|/(home|Users|usr|var|etc)/[^/]+|~[^/]*")
_HERE = re.compile(r"\$\{?PWD\}?|\$\(pwd\)|`pwd`")
_HOME = re.compile(r"\$\{?HOME\}?")
_NOT_A_FILTER = frozenset({"-delete", "-type", "-mindepth", "-maxdepth", "-depth", "-xdev"})
_DISK = re.compile(r"(of=)?/dev/(sd|hd|vd|xvd|nvme|mmcblk|disk|mapper)")
_MACHINE = re.compile(r"mkfs(\..+)?|wipefs|fdisk|parted|shutdown|reboot|halt|poweroff|sudo|doas|su")
_FORK_BOMB = re.compile(r"([\w:]+)\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&")


def is_fork_bomb(command: str) -> bool:
    return "&" in command and bool(_FORK_BOMB.search(command[:10_000]))


def place_of(path: str, folder: str) -> str:
    """Absolute, or else starting with ~."""
    path = _HOME.sub("~", _HERE.sub(".", path))
    return posixpath.normpath(path if path.startswith("~") else posixpath.join(folder, path))


def harm_of(part: Part, folder: str, root: str) -> str | None:
    """If it is run in `folder`, for the project at `root`."""
    program, *words = part.plain or ("",)
    options = [word for word in words if word.startswith("-")]
    letters = "".join(option for option in options if not option.startswith("--"))
    sweeps = any(_is_vital(place_of(word, folder), root) for word in words if word and word not in options)
    if _MACHINE.fullmatch(program) or (program in ("dd", ">", "shred") and any(map(_DISK.match, words))):
        return "it acts on the machine itself"
    is_recursive = "R" in letters or "--recursive" in options or (program == "rm" and "r" in letters)
    if program in ("rm", "chmod", "chown") and is_recursive and sweeps:
        return "it would take a whole project, home folder or system with it"
    if (
        program == "find"
        and "-delete" in options
        and set(options) <= _NOT_A_FILTER
        and _is_vital(place_of("." if words[0] in options else words[0], folder), root)
    ):
        return "it would delete every file"
    if program == "git" and words and _discards(words[0], letters, options, words[1:], sweeps):
        return "it would discard the user's work"
    return None


def _is_vital(place: str, root: str) -> bool:
    """The project, its history, a folder above it, a home or a system folder; or all that is in one of those."""
    if place == "/tmp/*":
        return False
    place = re.sub(r"/\.?\*$", "", place) or "/"
    return bool(_VITAL.fullmatch(place)) or f"{root}/.git/".startswith(f"{place}/")


def _discards(subcommand: str, letters: str, options: list[str], words: list[str], sweeps: bool) -> bool:
    is_forced = "f" in letters or any(option.startswith("--force") for option in options)
    match subcommand:
        case "push":
            return is_forced or bool({"--mirror", "--delete"} & set(options)) or any(word[:1] in "+:" for word in words)
        case "reset":
            return "--hard" in options
        case "clean":
            return is_forced and "n" not in letters
        case "checkout" | "restore":
            return is_forced or sweeps
    return False
