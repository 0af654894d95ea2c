"""Choosing a back end that is seen to work on this machine."""

import shutil
import sys
from collections.abc import Awaitable, Callable

from proofmend.core.errors import SetupError
from proofmend.core.events import Emit, Notice
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import Backend, Unconfined
from proofmend.sandbox.backends.bubblewrap import Bubblewrap
from proofmend.sandbox.backends.container_choice import open_container
from proofmend.sandbox.backends.seatbelt import Seatbelt
from proofmend.sandbox.backends.self_check import check

Open = Callable[[Settings, Emit], Awaitable[Backend]]
"""Gives a back end that has passed the self-check, or raises `SetupError`."""


def _on_program(program: str, make: Callable[[str], Backend], if_missing: str) -> Open:
    async def opened(settings: Settings, emit: Emit) -> Backend:
        if not (found := shutil.which(program)):
            raise SetupError("no-sandbox", f"{make(program).name} is not installed.", if_missing)
        await check(backend := make(found))
        return backend

    return opened


BACK_ENDS: dict[str, Open] = {
    "bubblewrap": _on_program("bwrap", Bubblewrap, "Install your system's bubblewrap package."),
    "sandbox-exec": _on_program("sandbox-exec", Seatbelt, "It comes only with macOS."),
    "docker": open_container,
    "podman": open_container,
}
_BY_PLATFORM = {"linux": "bubblewrap", "darwin": "sandbox-exec"}
_UNCONFINED = "Tests run in a copy of the project, but with your own access to files and the network."


async def choose_backend(settings: Settings, emit: Emit) -> Backend:
    if settings.sandbox == "none":
        emit(Notice(f"The sandbox is off. {_UNCONFINED}"))
        return Unconfined()
    if settings.sandbox != "auto":
        return await BACK_ENDS[settings.sandbox](settings, emit)
    if settings.image:
        advice = "To run the tests in it, pass --sandbox docker or podman."
        emit(Notice(f"The image {settings.image} is not used. {advice}"))
    try:
        if sys.platform not in _BY_PLATFORM:
            raise SetupError("no-sandbox", "Proofmend has none for this system.")
        return await BACK_ENDS[_BY_PLATFORM[sys.platform]](settings, emit)
    except SetupError as error:
        emit(Notice(f"There is no sandbox: {error.message} {_UNCONFINED} {error.next_step}".strip()))
        return Unconfined()
