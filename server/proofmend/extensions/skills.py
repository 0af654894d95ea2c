"""The tool that loads a skill. Until then the model knows only its name and description."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from proofmend.agent.permissions import PermissionTarget
from proofmend.agent.tool import FunctionTool, ToolError, ToolTraits
from proofmend.core.cancel import run_in_thread
from proofmend.core.secrets import is_secret_file
from proofmend.core.text import format_list
from proofmend.extensions.prompt_files import LARGEST, PromptFile, PromptLibrary, is_readable, text_of

_CATALOGUE = 16_000
_MOST_FILES = 200


@dataclass(frozen=True)
class Skills:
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
    files = await run_in_thread(lambda: list(islice(_files_of(skill, folder, skills), _MOST_FILES)))
    if file is None:
        if not skill.is_for_model:
            raise ToolError(f"Only the user can begin {name}, with /{name}.")
        place = folder if skill.is_users else folder.relative_to(skills.root).as_posix()
        return skill.body + f"\n\n(Its files, in {place}: {format_list(files, 50)})" * bool(files)
    if (file := file.removeprefix("./")) not in files:
        raise ToolError(f"{name} has no file {file}. It has: {format_list(files, 50) or 'none'}.")
    try:
        return await run_in_thread(text_of, folder / file)
    except ValueError as error:
        raise ToolError(f"{file} cannot be read: {error}.") from None


def skill_tools(shelf: PromptLibrary, root: Path, may_read: Callable[[str], bool]) -> list[FunctionTool]:
    """None without skills. The catalogue is in its description, where no summary can lose it."""
    if not (by_name := {name: guide for name, guide in shelf.guides.items() if guide.is_skill}):
        return []
    conduct = ToolTraits(
        lambda skills, arguments: [PermissionTarget(arguments["name"])], only_reads=True, longest_result=LARGEST
    )
    tool = FunctionTool(use_skill, Skills(by_name, root, may_read), conduct)
    offered = [skill for skill in by_name.values() if skill.is_for_model]
    catalogue = (f"- {skill.name}: {skill.description[: _CATALOGUE // len(offered)]}" for skill in offered)
    tool.spec = replace(tool.spec, description="\n".join([tool.spec.description, *catalogue]))
    return [tool]


def _files_of(skill: PromptFile, folder: Path, skills: Skills) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            path = file.relative_to(folder).as_posix()
            is_plain = file.is_file() and not file.is_symlink() and not is_secret_file(path)
            if (
                is_plain
                and path != skill.file.name
                and (skill.is_users or is_readable(skills.root, file, skills.may_read))
            ):
                yield path
