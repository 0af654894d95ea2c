"""Remembers which notices about the set-up the user has seen, since every turn gives them again."""

from proofmend.core import events


class SetUpNotices:
    """The notices about the set-up that have been shown in one place, such as a chat."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def admit(self, event: object) -> bool:
        """Return whether to show the event. A set-up notice is shown the first time, and any other event always."""
        if not (isinstance(event, events.Notice) and event.is_about_set_up):
            return True
        is_new = event.text not in self._shown
        self._shown.add(event.text)
        return is_new
