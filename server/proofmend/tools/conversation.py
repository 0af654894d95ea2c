"""Tools that act on the conversation and not on the code.

With them the model keeps notes beyond its context window, reads stored output, asks the user, and ends its turn.
"""

from typing import Annotated

from pydantic import Field, PositiveInt

from proofmend.agent.tool import ToolError
from proofmend.core.events import NotesUpdated, Todo, TodosUpdated
from proofmend.core.secrets import HIDDEN
from proofmend.core.text import pluralize
from proofmend.tools.context import ToolContext
from proofmend.workspace.text import Text

MEMORY = ".agents/MEMORY.md"
LONGEST_MEMORY = 16_000
LONGEST_NOTES = 8000
_PAGE = 8000
_Choices = Annotated[list[str], Field(max_length=8)]


async def take_note(context: ToolContext, note: str, replace_all: bool = False) -> str:
    """Keep a finding or a decision. Notes and the to-do list are all that is kept word for word in a long task."""
    notes = tuple(dict.fromkeys((*(() if replace_all else context.state.notes), note.strip())))
    if sum(map(len, notes)) > LONGEST_NOTES:
        raise ToolError(f"Notes hold {LONGEST_NOTES:,} characters in all. Write them more briefly, with replace_all.")
    context.emit(NotesUpdated(notes))
    return "Noted."


async def remember(context: ToolContext, fact: str) -> str:
    """Add a line to the project's memory, which later conversations are told: a lasting preference of the user's, or
    a fact that cost you time and that the code does not show. It is an edit like any other, so use it sparingly."""
    if not (fact := " ".join(fact.split()).removeprefix("- ")) or HIDDEN in fact:
        raise ToolError("Say the fact in a sentence, with no secret in it.")
    path = context.resolve(MEMORY)
    text = Text.decode(context.shadow.read(path) or b"# Project memory\n\n", path)
    if f"- {fact}" in text.content.splitlines():
        return f"{path} has that already."
    if len(text.content) + len(fact) > LONGEST_MEMORY:
        raise ToolError(f"{path} holds {LONGEST_MEMORY:,} characters at most. Remove outdated lines first.")
    end = "\r\n" if "\r\n" in text.content else "\n"
    gap = "" if text.content.endswith("\n") else end
    await context.write(path, text.encode(f"{text.content}{gap}- {fact}{end}", path))
    return f"Added to {path}."


async def set_todos(context: ToolContext, todos: Annotated[list[Todo], Field(max_length=50)]) -> str:
    """Replace the to-do list, which the user sees. Use it for work of several steps."""
    context.emit(TodosUpdated(tuple(todos)))
    return f"{sum(todo.status == 'done' for todo in todos)} of {len(todos)} done."


async def read_output(context: ToolContext, name: str, start: PositiveInt = 1, containing: str | None = None) -> str:
    """Read a result that was cut, from a line on; or only its lines that contain some text."""
    if (data := context.get_blob(name)) is None:
        raise ToolError(f"No output is kept under the name {name}.")
    lines = data.decode(errors="replace").split("\n")
    # A very long line is shown in pieces, which are numbered as lines so that each can be reached.
    pieces = [line[at : at + _PAGE // 2] for line in lines for at in range(0, len(line) or 1, _PAGE // 2)]
    shown: list[str] = []
    room = _PAGE
    for number, piece in enumerate(pieces[start - 1 :], start):
        if containing is None or containing in piece:
            if (room := room - len(piece) - 8) < 0:
                return "\n".join([*shown, f"(it goes on at line {number} of {len(pieces)})"])
            shown.append(f"{number}|{piece}")
    return "\n".join(shown) or f"No line from {start} on matches. The output has {pluralize(len(pieces), 'line')}."


async def propose(context: ToolContext, summary: str) -> str:
    """Finish, and have your edits tested and offered. summary: the cause and the change, in a sentence or two."""
    return "Proposed."


async def propose_plan(context: ToolContext, plan: str) -> str:
    """Finish, and put your plan to the user, in Markdown."""
    return "The plan is with the user."


async def send_back(context: ToolContext, findings: Annotated[str, Field(pattern=r"\S")]) -> str:
    """Finish, and return the change to its author. findings: each defect, with its path:line and what it breaks."""
    return "Sent back."


async def ask_user(context: ToolContext, question: str, choices: _Choices | None = None) -> str:
    """Ask about what only the user can decide. Offer short choices if you can; they may answer in other words."""
    answered = await context.ask(question, list(dict.fromkeys(filter(None, map(str.strip, choices or ())))))
    if answer := answered.answer or answered.words:
        return f"The user answers: {answer}"
    return "There is no answer. Decide for yourself, and say what you assumed."
