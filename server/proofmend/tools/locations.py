"""Finds what a path means to the tools that read: a file of the project, of a library, or in the commands' /tmp."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from proofmend.agent.tool import ToolError
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.images import LARGEST_FILE, Image, prepare_image
from proofmend.probe.shell_server import LARGEST_READ
from proofmend.tools.context import ToolContext
from proofmend.tools.libraries import Libraries
from proofmend.workspace.paths import PathError, read_plain_file
from proofmend.workspace.text import Text

_LARGEST_LIBRARY_FILE = 4 * 2**20


@dataclass(frozen=True)
class FilesBelow:
    """The files at or below a path. Those of the project have relative paths, and those of a library absolute ones."""

    path: str
    files: list[str]
    is_library: bool = False


async def list_below(context: ToolContext, name: str) -> FilesBelow:
    try:
        folder = resolve_folder(context, name)
    except PathError as error:
        libraries, top = await _find_in_libraries(context, name, error)
        return FilesBelow(top.as_posix(), await run_in_thread(libraries.list_files, top), is_library=True)
    return FilesBelow(folder, [file for file in context.shadow.paths if PurePosixPath(file).is_relative_to(folder)])


def resolve_folder(context: ToolContext, name: str) -> str:
    folder = context.shadow.resolve(name)
    if not (context.shadow.path / folder).exists():
        check_is_no_glob(name)
        raise ToolError(f"There is no folder {folder}.")
    return folder


def check_is_no_glob(name: str) -> None:
    """Raise `ToolError` if a path that names nothing looks like a glob, which would silently match nothing."""
    if re.search(r"[*?]|\{.*,.*\}|^:?!", name):
        raise ToolError(f"path takes one file or folder, not a glob such as {name}. list_files and search take a glob.")


async def open_text(context: ToolContext, name: str) -> tuple[str, Text]:
    """Return the path and the text of a file in the project or in a library."""
    try:
        context.shadow.resolve(name)
    except PathError as error:
        path, data = await _read_library_file(context, name, error)
        return path, Text.decode(data, path)
    return context.open(name)


async def open_image(context: ToolContext, name: str) -> Image:
    """Return an image of the project or of a library, or one that a command has made."""
    data = await run_in_thread(context.shadow.read_image, name, LARGEST_FILE)
    if data is None and is_temporary(context, name):
        data = await context.working_copy.shell.read_temporary_file(name)
        if data is None:
            message = f"Your commands have left no image {name} of up to {LARGEST_READ // 10**6} MB."
            raise ToolError(f"{message} Their files last until the verdict or the end of the turn.")
    if data is None:
        try:
            path = context.resolve(name)
        except PathError as error:
            _, data = await _read_library_file(context, name, error)
        else:
            raise ToolError(f"There is no image {path}. What a test run writes is discarded.")
    return await run_in_thread(prepare_image, data, name)


def is_temporary(context: ToolContext, name: str) -> bool:
    """Return whether the path is in one of the folders where the model's commands keep scratch files."""
    shadow, shell, within = context.shadow, context.working_copy.shell, Path(name).is_relative_to
    return any(map(within, shell.temporary_folders)) and not any(map(within, (shadow.snapshot.root, shadow.path)))


async def _read_library_file(context: ToolContext, name: str, error: PathError) -> tuple[str, bytes]:
    libraries, file = await _find_in_libraries(context, name, error)
    if file.is_dir():
        raise ToolError(f"{name} is a folder.")
    if not libraries.may_read(file):
        raise ToolError(f"{name} is not a library's source, or may hold secrets, so it is kept from you.")
    data = await run_in_thread(read_plain_file, file, _LARGEST_LIBRARY_FILE)
    if data is None or len(data) > _LARGEST_LIBRARY_FILE:
        raise ToolError(f"{name} is not a plain file of up to {_LARGEST_LIBRARY_FILE >> 20} MB.")
    return file.as_posix(), data


async def _find_in_libraries(context: ToolContext, name: str, error: PathError) -> tuple[Libraries, Path]:
    """Return the path in a library that `name` means. `error` says why it is not one of the project's."""
    if "\0" in name:
        raise error
    try:
        libraries = await Libraries.of(context.environment)
    except (ToolError, SetupError) as other:
        raise ToolError(f"{error.message} {other.message}") from None
    if not (path := libraries.resolve(name)):
        folders = ", ".join(map(str, libraries.folders)) or "none"
        others = f"The only other folders that you can read are those of libraries: {folders}."
        own = " If your own command made it, use a command." if is_temporary(context, name) else ""
        raise ToolError(f"{error} {others}{own} The user can attach a file, by writing @ before its path.")
    if not path.exists():
        raise ToolError(f"There is no file or folder {path}.")
    return libraries, path
