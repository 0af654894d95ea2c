"""Messages such as `/init`, which stand for longer requests: ours, and the user's own commands and skills."""

import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from proofmend.core.command_lines import split_words
from proofmend.core.errors import SetupError
from proofmend.core.events import Mode
from proofmend.core.text import format_list
from proofmend.extensions.prompt_files import PromptFile, PromptLibrary, load_prompt_library
from proofmend.session_api.chat_commands import SLASH_COMMAND, ChatCommand
from proofmend.session_api.results import SlashCommand

_PLACE = re.compile(r"\$ARGUMENTS(?:\[(\d{1,2})\])?")
_MOST_FILLED_IN = 200_000
_CUSTOM = "/custom-"
"""A command or skill that has the name of one of the chat's own can also be called with this before its name."""


_INIT = """\
Draft an AGENTS.md at the project's root, for coding agents that are new to it. If there is one, improve it and keep \
what is still true.

Read the README, the packaging and CI files, any other agents' instructions, and some of the code and tests. Then give \
only what an agent would get wrong or be slow to find: the exact commands to set up, test (one test too), lint and \
type-check; the layout, and how the parts depend on each other; conventions that no tool enforces; and traps. State \
nothing that you have not seen, and give no general advice. Keep it under 60 lines, and change no other file."""

_SKILL = """\
Write a skill for the job that we have just done, so that it can be done again in another conversation. If none has \
been done here, it is for the job named below; with none named, ask.

Put it in .agents/skills/NAME/SKILL.md, where NAME is a few lower-case words joined by hyphens. Begin it so:

---
name: NAME
description: what it does and when to use it, in a sentence or two
---

Then give the steps, with the exact files and commands, the mistakes to avoid, and how to check the result. Leave out \
what belonged only to this one case, and change no other file."""

_REMEMBER = "Add this to the project's memory with remember, and propose it. Change nothing else."

_OURS = (
    SlashCommand("/init", "draft an AGENTS.md for this project", _INIT, edits=True),
    SlashCommand("/remember", "add a fact to the project's memory", _REMEMBER, "the fact", edits=True),
    SlashCommand("/skill", "write a skill for the job just done", _SKILL, edits=True),
)


def list_slash_commands(root: Path) -> list[SlashCommand]:
    """Return the chat's own commands, and then the others in order of name.

    This runs nothing, and passes over files that it cannot read.
    """
    own = {each.value: SlashCommand(each.value, each.description, "") for each in ChatCommand if each.startswith("/")}
    others = _commands_in(load_prompt_library(root.resolve()))
    return [*own.values(), *(others[name] for name in sorted(others) if name.lower() not in own)]


def list_help(root: Path) -> dict[str, str]:
    """Return what /help lists: each command as it is typed, with its description."""
    descriptions = {command.name: command.description for command in list_slash_commands(root)}
    return descriptions | {f"{ChatCommand.SHELL}COMMAND": ChatCommand.SHELL.description}


def describe_name_clash(root: Path, command: ChatCommand) -> str:
    """Return a notice if the chat's own command has been used, and a file has its name. Otherwise return ""."""
    for name, file in load_prompt_library(root.resolve()).by_name.items():
        if f"/{name.lower()}" == command:
            return f"{command} is the chat's own command. To run {file.file}, use {_CUSTOM}{name} or rename it."
    return ""


def expand_slash_command(message: str, library: PromptLibrary, mode: Mode) -> str:
    """Return the request that a slash command stands for. Any other message is returned as it is."""
    if not (match := SLASH_COMMAND.fullmatch(message)):
        return message
    name, rest, commands = match[1], match[2] or "", _commands_in(library)
    if not (command := commands.get(name)):
        meant = ChatCommand.QUIT if name == "/exit" else name  # by its spelling it would be /edit
        near = get_close_matches(meant, [*commands, *(each for each in ChatCommand if each != name)], n=1)
        advice = f"Did you mean {near[0]}?" if near else f"There are {format_list(sorted(commands), 20)}."
        advice += " If you meant a path, put it in quotes."
        raise SetupError("bad-arguments", f"There is no command {name}.", advice)
    if command.needs and not rest:
        raise SetupError("bad-arguments", f"{name} needs {command.needs} after it.")
    if command.edits and mode == "ask":
        raise SetupError("bad-arguments", f"{name} changes a file, which ask mode cannot.", "Use edit mode.")
    return _fill_in(command, rest)


def _commands_in(library: PromptLibrary) -> dict[str, SlashCommand]:
    theirs = {f"/{name}": _to_command(file) for name, file in library.by_name.items()}
    users = {f"/{name}" for name, file in library.by_name.items() if file.is_users}
    clashing = (command for name, command in theirs.items() if name.lower() in list(ChatCommand))
    renamed = [replace(command, name=_CUSTOM + command.name.removeprefix("/")) for command in clashing]
    ours = [command for command in _OURS if command.name not in users]
    return {command.name: command for command in (*renamed, *theirs.values(), *ours)}


def _to_command(file: PromptFile) -> SlashCommand:
    lead = f"Follow the skill {file.name}. use_skill reads any files that come with it.\n\n" if file.is_skill else ""
    return SlashCommand(f"/{file.name}", file.description, lead + file.body)


def _fill_in(command: SlashCommand, rest: str) -> str:
    try:
        words = split_words(rest)
    except ValueError:  # an apostrophe
        words = rest.split()

    def fill(place: re.Match[str]) -> str:
        if place[1] and int(place[1]) >= len(words):
            raise SetupError("bad-arguments", f"{command.name} needs more words after it, to fill in {place[0]}.")
        return words[int(place[1])] if place[1] else rest

    if command.words.count("$ARGUMENTS") * len(rest) > _MOST_FILLED_IN:
        message = f"{command.name} would repeat your words to over {_MOST_FILLED_IN:,} characters."
        raise SetupError("bad-arguments", message, "Put the material in a file, and mention it as @path.")
    text, places = _PLACE.subn(fill, command.words)
    return text if places else f"{text}\n\n{rest}".strip()
