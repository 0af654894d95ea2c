"""Where settings come from: the user's own file, the project's table, past answers, and this call.

A repository is untrusted input. Until its folder is trusted, its table can choose how the tests
are run and tighten limits, and nothing else.
"""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from pydantic.alias_generators import to_camel

from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.settings import Settings
from proofmend.core.trust import load_grants

_HARMLESS = frozenset(
    {
        "pytest_args",
        "test_command",
        "test_folder",
        "test_paths",
        "full",
        "test_timeout",
        "regression_budget",
        "compare_budget",
        "same_behaviour",
        "strict",
        "ask",
        "deny",
    }
)
_COMMANDS = frozenset({"checks", "build", "formatter"})
_LIMITS = frozenset({"max_steps", "max_context", "max_cost", "max_memory", "max_cpu_seconds", "max_processes"})


def user_file() -> Path:
    return platformdirs.user_config_path("proofmend", appauthor=False) / "config.toml"


def read_user_settings() -> Settings:
    return _read(user_file(), ())


@dataclass(frozen=True)
class Configuration:
    """Reads the settings from all their sources, for the project or for one package of a monorepo (a member)."""

    root: Path
    overrides: Settings
    """The settings from the command line or the editor."""
    emit: Emit
    confined: bool = True
    """There is a sandbox, in which the project's check, build and format commands can do no more than its tests."""

    def settings(self, member: str = ".") -> Settings:
        """Return the merged settings. A later source overrides an earlier one, except that lists add up."""
        grants = load_grants(self.root)
        settings = read_user_settings()
        for folder in dict.fromkeys((self.root, self.root / member)):
            table = _read(folder / "pyproject.toml", ("tool", "proofmend"))
            if table.python and (folder / table.python).exists():
                table = table.model_copy(update={"python": str(folder / table.python)})
            settings = settings.overlaid(table if grants.trusted else self._without_trust(table, settings))
        return settings.overlaid(Settings.parse(grants.allowed)).overlaid(self.overrides)

    def _without_trust(self, table: Settings, own: Settings) -> Settings:
        chosen = table.chosen
        kept = {name: value for name, value in chosen.items() if self._is_safe(name, value, own)}
        if ignored := sorted(map(to_camel, chosen.keys() - kept.keys() - self.overrides.chosen.keys())):
            advice = "If you trust this folder, run `proofmend trust` in it."
            text = f"The project's [tool.proofmend] sets {', '.join(ignored)}, which is ignored. {advice}"
            self.emit(Notice(text, is_about_set_up=True))
        return Settings(**kept)

    def _is_safe(self, name: str, value: Any, own: Settings) -> bool:
        if name in _LIMITS:
            return bool(value <= getattr(own, name))
        return name in _HARMLESS or (name, value) == ("model", "none") or (name in _COMMANDS and self.confined)


def _read(file: Path, keys: tuple[str, ...]) -> Settings:
    try:
        text = file.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        if keys or isinstance(error, FileNotFoundError | NotADirectoryError):
            return Settings()
        # To go on without the user's own file would drop their deny rules and limits.
        message = f"{file} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}."
        raise SetupError("bad-setting", message, "Correct that, or move the file away.") from None
    if keys and keys[-1] not in text:
        return Settings()  # a pyproject.toml that is broken elsewhere is pytest's to report
    try:
        table = tomllib.loads(text)
        for key in keys:
            table = dict(table.get(key, {}))
        return Settings.parse(table)
    except SetupError as error:
        raise SetupError(error.code, f"In {file}: {error.message}", error.next_step) from None
    except (TypeError, ValueError) as error:
        raise SetupError("bad-setting", f"{file} cannot be read as settings: {error}.", "Correct it.") from None
