"""Runs the project's `build` commands in the shadow, and keeps what they make for the test runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from proofmend.core.cancel import run_in_thread
from proofmend.core.events import Emit, Notice, Step
from proofmend.runners.environment import TestEnvironment
from proofmend.sandbox.process import ProcessResult
from proofmend.shadow.sync import Copy, remove
from proofmend.workspace.draft import Draft

SECONDS = 1800


@dataclass(frozen=True)
class Build:
    """What the build commands made of one draft."""

    outputs: Mapping[str, Copy] = field(default_factory=dict)
    failed_command: str = ""
    failure: ProcessResult | None = None


class Builder:
    """Builds each draft at most once. With no `build` setting, every build is empty."""

    def __init__(self, environment: TestEnvironment, emit: Emit) -> None:
        self._environment = environment
        self._emit = emit
        self._folder = environment.shadow.home / "built-tmp"
        self._builds: list[tuple[Draft, Build]] = []

    async def build_for_tests(self, draft: Draft) -> Build:
        """Return a build that will do for a quick test run. Drafts that differ only in Python files share one."""
        inputs = Draft({path: change for path, change in draft.items() if not path.endswith(".py")})
        build = self._known(draft) or await self.build(inputs)
        # The build may be what is to be fixed, so the snapshot is tested with the files that the user last built.
        return Build() if build.failure and not inputs else build

    async def build(self, draft: Draft) -> Build:
        if not self._environment.settings.build:
            return Build()
        if not (build := self._known(draft)):
            self._builds.append((draft, build := await self._run_commands(draft)))
            if build.failure and not draft:
                how = f"{build.failure.ending}: {build.failure.excerpt}"
                self._emit(Notice(f"The build command `{build.failed_command}` fails with no change. It {how}"))
        return build

    def _known(self, draft: Draft) -> Build | None:
        return next((build for built, build in self._builds if built == draft), None)

    async def _run_commands(self, draft: Draft) -> Build:
        environment, shadow = self._environment, self._environment.shadow
        await run_in_thread(remove, folder := self._folder / str(len(self._builds)))
        await shadow.set(draft)
        try:
            for command in environment.settings.build:
                self._emit(Step(f"Building with {command}"))
                result = await environment.sandbox.run_build(command, await environment.any_python(), SECONDS)
                if result.status or result.stopped:
                    return Build({}, command, result)
            return Build(await run_in_thread(shadow.move_outputs_to, folder))
        finally:
            await shadow.restore()
