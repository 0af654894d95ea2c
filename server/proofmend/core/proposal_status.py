"""The states of a proposal, and the one table of the changes between them."""

from enum import StrEnum


class ProposalStatus(StrEnum):
    """What has become of a proposal. The values are stored and shown by `proofmend history`, so they never change."""

    WAITING = "proposed"
    ACCEPTED = "accepted"
    PARTLY_ACCEPTED = "partly accepted"
    SENT = "sent"
    """The editor says that it applied the edit, in a buffer that the server cannot see."""
    REJECTED = "rejected"
    REPLACED = "replaced"
    """A later proposal took its place, or the model took its edits back."""
    WITHDRAWN = "withdrawn"
    """The rest of the tests or further work spoke against it, or it could not be merged with the user's changes."""
    UNDONE = "undone"

    def can_become(self, other: "ProposalStatus") -> bool:
        return other in _TRANSITIONS.get(self, ())


_TRANSITIONS = {
    # A waiting proposal can be undone if the process died between applying it and logging that.
    ProposalStatus.WAITING: set(ProposalStatus) - {ProposalStatus.WAITING},
    ProposalStatus.ACCEPTED: {ProposalStatus.UNDONE},
    ProposalStatus.PARTLY_ACCEPTED: {ProposalStatus.UNDONE},
}
"""The changes that Proofmend makes. An editor's own undo and redo also go freely between undone and accepted."""
