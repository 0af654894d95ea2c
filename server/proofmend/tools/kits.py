"""The tools that each task offers."""

from proofmend.agent.tool import Tool
from proofmend.tools.desk import Desk
from proofmend.tools.editing import edit_file, write_file
from proofmend.tools.proposing import propose
from proofmend.tools.reading import list_files, read_file, search
from proofmend.tools.running import run_command, run_tests
from proofmend.tools.symbols import file_symbols, find_references, find_symbol, go_to_definition


def fixing_tools(desk: Desk) -> list[Tool]:
    looking = (read_file, list_files, search, file_symbols, find_symbol, go_to_definition, find_references)
    working = (edit_file, write_file, run_command, run_tests)
    return [*(Tool(function, desk) for function in (*looking, *working)), Tool(propose, desk, ends_turn=True)]
