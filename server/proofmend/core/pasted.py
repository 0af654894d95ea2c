"""Patterns for what terminals and CI logs add to the text that people copy from them."""

COLOUR_CODE = r"\x1b\[[0-9;:]*[mK]"

_TIME = r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?"
# `gh run view --log` puts the job and the step before the time, and Docker Compose names the service.
LOG_PREFIX = rf"(?:(?:\w[^\t]*\t[^\t]+\t)?{_TIME}|\w[\w.-]* +\|(?: {_TIME})?)"
