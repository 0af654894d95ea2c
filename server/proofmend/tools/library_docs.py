"""The tool that documents what is installed."""

import keyword
import re

from proofmend.agent.tool import ToolError
from proofmend.tools.context import ToolContext

_NAME = re.compile(r"[^\W\d][\w-]{0,99}(\.[^\W\d]\w{0,99}){0,15}")


async def library_docs(desk: ToolContext, name: str, path: str = ".") -> str:
    """Get the signature, docs and members of a dotted name, such as `httpx.Client.get`, in the installed version of a
    library or the standard library. In a monorepo, path is a file that would use it.
    """
    name = name.strip().removesuffix("()")
    if not _NAME.fullmatch(name) or any(map(keyword.iskeyword, name.split("."))):
        raise ToolError("Give a dotted name that starts with the library's module, such as json.dumps.")
    shadow = desk.shadow
    python = await desk.runner.environment.any_python(desk.runner.environment.member_for(shadow.resolve(path)))
    if python.image:
        raise ToolError(f"The libraries are inside the image {python.image}, where only a command can read them.")
    # An environment can come with the repository, and name any folder.
    sys_path = [
        folder
        for folder in python.sys_path
        if any(map(folder.is_relative_to, python.visible_folders)) and shadow.counterpart(folder) == folder
    ]
    is_found, text = await desk.navigator.manual(sys_path, python.version, name)
    if not is_found:
        raise ToolError(text)
    return text
