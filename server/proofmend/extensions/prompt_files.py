"""Commands and skills, which are the user's and the project's instructions in Markdown, and the `use_skill` tool.

Reading them runs nothing. Until the model loads a skill, it knows only the skill's name and description.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import FunctionTool, ToolError, ToolTraits
from proofmend.core.cancel import run_in_thread
from proofmend.core.configuration import user_file
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import escape_controls, format_list
from proofmend.session_api.chat_commands import COMMAND_NAME

SKILL_FILE = "SKILL.md"
_LARGEST_FILE = 100_000
_MOST_PROMPT_FILES = 500
_LONGEST_DESCRIPTION = 1024
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"(?m)^([\w-]+):(.*(?:\n(?:[ \t].*|$))*)")
_TRUE = re.compile(r"""(?i)["']?(true|yes|on)\b""")  # a comment may follow
_LONGEST_CATALOGUE = 16_000
_MOST_FILES_IN_A_SKILL = 200


@dataclass(frozen=True)
class PromptFile:
    """One slash command or skill, as read from its Markdown file."""

    name: str
    description: str
    body: str
    file: Path
    is_users: bool
    is_for_model: bool
    """True if the model may load it unasked, which is so for most skills and for no command."""

    @property
    def is_skill(self) -> bool:
        return self.file.name == SKILL_FILE


@dataclass(frozen=True)
class PromptLibrary:
    """The commands and skills by name, and a notice for each file that was left out."""

    by_name: dict[str, PromptFile] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def load_prompt_library(root: Path, may_read: Callable[[str], bool] = lambda path: True) -> PromptLibrary:
    """Read all commands and skills. The user's win a shared name, so that no repository can change what they do."""
    library = PromptLibrary()
    users, projects = (user_file().parent, Path.home() / ".agents"), (root / ".agents", root / ".claude")
    for folder in (*users, *projects):
        for name, file in _files_in(folder):
            if name in library.by_name or not (folder in users or _is_readable(root, file, may_read, ".md")):
                continue
            if len(library.by_name) + len(library.problems) >= _MOST_PROMPT_FILES:
                notice = f"Only the first {_MOST_PROMPT_FILES} commands and skills are read."
                return PromptLibrary(library.by_name, [notice])
            try:
                library.by_name[name] = _read(name, file, is_users=folder in users)
            except (OSError, ValueError) as error:
                library.problems.append(f"{file} is left out: {getattr(error, 'strerror', error)}.")
    return library


def _read_text(file: Path) -> str:
    """Return a file's text. Raise `OSError`, or `ValueError` with the reason why it cannot be used."""
    if file.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"it is over {_LARGEST_FILE:,} bytes")
    try:
        return file.read_text("utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None


def _files_in(folder: Path) -> Iterator[tuple[str, Path]]:
    yield from ((file.parent.name, file) for file in _list_files(folder / "skills", SKILL_FILE))
    yield from ((file.stem, file) for file in _list_files(folder / "commands", "") if file.suffix == ".md")


def _list_files(folder: Path, inner: str) -> list[Path]:
    try:
        return [file for entry in sorted(folder.iterdir()) if os.path.isfile(file := entry / inner)]
    except OSError:
        return []


def _is_readable(root: Path, file: Path, may_read: Callable[[str], bool], suffix: str = "") -> bool:
    """Return whether the model may see this file of the project. A link could otherwise lead to any of the user's."""
    if not (target := file.resolve()).is_relative_to(root) or not target.name.endswith(suffix):
        return False
    path = target.relative_to(root).as_posix()
    return not is_secret_file(path) and may_read(path)


def _read(name: str, file: Path, is_users: bool) -> PromptFile:
    if not re.fullmatch(COMMAND_NAME, name):
        raise ValueError("a name has up to 64 letters, digits, hyphens and underscores")
    front = _FRONT_MATTER.match(text := _read_text(file))
    fields = {key: _scalar(value) for key, value in _FIELD.findall(front[1] if front else "")}
    if not (body := text[front.end() if front else 0 :].strip()):
        raise ValueError("it has no instructions")
    description = fields.get("description") or body.partition("\n")[0].lstrip("# ")
    description = escape_controls(description)[:_LONGEST_DESCRIPTION]
    is_disabled = _TRUE.match(fields.get("disable-model-invocation", ""))
    return PromptFile(name, description, body, file, is_users, is_for_model=file.name == SKILL_FILE and not is_disabled)


def _scalar(text: str) -> str:
    """Return a front-matter value on one line.

    A YAML parser would refuse what other agents accept, such as a colon in a bare description.
    """
    text = " ".join(re.sub(r"\A\s*[>|][+-]?[ \t]*\n", "", text).split())
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1].replace("''", "'") if text[0] == "'" else text[1:-1].replace('\\"', '"')
    return text


@dataclass(frozen=True)
class Skills:
    """The context of `use_skill`: the skills, and what decides which of their files may be read."""

    by_name: Mapping[str, PromptFile]
    root: Path
    may_read: Callable[[str], bool]


async def use_skill(skills: Skills, name: str, file: str | None = None) -> str:
    """Load a skill: the user's or the project's instructions for one kind of job. Do so before you begin such a job,
    and follow them. With file, read a file that comes with it."""
    if not (skill := skills.by_name.get(name)):
        offered = [each.name for each in skills.by_name.values() if each.is_for_model]
        raise ToolError(f"There is no skill {name}. The skills are: {format_list(offered, 50) or 'none'}.")
    folder = skill.file.resolve().parent
    files = await run_in_thread(lambda: list(islice(_files_of(skill, folder, skills), _MOST_FILES_IN_A_SKILL)))
    if file is None:
        if not skill.is_for_model:
            raise ToolError(f"Only the user can begin {name}, with /{name}.")
        place = folder if skill.is_users else folder.relative_to(skills.root).as_posix()
        return f"{skill.body}\n\n(Its files, in {place}: {format_list(files, 50)})" if files else skill.body
    if (file := file.removeprefix("./")) not in files:
        raise ToolError(f"{name} has no file {file}. It has: {format_list(files, 50) or 'none'}.")
    try:
        return await run_in_thread(_read_text, folder / file)
    except ValueError as error:
        raise ToolError(f"{file} cannot be read: {error}.") from None


def skill_tools(library: PromptLibrary, root: Path, may_read: Callable[[str], bool]) -> list[FunctionTool]:
    """Return the `use_skill` tool, if there are skills. Its description lists them, so no summary can lose the list."""
    if not (by_name := {name: prompt_file for name, prompt_file in library.by_name.items() if prompt_file.is_skill}):
        return []
    traits = ToolTraits(
        lambda _, given: [PermissionTarget(given["name"])], only_reads=True, longest_result=_LARGEST_FILE
    )
    tool = FunctionTool(use_skill, Skills(by_name, root, may_read), traits)
    offered = [skill for skill in by_name.values() if skill.is_for_model]
    catalogue = (f"- {skill.name}: {skill.description[: _LONGEST_CATALOGUE // len(offered)]}" for skill in offered)
    tool.spec = replace(tool.spec, description="\n".join([tool.spec.description, *catalogue]))
    return [tool]


def _files_of(skill: PromptFile, folder: Path, skills: Skills) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            path = file.relative_to(folder).as_posix()
            is_plain = file.is_file() and not file.is_symlink() and not is_secret_file(path)
            is_extra = is_plain and path != skill.file.name
            if is_extra and (skill.is_users or _is_readable(skills.root, file, skills.may_read)):
                yield path
