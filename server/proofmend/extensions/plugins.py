"""Loads the tools that installed packages name in their entry points."""

import re
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from proofmend.agent.permissions import MCP
from proofmend.agent.tool import FunctionTool, ToolError, ToolTraits
from proofmend.core.text import truncate_middle
from proofmend.core.trust import load_grants
from proofmend.extensions.schemas import portable
from proofmend.tools.api import Declared, Project
from proofmend.tools.context import ToolContext
from proofmend.tools.permission_targets import each_argument
from proofmend.tools.registry import ALL_NAMES

GROUP = "proofmend.tools"
_NAME = re.compile(r"[A-Za-z]\w{,63}", re.ASCII)


class _PluginTool(FunctionTool):
    async def call(self, arguments: Mapping[str, object]) -> str:
        try:
            return str(await super().call(arguments))
        except SystemExit as error:  # as from a script's main(). It would end the event loop.
            raise ToolError(f"{self.spec.name} tried to exit, with {error.code}.") from None


def plugin_names() -> list[str]:
    """Return the names of the installed plug-in tools, without importing any."""
    return [entry.name for entry in entry_points(group=GROUP)]


def load_plugins(context: ToolContext, may_read: Callable[[str], bool]) -> Iterator[FunctionTool | str]:
    """Yield each plug-in's tool, or else a sentence that says why it is left out."""
    names = set(ALL_NAMES)
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: (entry.name, entry.value)):
        try:
            if entry.name in names or entry.name.startswith(MCP) or not _NAME.fullmatch(entry.name):
                raise ValueError("its name is taken, or is not up to 64 letters, digits and underscores")
            names.add(entry.name)
            yield _load(entry, context, may_read)
        except (Exception, SystemExit) as error:
            why = truncate_middle(" ".join(str(error).split()), 300).rstrip(".")
            yield f"The tool {entry.name} ({entry.value}) is left out. {type(error).__name__}: {why}."


def _load(entry: EntryPoint, context: ToolContext, may_read: Callable[[str], bool]) -> FunctionTool:
    root = context.shadow.snapshot.root
    if _is_from(root, entry) and not load_grants(root).trusted:
        why = "it is the project's own code, which runs outside the sandbox only after `proofmend trust`"
        raise PermissionError(why)
    if not isinstance(declared := entry.load(), Declared):
        raise TypeError("it lacks @tool() from proofmend.tools.api")
    why_ask = "" if declared.only_reads else "it is a plug-in, which runs outside the sandbox"
    traits = ToolTraits(lambda project, arguments: each_argument(why_ask, arguments), only_reads=declared.only_reads)
    loaded = _PluginTool(declared.function, Project(context, may_read, declared.only_reads), traits)
    loaded.spec = replace(loaded.spec, name=entry.name, schema=portable(loaded.spec.schema))
    return loaded


def _is_from(root: Path, entry: EntryPoint) -> bool:
    """Return whether the plug-in's code is in the project, where a pull changes what would run.

    An editable install is such a case. Our own environment may be in the project too, and does not count.
    """
    spec = find_spec(entry.module.partition(".")[0])
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    folders = (Path(str(place)).resolve() for place in (*places, entry.dist and entry.dist.locate_file("")) if place)
    # Not all of sys.prefix, which can hold the project: `python -m venv .`, or /usr/src/app.
    installed = [Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")]
    return any(folder.is_relative_to(root) and not any(map(folder.is_relative_to, installed)) for folder in folders)
