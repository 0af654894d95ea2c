"""This module lists and installs the state that the first release wrote. README.md describes it."""

import hashlib
import json
import os
import shutil
from pathlib import Path

from tests.contract.shop import commit_all

_HERE = Path(__file__).parent
_SHOP = _HERE / "format_1_shop"
_RECORDED_ROOT = "/srv/shop"

ALL_LOGS = sorted([*_HERE.glob("format_1/*.jsonl"), *_SHOP.glob("conversations/*.jsonl")])
"""These are the first release's logs. The first line of each holds the format, and each other line is an event."""
CHAT_LOG = _HERE / "format_1_chat/20261231-045754-2221.jsonl"
"""This log has the events and fields that were added to format 1 after the first release."""
IDS = json.loads((_SHOP / "ids.json").read_text("utf-8"))
"""This maps the name of each conversation in README.md to its id."""


def user_config_file():
    return Path(os.environ["XDG_CONFIG_HOME"], "proofmend", "config.toml")


def install_chat(project):
    """Give the user the conversation in `CHAT_LOG`, as if it had been held in `project`, and return its id."""
    _install_conversations(CHAT_LOG.parent, project.root.resolve())
    return CHAT_LOG.stem


def _install_conversations(folder, root):
    target = shutil.copytree(folder, Path(os.environ["XDG_STATE_HOME"], "proofmend", "conversations"))
    for log in target.glob("*.jsonl"):
        log.write_text(log.read_text("utf-8").replace(_RECORDED_ROOT, json.dumps(str(root))[1:-1]), "utf-8")


def install_shop(project):
    """Give `project` the stored files, and give the user the stored state and settings, as if made in that folder."""
    shutil.copytree(_SHOP / "committed", project.root, dirs_exist_ok=True)
    commit_all(project)
    project.git("rm", "-rq", ".")
    shutil.copytree(_SHOP / "working", project.root, dirs_exist_ok=True)
    project.git("reset", "-q")

    root = project.root.resolve()
    state = Path(os.environ["XDG_STATE_HOME"], "proofmend")
    shutil.copytree(_SHOP / "project_state", state / "projects" / hashlib.sha256(bytes(root)).hexdigest()[:12])
    _install_conversations(_SHOP / "conversations", root)

    user_config_file().parent.mkdir(parents=True, exist_ok=True)
    with user_config_file().open("a", encoding="utf-8") as file:  # It may already turn the sandbox off.
        file.write((_SHOP / "config.toml").read_text("utf-8"))
    return project
