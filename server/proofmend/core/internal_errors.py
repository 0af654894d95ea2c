"""Turns any error into one that the user can be shown."""

from proofmend.core.errors import ProofmendError
from proofmend.core.storage import as_storage_error

INTERNAL = "internal"
"""The code of an error that is a fault of Proofmend's own."""


def as_proofmend_error(error: BaseException, next_step: str = "Please report it.") -> ProofmendError:
    """Return the error itself if it is meant for the user. Any other is due to a full disk, or is our own fault.

    `next_step` is for a fault of our own.
    """
    if known := error if isinstance(error, ProofmendError) else as_storage_error(error):
        return known
    return ProofmendError(INTERNAL, f"Proofmend itself failed ({type(error).__name__}: {error}).", next_step)
