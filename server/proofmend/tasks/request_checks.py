"""The checks that a request in words has to pass before any work is done on it."""

from proofmend.core.errors import SetupError

LONGEST_REQUEST = 200_000


def check_length(text: str) -> None:
    if len(text) > LONGEST_REQUEST:
        message = f"The task is over {LONGEST_REQUEST:,} characters."
        raise SetupError("bad-arguments", message, "Put the material in a file, and mention it as @path.")


def check_has_model(name: str | None) -> None:
    if not name:
        advice = (
            "Run `proofmend setup` in a terminal, set ANTHROPIC_API_KEY,"
            " or name one with --model (the model setting), such as ollama:NAME."
        )
        raise SetupError("no-model", "This needs a model; only fix, explain and verify work without.", advice)
