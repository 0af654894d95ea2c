"""Notices that the model is getting nowhere. The model is nudged, and after three nudges it is stopped."""

import json
from collections import deque
from collections.abc import Sequence

from proofmend.agent.model_client import RETRIES
from proofmend.core.events import Halt, HaltCode
from proofmend.core.messages import ToolCall, ToolResult

_LONGEST_CYCLE = 3
_REPEATING = "You have made the same calls with the same results before. Do something else, or say what is in the way."


class HaltError(Exception):
    """Ends the agent's loop before the model has finished. The draft so far is kept."""

    def __init__(self, code: HaltCode, text: str) -> None:
        super().__init__(text)
        self.halt = Halt(code, text)


class StuckDetector:
    """Counts empty replies, replies that were cut short, and repeated calls.

    Each method returns the nudge to send to the model, or raises `HaltError` when there have been too many.
    """

    def __init__(self) -> None:
        self._bad_replies = 0
        self._recent: deque[int] = deque(maxlen=_LONGEST_CYCLE * (RETRIES + 2))

    def after_empty(self) -> str:
        self._count_bad_reply("the model's replies were empty")
        return "Your reply was empty. Go on with the task, or if it is done, say so."

    def after_cut(self, had_calls: bool) -> str:
        self._count_bad_reply("the model's replies were cut short")
        if had_calls:
            return "Your reply was cut short, so none of its calls were run. Go on in smaller steps."
        return "Your reply was cut short. Go on from exactly where it stopped."

    def after_calls(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> str | None:
        self._bad_replies = 0
        said = [(call.name, call.arguments, result.text) for call, result in zip(calls, results, strict=True)]
        self._recent.append(hash(json.dumps(said, sort_keys=True)))
        repeats = max(map(self._repeats, range(1, _LONGEST_CYCLE + 1))) if calls else 0
        if repeats > RETRIES:
            raise HaltError(HaltCode.STUCK, f"the model was stopped for repeating the same calls ({calls[0].name})")
        return _REPEATING if repeats else None

    def _count_bad_reply(self, reason: str) -> None:
        self._bad_replies += 1
        if self._bad_replies > RETRIES:
            raise HaltError(HaltCode.STUCK, f"{reason} {self._bad_replies} times in a row")

    def _repeats(self, length: int) -> int:
        """Return how many times in a row the last `length` steps had been taken just before."""
        steps = list(reversed(self._recent))
        same = next((i for i in range(len(steps) - length) if steps[i] != steps[i + length]), len(steps) - length)
        return max(0, same // length)
