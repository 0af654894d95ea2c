"""Reads a file outside the project, which only the user's own words can ask for."""

import os
import re
from pathlib import Path

from proofmend.core.errors import SetupError
from proofmend.core.folders import cache_folder, state_folder
from proofmend.core.images import LARGEST_FILE, is_image_name
from proofmend.shadow.shadow import Shadow
from proofmend.workspace.paths import read_plain_file

LARGEST_TEXT = 10_000_000
# These are in addition to the names that are secret in a project.
_SECRET = re.compile(
    r"^/(proc|sys|dev)/|^(/private)?/etc/(g?shadow-?$|ssh/|ssl/private/)|/\.git/config$|/\.\w+_history$"
    r"|/(\.kube|\.docker|\.azure|\.password-store|\.config/(gh|gcloud)|Keychains|keyrings)/"
    r"|/(\.vault-token|\.?credentials\.\w+|auth\.(json|toml)|proofmend/config\.toml)$",
    re.IGNORECASE,
)


def is_kept_from_model(path: Path, shadow: Shadow) -> bool:
    """Return whether the file, or the one that it links to, may hold secrets or is denied by a rule."""
    real = Path(os.path.realpath(path))
    is_ours = any(map(real.is_relative_to, (state_folder(), cache_folder("shadows"))))  # they hold copies of secrets
    return is_ours or any(
        shadow.was_secret(each.as_posix()) or _SECRET.search(each.as_posix()) for each in (path, real)
    )


def read_outside_file(path: Path, shadow: Shadow) -> bytes:
    """Return the file's content, or raise `SetupError` with the reason why it is not attached."""
    if is_kept_from_model(path, shadow):
        raise _refusal(f"{path} may hold secrets, or a rule denies reading it.", "Paste the part that the model needs.")
    most = LARGEST_FILE if is_image_name(path.name) else LARGEST_TEXT
    try:
        data = read_plain_file(path, most)
    except OSError as error:
        raise _refusal(f"{path} cannot be read: {error.strerror}.") from None
    if data is None:
        raise _refusal(f"{path} is not a plain file." if os.path.exists(path) else f"There is no file {path}.")
    if len(data) > most:
        raise _refusal(f"{path} is over {most // 10**6} MB.", "Put the part that matters in a file of its own.")
    return data


def _refusal(message: str, next_step: str = "") -> SetupError:
    return SetupError("bad-path", message, next_step)
