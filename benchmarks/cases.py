"""The real bugs as projects on disk, and Proofmend's command line on them."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

SCRIPT = Path(__file__).with_name("realbugs") / "realbugs.py"


@dataclass(frozen=True)
class Case:
    id: str
    root: Path
    file: str
    function: str
    failing: list[str]
    pytest_args: list[str]
    manifest: Path

    def git(self, *arguments: str, given: bytes = b"") -> bytes:
        identity = ("-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid")
        return subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, input=given, capture_output=True, check=True
        ).stdout

    def put_right(self) -> None:
        subprocess.run([sys.executable, SCRIPT, "--cases", self.manifest, "fix", self.id, self.root], check=True)

    def true_fix(self) -> bytes:
        self.put_right()
        patch = self.git("diff")
        self.git("checkout", ".")
        return patch

    def fixed_source(self) -> bytes:
        """Read from the release, so that the case's own files stay as they are."""
        spec = importlib.util.spec_from_file_location("realbugs", SCRIPT)
        spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
        entry = next(entry for entry in json.loads(self.manifest.read_text("utf-8")) if entry["id"] == self.id)
        return script.release(entry, "fixed")[self.file][0]

    def proofmend(self, *arguments: str, given: bytes = b"") -> dict[str, Any]:
        """The command's JSON, with its time as `seconds`."""
        options = ["--repo", str(self.root), "--python", str(self.root / ".venv"), "--json", "--quiet"]
        options += [f"--pytest-arg={argument}" for argument in self.pytest_args]
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "proofmend", *arguments, *options], input=given, capture_output=True, check=False
        )
        return {**json.loads(done.stdout), "seconds": time.monotonic() - started}


def made_cases(folder: Path, wanted: list[str], name: str = "cases") -> list[Case]:
    """Those of one manifest whose ids hold one of `wanted`, or all. They are built in `folder` the first time."""
    cases, manifest = [], SCRIPT.with_name(f"{name}.json")
    for entry in json.loads(manifest.read_text("utf-8")):
        if wanted and not any(part in entry["id"] for part in wanted):
            continue
        root = folder.resolve() / entry["id"]
        if not root.exists():
            make = [sys.executable, SCRIPT, "--cases", manifest, "make", entry["id"], root]
            subprocess.run(make, check=True, stdout=subprocess.DEVNULL)
        arguments = entry.get("pytest_args", [])
        cases.append(Case(entry["id"], root, entry["file"], entry["function"], entry["failing"], arguments, manifest))
    return cases


def on_every_core(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(job, items))
