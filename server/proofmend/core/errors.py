"""Errors that are shown to the user as they are, with no traceback."""

from proofmend.core.command_lines import join_words

_FLAGS = {"allowNetwork": "--allow-network", "allowEnv": "--allow-env", "allowFolders": "--allow-folder"}


class ProofmendError(Exception):
    """An error that says what happened, and what to do next. `code` is a stable name for programs."""

    exit_status = 3

    def __init__(self, code: str, message: str, next_step: str = "") -> None:
        super().__init__(f"{message} {next_step}".strip())
        self.code = code
        self.message = message
        self.next_step = next_step


class SetupError(ProofmendError):
    """The call or the machine's set-up is wrong, and the user can correct it."""

    exit_status = 2


class BlockedError(SetupError):
    """Says that the sandbox is the likely cause of a failure, and that adding `value` to `setting` would allow it."""

    def __init__(self, message: str, setting: str, value: str) -> None:
        advice = f"To allow it, pass {_FLAGS[setting]} {join_words([value])}, or add it to the {setting} setting."
        super().__init__("sandbox-blocked", message, advice)
        self.setting = setting
        self.value = value


class ProviderError(ProofmendError):
    """The model's provider refused or failed."""


class NoStorageError(ProofmendError):
    """There is no room for our own files, so the task ends.

    It is not a `SetupError`, because work often goes on after one of those, in another way or with a weaker verdict.
    """

    exit_status = 2

    def __init__(self, message: str, next_step: str) -> None:
        super().__init__("no-storage", message, next_step)


class ProjectGoneError(SetupError):
    """The project's folder has been deleted or moved."""

    def __init__(self, root: object) -> None:
        message = f"The project's folder {root} is gone: it has been deleted or moved."
        super().__init__("bad-project", message, "Put it back, or start again where it is now.")


class DamagedStateError(SetupError):
    """Something stored cannot be read, and to go on without it could lose work."""

    def __init__(self, message: str) -> None:
        super().__init__("bad-state", message, "Run `proofmend doctor --fix`, which sets it aside.")


class CancelledByUserError(ProofmendError):
    """The user has stopped the work. `files` says what state their files are in."""

    exit_status = 130

    def __init__(self, files: str = "No file was changed.") -> None:
        super().__init__("cancelled", "Cancelled.", files)


class NewerFormatError(SetupError):
    """Something stored was written by a later version of Proofmend, so it is left as it is."""

    def __init__(self, what: str) -> None:
        message = f"{what} was written by a later version of Proofmend."
        super().__init__("newer-format", message, "Upgrade Proofmend to open it.")


class NoProposalError(SetupError):
    """The proposal that was to be answered is not waiting for an answer."""

    def __init__(self, message: str = "That proposal has been answered, or a newer one has replaced it.") -> None:
        super().__init__("no-proposal", message)


class BusyError(SetupError):
    """The conversation is locked by a running turn, in this process or another."""

    def __init__(self, conversation: str) -> None:
        message = f"The conversation {conversation} is still working on a request."
        super().__init__("busy", message, "Wait for it to end, or cancel it.")


class UnknownConversationError(SetupError):
    """An id names no stored conversation, or more than one."""

    def __init__(self, message: str, next_step: str) -> None:
        super().__init__("unknown-conversation", message, next_step)


class WorkerCrashedError(ProofmendError):
    """The process that runs the tasks has ended in the middle of a request. `ending` is worded to follow "it"."""

    def __init__(self, ending: str) -> None:
        message = f"The process that runs Proofmend's tasks ended unexpectedly: it {ending}."
        advice = "The conversation and any waiting proposal are kept. Continue or try again, and a new one is started."
        super().__init__("worker-crashed", message, advice)


def how_to_install(extra: str) -> str:
    return f"In Proofmend's clone, run `uv tool install '.[{extra}]'` or `pip install '.[{extra}]'`, as you first did."
