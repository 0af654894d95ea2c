"""The names of Anthropic's current models, and the short names that stand for them."""

DEFAULT_MODEL = "claude-sonnet-5-6"
"""The user waits for a fix and the tests catch a wrong one, so the quick current model beats the largest."""
CHEAP_MODEL = "claude-haiku-5-5"

SHORT_NAMES = {"sonnet": DEFAULT_MODEL, "opus": "claude-opus-5-6", "fable": "claude-fable-5-2", "haiku": CHEAP_MODEL}


def expand_short_name(name: str) -> str:
    """Return the full name for a short one, such as `sonnet`. Any other name is returned as it is."""
    return SHORT_NAMES.get(name.lower(), name)
