"""Lists every built-in tool with its traits, and the tools that each role of agent is offered."""

from typing import Literal

from proofmend.agent.tool import FunctionTool, ToolFunction, ToolTraits
from proofmend.core.events import Mode
from proofmend.model.protocol import WEB_SEARCH
from proofmend.tools import permission_targets
from proofmend.tools.compare_behaviour import compare_behaviour
from proofmend.tools.context import ToolContext
from proofmend.tools.conversation import (
    ask_user,
    propose,
    propose_plan,
    read_output,
    remember,
    send_back,
    set_todos,
    take_note,
)
from proofmend.tools.dependencies import add_dependency
from proofmend.tools.edit import delete_file, edit_file, move_file, replace_range, write_file
from proofmend.tools.git import git
from proofmend.tools.inspect_test import inspect_test
from proofmend.tools.read import list_files, read_file, search, search_by_meaning
from proofmend.tools.run_tests import run_tests
from proofmend.tools.shell import check_job, run_command, run_python
from proofmend.tools.symbols import file_symbols, find_references, find_symbol, go_to_definition, library_docs

AgentRole = Mode | Literal["fix", "research", "review"]
_LONGEST_OUTPUT = 12_000

_LOOKING = (read_file, list_files, search, file_symbols, find_symbol, go_to_definition, find_references)
_EDITING = (edit_file, replace_range, write_file, delete_file, move_file)
_READS_PATHS = ToolTraits(permission_targets.paths, "read_file", only_reads=True)
_READS_LIBRARIES_TOO = ToolTraits(permission_targets.readable_paths, "read_file", only_reads=True)
_TRAITS: dict[ToolFunction, ToolTraits] = {
    **dict.fromkeys((*_LOOKING, git, search_by_meaning), _READS_PATHS),
    **dict.fromkeys((read_file, list_files, search, file_symbols), _READS_LIBRARIES_TOO),
    library_docs: ToolTraits(only_reads=True),
    **dict.fromkeys(_EDITING, ToolTraits(permission_targets.paths, "edit_file")),
    remember: ToolTraits(permission_targets.memory, "edit_file"),
    run_command: ToolTraits(permission_targets.command, longest_result=_LONGEST_OUTPUT),
    run_python: ToolTraits(permission_targets.code, longest_result=_LONGEST_OUTPUT),
    inspect_test: ToolTraits(permission_targets.expressions, "run_python", longest_result=_LONGEST_OUTPUT),
    # It applies the rules itself, once it knows all that the user has to be told.
    add_dependency: ToolTraits(lambda context, arguments: [], longest_result=_LONGEST_OUTPUT),
    check_job: ToolTraits(longest_result=_LONGEST_OUTPUT),
    run_tests: ToolTraits(permission_targets.tests),
    compare_behaviour: ToolTraits(),
    read_output: ToolTraits(only_reads=True),
    **dict.fromkeys((take_note, set_todos, ask_user), ToolTraits()),
    **dict.fromkeys((propose, propose_plan, send_back), ToolTraits(ends_turn=True)),
}
_READING = tuple(function for function, traits in _TRAITS.items() if traits.only_reads)
_ASKING = (*_READING, run_tests, take_note, ask_user)
TOOLSETS: dict[AgentRole, tuple[ToolFunction, ...]] = {
    "fix": (
        *_LOOKING,
        read_output,
        edit_file,
        write_file,
        run_command,
        run_tests,
        inspect_test,
        compare_behaviour,
        propose,
    ),
    "ask": _ASKING,
    "plan": (*_ASKING, propose_plan),
    "edit": tuple(function for function in _TRAITS if function not in (propose_plan, send_back)),
    "research": _READING,
    "review": (*_READING, send_back),
}

ALL_NAMES = [*(function.__name__ for function in _TRAITS), "research", "use_skill", WEB_SEARCH]
"""Every name that a permission rule may use. The last three need more than a `ToolContext`, so a task adds them."""


def tools_for(role: AgentRole, context: ToolContext) -> list[FunctionTool]:
    omit = () if check_job in TOOLSETS[role] else ("background",)
    return [FunctionTool(function, context, _TRAITS[function], omit) for function in TOOLSETS[role]]
