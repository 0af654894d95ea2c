"""What the user has decided about each project. It is kept outside the project, where a repository cannot write it."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from proofmend.core.errors import NewerFormatError, SetupError
from proofmend.core.folders import project_folder

_OLD_TERMS = re.compile(r"Proofmend sends your code to (.+), and spends up to \$(\S+) on each request of yours\.")


class Payment(BaseModel):
    """The models that cost money, and the cap on what one request may spend on them."""

    models: list[str]
    max_cost: float
    max_editor_calls: int | None = None
    """This is set if one of the models is the editor's, whose price is not known."""

    @classmethod
    def from_old_terms(cls, sentence: str) -> "Payment | None":
        """Read the form of the first release, which stored the sentence that the user was shown."""
        terms = _OLD_TERMS.fullmatch(sentence)
        return cls(models=terms[1].split(" and "), max_cost=float(terms[2])) if terms else None

    @property
    def question_key(self) -> str:
        return f"payment {self.model_dump_json(exclude_none=True)}"

    def __str__(self) -> str:
        models = " and ".join(self.models)
        if self.max_editor_calls is None:
            return (
                f"Proofmend sends your code to {models}, and spends up to ${self.max_cost:g} on each request of yours."
            )
        has_others = not all(model.startswith("vscode:") for model in self.models)
        others = f" On other models it spends up to ${self.max_cost:g}." if has_others else ""
        return (
            f"Proofmend sends your code to {models}. For each request of yours it makes up to {self.max_editor_calls}"
            f" calls through VS Code (the maxSteps setting), and each can count against your plan.{others}"
        )


class ProjectGrants(BaseModel):
    """What the user has trusted, allowed and agreed to in one project. It is stored as `decisions.json`."""

    model_config = ConfigDict(extra="allow")  # what a later version has added is kept

    format: int = 1
    trusted: bool = False
    """Its `[tool.proofmend]` table may loosen the sandbox and choose what runs."""
    unconfined: bool = False
    """A model's drafts may run here without a sandbox."""
    allowed: dict[str, list[str]] = {}
    """What has been let into the sandbox, by the name of the setting."""
    approved: list[tuple[str, str]] = []
    """Calls that need no asking: each a tool, and the exact text of a path or a command."""
    payment: Payment | None = None
    """What the user has agreed to pay for, in an editor."""

    @model_validator(mode="before")
    @classmethod
    def _read_old_terms(cls, record: Any) -> Any:
        if isinstance(record, dict) and not record.get("payment"):
            return record | {"payment": Payment.from_old_terms(str(record.get("terms")))}
        return record


class _Header(BaseModel):
    format: int = 1


def check_format(record: bytes, file: Path) -> None:
    """Raise `NewerFormatError` if a stored record is in a format after 1, or `ValidationError` if it is damaged."""
    if _Header.model_validate_json(record).format > 1:
        raise NewerFormatError(str(file))


def load_grants(root: Path) -> ProjectGrants:
    try:
        check_format(data := _file(root).read_bytes(), _file(root))
        return ProjectGrants.model_validate_json(data)
    except FileNotFoundError:
        return ProjectGrants()
    except (OSError, ValidationError):
        advice = "Delete it. That forgets what you have trusted and allowed in this project."
        raise SetupError("bad-state", f"{_file(root)} cannot be read.", advice) from None


def save_grants(root: Path, grants: ProjectGrants) -> None:
    staged = _file(root).with_suffix(f".{os.getpid()}")
    staged.write_text(grants.model_dump_json(indent=2), "utf-8")
    staged.replace(_file(root))


def set_trust(root: Path, trusted: bool) -> None:
    """Trust the project, or take that back together with all else that was allowed in it."""
    save_grants(root, load_grants(root).model_copy(update={"trusted": True}) if trusted else ProjectGrants())


def _file(root: Path) -> Path:
    return project_folder(root) / "decisions.json"
