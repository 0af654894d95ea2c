"""Adds packages to a project that Poetry manages."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from proofmend.dependencies.installers.base import Installer, Workbench, find_manifest_urls, find_urls
from proofmend.dependencies.manifests import (
    PYPROJECT,
    Declaration,
    list_at,
    read_declarations,
    read_locked_versions,
    table_at,
)
from proofmend.dependencies.user_config import PYPI, UserConfig, read_poetry_config

NO_BUILDS = "no-builds"
"""Poetry has no option against building a package to learn what it needs. With this unknown name as virtualenv's
creator, it cannot make the environment that every build starts with."""


class Poetry(Installer):
    """Has `poetry add` lock the packages, and `poetry install` install what the user's environment lacks."""

    name = "Poetry"

    @cached_property
    def _sources(self) -> list[dict[str, Any]]:
        """Where the locked packages come from."""
        return [table_at(each, "source") for each in list_at(self.read_toml(self.path_of("poetry.lock")), "package")]

    def _list_local_paths(self, kind: str) -> list[str]:
        paths = (self.path_of(str(source.get("url"))) for source in self._sources if source.get("type") == kind)
        return [path for path in paths if not path.startswith(("..", "/"))]

    @cached_property
    def manifests(self) -> list[str]:
        paths = [self.manifest, *(self.path_of(PYPROJECT, folder) for folder in self._list_local_paths("directory"))]
        return [path for path in dict.fromkeys(paths) if self.shadow.read(path) is not None]

    def read_user_config(self) -> UserConfig:
        sources = list_at(table_at(self.read_toml(self.manifest), "tool", "poetry"), "source")
        primary = [each for each in map(table_at, sources) if each.get("priority", "primary") == "primary"]
        uses_pypi = not primary or any("url" not in table_at(each) for each in sources)
        return replace(read_poetry_config(), indexes=(PYPI,) if uses_pypi else ())

    def list_project_sources(self) -> list[str]:
        urls = [url for path in self.manifests for url in find_manifest_urls(self.read_text(path), path)]
        return [*urls, *find_urls(self._sources)]

    async def install(self, bench: Workbench) -> dict[str, str]:
        assert self.program
        lock = self.path_of("poetry.lock")
        for path in self.manifests:
            bench.write(path, self.read_text(path, as_drafted=True))
        if self.lock_file:
            bench.write(lock, self.read_text(lock))
        self.copy_local_wheels(bench, self._list_local_paths("file"))
        variables = {
            "VIRTUAL_ENV": str(bench.prefix),
            "POETRY_VIRTUALENVS_PATH": str(bench.folder / ".environments"),
            "POETRY_CACHE_DIR": str(bench.cache / "poetry"),
            "POETRY_KEYRING_ENABLED": "false",
        }
        if not self.request.may_build:
            variables |= {"POETRY_INSTALLER_ONLY_BINARY": ":all:", "VIRTUALENV_CREATOR": NO_BUILDS}
        poetry = [os.fspath(self.program), "--no-plugins", "--no-interaction", "--no-ansi"]
        where = self.make_add_options()
        requirements = list(map(str, self.request.requirements))
        await bench.run([*poetry, "add", "--lock", *where, "--", *requirements], variables, is_online=True)
        if self.list_hand_edits():  # `add` does nothing at all about a package that is listed already
            await bench.run([*poetry, "lock"], variables, is_online=True)

        written = {path: bench.read(path) for path in (self.manifest, lock)}
        names = self.request.names | self.earlier
        entries = read_declarations(written[self.manifest].encode(), self.manifest)
        await bench.list_as_installed(read_locked_versions(written[lock].encode()))
        groups = self._make_group_options([entry for entry in entries if entry.name in names])
        await bench.run([*poetry, "install", "--no-root", "--no-directory", *groups], variables, is_online=True)
        return {path: text for path, text in written.items() if path in (self.manifest, self.lock_file)}

    def _make_group_options(self, wanted: Sequence[Declaration]) -> list[str]:
        return self.make_group_options(wanted, "--with", "--extras")

    def make_update_command(self, wanted: Sequence[Declaration]) -> list[str]:
        return ["poetry", "install", *self._make_group_options(wanted)]
