"""The real bugs as projects on disk, and Proofmend's command line on them."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCRIPT = Path(__file__).with_name("realbugs") / "realbugs.py"


@dataclass(frozen=True)
class Case:
    id: str
    root: Path
    file: str
    function: str
    failing: list[str]
    pytest_args: list[str]

    def git(self, *arguments: str) -> bytes:
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
        return subprocess.run(["git", *identity, *arguments], cwd=self.root, capture_output=True, check=True).stdout

    def true_fix(self) -> bytes:
        subprocess.run([sys.executable, SCRIPT, "fix", self.id, self.root], check=True)
        patch = self.git("diff")
        self.git("checkout", ".")
        return patch

    def proofmend(self, *arguments: str, given: bytes = b"") -> dict[str, Any]:
        """The command's JSON, with its time as `seconds`."""
        options = ["--repo", str(self.root), "--python", str(self.root / ".venv"), "--json", "--quiet"]
        options += [f"--pytest-arg={argument}" for argument in self.pytest_args]
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "proofmend", *arguments, *options], input=given, capture_output=True, check=False
        )
        return {**json.loads(done.stdout), "seconds": time.monotonic() - started}


def made_cases(
    folder: Path,
    wanted: list[str],
) -> list[Case]:
    """Those whose ids hold one of `wanted`, or all. They are built in `folder` the first time."""
    cases = []
    for entry in json.loads(SCRIPT.with_name("cases.json").read_text("utf-8")):
        if wanted and not any(part in entry["id"] for part in wanted):
            continue
        root = folder.resolve() / entry["id"]
        if not root.exists():
            subprocess.run([sys.executable, SCRIPT, "make", entry["id"], root], check=True, stdout=subprocess.DEVNULL)
        arguments = entry.get("pytest_args", [])
        cases.append(Case(entry["id"], root, entry["file"], entry["function"], entry["failing"], arguments))
    return cases
