"""How a question's choices are offered at the terminal, and which of them a typed answer means."""

from proofmend.cli.screen import Screen
from proofmend.core.events import Asked, Choice, QuestionAnswered

YES, NO = ("y", "yes"), ("n", "no")
DIFF, PICK = ("d", "diff"), ("p", "pick")
_OUR_CHOICES = frozenset(Choice)
BEGUN_EARLIER = "You began that before the proposal came, so it is not taken as the answer. Please answer again."


def show_question(screen: Screen, question: Asked) -> None:
    """Show a plan as Markdown. Anything else is shown as written, since it may be a command to approve."""
    screen.line()
    (screen.markdown if Choice.APPROVE in question.choices else screen.verbatim)(question.text)


def offer_choices(screen: Screen, question: Asked) -> str:
    """List the choices if they are picked by number, and return the line that asks for the answer."""
    if not question.choices:
        offer = ""
    elif all(choice in _OUR_CHOICES for choice in question.choices):
        offer = " / ".join(f"[{choice[0].lower()}]{choice[1:]}" for choice in question.choices)
    else:
        for number, choice in enumerate(question.choices, 1):
            screen.prose((f"  {number}. ", "cyan"), choice)
        offer = "a number"
    return ", or ".join(filter(None, (offer, question.in_words))) + ":"


async def choose(screen: Screen, question: Asked) -> QuestionAnswered:
    """Ask for the answer on a terminal that has no input line."""
    typed = await screen.ask_async(offer_choices(screen, question))
    return question.read_answer(typed) or QuestionAnswered(question.id)
