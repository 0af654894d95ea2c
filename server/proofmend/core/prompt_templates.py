"""The editors' ready-made actions, as the words that a user would otherwise have to type."""

from dataclasses import dataclass

from proofmend.core.events import Mode


@dataclass(frozen=True)
class PromptTemplate:
    """A request to the model, with a place for the user's text."""

    words: str
    """The request, in which {text} is filled in."""
    needs: str = ""
    """What the text is, if there has to be one."""
    mode: Mode = "edit"
    needs_selection: bool = True
    is_typed: bool = True
    """The text is the user's own words, and not a tool's output, so it may mention files outside the project."""


FIX_DIAGNOSTIC = PromptTemplate(
    "Fix the cause of this diagnostic, in the selected lines, and do not just silence it:\n\n{text}",
    "the diagnostic",
    is_typed=False,
)
FIX_TRACEBACK = PromptTemplate(
    "Write a test that fails as in this traceback, see it fail, and then fix the cause.\n\n```\n{text}\n```",
    "the traceback",
    needs_selection=False,
    is_typed=False,
)
WRITE_TEST = PromptTemplate(
    "Write tests for the selected function, where the project keeps such tests and in their style. Cover its edge "
    "cases. Leave the function as it is, and tell me if it looks wrong. {text}"
)
EDIT_SELECTION = PromptTemplate("In the selected lines: {text}", "what to change")
EXPLAIN_SELECTION = PromptTemplate(
    "Explain the selected code: what it does, and what is easy to miss in it. {text}", mode="ask"
)
