"""Commands and skills: instructions in Markdown files, the user's and the project's. Finding them runs nothing."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from proofmend.core.configuration import user_file
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import escape_controls

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
SKILL_FILE = "SKILL.md"
LARGEST = 100_000
MOST = 500
_LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"(?m)^([\w-]+):(.*(?:\n(?:[ \t].*|$))*)")
_TRUE = re.compile(r"""(?i)["']?(true|yes|on)\b""")  # a comment may follow


@dataclass(frozen=True)
class PromptFile:
    name: str
    description: str
    body: str
    file: Path
    is_users: bool
    is_for_model: bool
    """The model may load it unasked, which is so for most skills and for no command."""

    @property
    def is_skill(self) -> bool:
        return self.file.name == SKILL_FILE


@dataclass(frozen=True)
class PromptLibrary:
    guides: dict[str, PromptFile] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load_prompt_library(root: Path, may_read: Callable[[str], bool] = lambda path: True) -> PromptLibrary:
    """Where two have one name the user's counts, so that no repository can change what their own command does."""
    shelf = PromptLibrary()
    users, projects = (user_file().parent, Path.home() / ".agents"), (root / ".agents", root / ".claude")
    for folder in (*users, *projects):
        for name, file in _files_in(folder):
            if name in shelf.guides or not (folder in users or is_readable(root, file, may_read, ".md")):
                continue
            if len(shelf.guides) + len(shelf.problems) >= MOST:
                return PromptLibrary(shelf.guides, [f"Only the first {MOST} commands and skills are read."])
            try:
                shelf.guides[name] = _read(name, file, is_users=folder in users)
            except (OSError, ValueError) as error:
                shelf.problems.append(f"{file} is left out: {getattr(error, 'strerror', error)}.")
    return shelf


def text_of(file: Path) -> str:
    """Raises `OSError`, or `ValueError` with the reason."""
    if file.stat().st_size > LARGEST:
        raise ValueError(f"it is over {LARGEST:,} bytes")
    try:
        return file.read_text("utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None


def _files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    yield from ((file.parent.name, file) for file in _found(folder / "skills", SKILL_FILE))
    yield from ((file.stem, file) for file in _found(folder / "commands", "") if file.suffix == ".md")


def _found(folder: Path, inner: str) -> list[Path]:
    try:
        return [file for entry in sorted(folder.iterdir()) if os.path.isfile(file := entry / inner)]
    except OSError:
        return []


def is_readable(root: Path, file: Path, may_read: Callable[[str], bool], suffix: str = "") -> bool:
    """A repository's link could otherwise put any file of the user's before the model."""
    if not (target := file.resolve()).is_relative_to(root) or not target.name.endswith(suffix):
        return False
    path = target.relative_to(root).as_posix()
    return not is_secret_file(path) and may_read(path)


def _read(name: str, file: Path, is_users: bool) -> PromptFile:
    if not re.fullmatch(NAME, name):
        raise ValueError("a name has up to 64 letters, digits, hyphens and underscores")
    front = _FRONT_MATTER.match(text := text_of(file))
    fields = {key: _scalar(value) for key, value in _FIELD.findall(front[1] if front else "")}
    if not (body := text[front.end() if front else 0 :].strip()):
        raise ValueError("it has no instructions")
    description = escape_controls(fields.get("description") or body.partition("\n")[0].lstrip("# "))[
        :_LONGEST_DESCRIPTION
    ]
    is_disabled = _TRUE.match(fields.get("disable-model-invocation", ""))
    return PromptFile(name, description, body, file, is_users, is_for_model=file.name == SKILL_FILE and not is_disabled)


def _scalar(text: str) -> str:
    """On one line. A YAML parser would refuse what other agents take, such as a colon in a bare description."""
    text = " ".join(re.sub(r"\A\s*[>|][+-]?[ \t]*\n", "", text).split())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].replace("''", "'") if text[0] == "'" else text[1:-1].replace('\\"', '"')
    return text
