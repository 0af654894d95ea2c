"""The debug log: a redacted record of what Proofmend did, which a user can attach to a bug report.

Modules write to it through `logging.getLogger(__name__)`. Nothing is written until `enable` is called.
"""

import logging
import platform
from functools import cache
from importlib.metadata import version
from logging.handlers import RotatingFileHandler
from pathlib import Path

from proofmend.core import events
from proofmend.core.folders import state_folder
from proofmend.core.logins import make_redactor
from proofmend.core.secrets import Redactor
from proofmend.core.text import escape_controls

_MOST_BYTES = 5 * 2**20
_logger = logging.getLogger(__name__)


class _RedactingFormatter(logging.Formatter):
    redact = Redactor()

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(self.redact(super().format(record)))


_formatter = _RedactingFormatter("%(asctime)s %(process)d %(name)s: %(message)s")


@cache
def enable() -> Path:
    """Turn the log on for the rest of this process, and return its file."""
    hide_secrets(make_redactor())
    path = state_folder() / "debug.log"
    handler = RotatingFileHandler(path, maxBytes=_MOST_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(_formatter)
    logging.getLogger("proofmend").setLevel(logging.DEBUG)
    logging.getLogger("proofmend").propagate = False
    for name in ("proofmend", "pygls"):
        logging.getLogger(name).addHandler(handler)
    _logger.debug("Proofmend %s, Python %s, %s", version("proofmend"), platform.python_version(), platform.platform())
    return path


def hide_secrets(redactor: Redactor) -> None:
    """Hide what `redactor` hides too. One process can serve several projects, so secrets are never forgotten."""
    _formatter.redact = _formatter.redact.knowing(redactor.values, redactor.fingerprints)


def log_event(conversation: str, event: events.Event) -> None:
    """Log what happened, but not the user's request, their source code, or what the model read and wrote."""
    match event:
        case events.Progress() | events.Streamed():
            return
        case events.Step() | events.Notice() | events.PytestStarted() | events.Retrying() | events.Stopped():
            details: object = vars(event)
        case events.UsageRecorded() | events.VerdictReached() | events.ProposalResolved():
            details = vars(event)
        case events.Started():
            # The project's secrets are not known yet, and an option's value or a test's id could hold one.
            details = event.task, sorted(event.options)
        case events.ToolCalled():
            details = event.name
        case _:
            details = ""
    _logger.debug("%s %s %s", conversation, type(event).__name__, details)
