"""The one door through which the project's code and the model's commands are run."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from proofmend.core.cancel import off_loop
from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.core.words import cut
from proofmend.sandbox.backend import Backend, View
from proofmend.sandbox.environment import activated, base_environment
from proofmend.sandbox.mirror import remove
from proofmend.sandbox.process import Finished, Limits, Watch, run_process
from proofmend.sandbox.python import Python
from proofmend.sandbox.shadow import Harvest, Shadow
from proofmend.sandbox.support import PROBE, Redirection, install_probe

_SET_UP_SECONDS = 60
_CLOCK_SLACK_NS = 20 * 10**6  # file times come from a coarser clock than ours


class Sandbox:
    def __init__(self, backend: Backend, shadow: Shadow, settings: Settings) -> None:
        self.backend = backend
        self.shadow = shadow
        self._settings = settings
        self._probe = install_probe(shadow)
        self._redirections: dict[Python, Path] = {}

    async def describe(self, executable: Path, folder: str) -> Python:
        """Have an interpreter say what it needs. Until it has, it may read the whole disk, but write nowhere."""
        argv = [str(executable), "-B", str(self._probe / PROBE / "describe.py")]
        view = replace(self._view(folder), reads_everything=True)
        finished = await self._start(argv, view, {}, _SET_UP_SECONDS)
        try:
            return TypeAdapter(Python).validate_json(finished.output.strip().rpartition("\n")[2])
        except ValidationError:
            said = f": {cut(finished.output.strip(), 300)}" if finished.output.strip() else "."
            message = f"{executable} does not work as a Python interpreter. It {finished.ending}{said}"
            raise SetupError("bad-interpreter", message, "Name another with --python.") from None

    async def run(
        self,
        argv: Sequence[str],
        python: Python,
        folder: str,
        *,
        env: Mapping[str, str],
        exchange: Sequence[Path],
        watch: Watch,
    ) -> Finished:
        """Run a command of ours, for as long as `watch` lets it. What it writes in the shadow is discarded."""
        view = self._view(folder, python)
        view = replace(view, writable=(self.shadow.bytecode, *exchange))
        try:
            return await self._start(argv, view, await self._variables(python) | dict(env), None, watch)
        finally:
            await self.shadow.restore()

    async def shell(self, command: str, python: Python, folder: str, seconds: float) -> tuple[Finished, Harvest]:
        """Run a command of the model's. What it changes in the shadow joins the draft."""
        since = time.time_ns() - _CLOCK_SLACK_NS
        variables = await self._variables(python)
        try:
            finished = await self._start(_shell(command), self._view(folder, python), variables, seconds)
        except BaseException:
            await self.shadow.restore()
            raise
        return finished, await self.shadow.harvest(since)

    def _view(self, folder: str, python: Python | None = None) -> View:
        shadow, root = self.shadow, self.shadow.snapshot.root
        shadow.bytecode.mkdir(exist_ok=True)
        outside = [path for path in (python.visible_folders if python else ()) if not path.is_relative_to(root)]
        return View(
            project=root,
            shadow=shadow.path,
            cwd=shadow.seen_at / folder,
            borrowed=tuple(root / path for path in sorted(shadow.snapshot.tree.borrowed)),
            readable=(*outside, self._probe, shadow.bytecode),
        )

    async def _variables(self, python: Python) -> dict[str, str]:
        imports = [self._probe] if self.backend.mounts else [await self._redirection(python), self._probe]
        variables = activated(base_environment(), python, imports)
        if not python.has_bytecode:
            variables["PYTHONPYCACHEPREFIX"] = str(self.shadow.bytecode)
        return variables

    async def _redirection(self, python: Python) -> Path:
        if python not in self._redirections:
            redirection = Redirection(self.shadow, python)
            if not redirection.environment.exists():
                argv = [str(python.executable), "-I", "-m", "venv", "--without-pip", str(redirection.environment)]
                await self._start(argv, self._view(".", python), {}, _SET_UP_SECONDS)
            await off_loop(redirection.write)
            self._redirections[python] = redirection.folder
        return self._redirections[python]

    async def _start(
        self,
        argv: Sequence[str],
        view: View,
        variables: Mapping[str, str],
        seconds: float | None,
        watch: Watch = lambda: None,
    ) -> Finished:
        temporary = self.shadow.home / "tmp"
        await off_loop(remove, temporary)
        temporary.mkdir()
        env = base_environment() | dict(variables) | {"PWD": str(view.cwd)}
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), "/tmp" if self.backend.mounts else str(temporary))
        cwd = self.shadow.path / view.cwd.relative_to(self.shadow.seen_at)
        limits = Limits(seconds, self._settings.max_memory)
        finished = await run_process(self.backend.wrap(argv, view), cwd, env, limits, watch, self.backend.mounts)
        return replace(finished, output=finished.output.replace(str(self.shadow.path), str(view.project)))


def _shell(command: str) -> list[str]:
    if os.name == "nt":
        return [os.environ.get("COMSPEC", "cmd.exe"), "/c", command]
    return ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command]
