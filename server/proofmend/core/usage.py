"""What a task has spent on its model."""

from dataclasses import dataclass

from proofmend.core.text import pluralize


@dataclass(frozen=True)
class Usage:
    """The calls, tokens and dollars that have been spent on a model. Two of them can be added."""

    calls: int = 0
    input_tokens: int = 0
    """All the input tokens, the cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    estimated: bool = False
    """The model has no published price here, so `dollars` is only good for enforcing the cap."""
    editor_calls: int = 0
    """The calls that went to one of the editor's models. Their price is not known, so `dollars` leaves them out."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.dollars + other.dollars,
            self.estimated or other.estimated,
            self.editor_calls + other.editor_calls,
        )

    @property
    def brief(self) -> str:
        cached = f", {self.cached_tokens / self.input_tokens:.0%} cached" if self.cached_tokens else ""
        about = "~" if self.estimated else ""
        cost = self.describe_cost(f"{about}${self.dollars:.3f}")
        return f"{cost}, {self.input_tokens + self.output_tokens:,} tokens{cached}"

    def describe_cost(self, dollars: str) -> str:
        """Return the amount in `dollars` if it is the whole cost, or else say what else has been used."""
        if not self.editor_calls:
            return dollars
        through_editor = f"{pluralize(self.editor_calls, 'call')} through VS Code"
        return f"{dollars} and {through_editor}" if self.dollars else through_editor

    def __str__(self) -> str:
        if not self.calls:
            return "no model calls"
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        cost = f"about ${self.dollars:.3f} (estimated)" if self.estimated else f"${self.dollars:.3f}"
        tokens = f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out"
        if self.calls == self.editor_calls:
            return f"{self.describe_cost(cost)}, {tokens}"
        return f"{pluralize(self.calls, 'call')}, {tokens}, {self.describe_cost(cost)}"
