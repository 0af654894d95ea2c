"""Adds packages to a project that has a `uv.lock`."""

import posixpath
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from packaging.utils import canonicalize_name

from proofmend.dependencies.installers.base import Installer, Workbench, find_manifest_urls, find_urls
from proofmend.dependencies.manifests import (
    PYPROJECT,
    Declaration,
    DependencyError,
    list_at,
    read_declarations,
    read_locked_versions,
    table_at,
)
from proofmend.dependencies.overlays import executable_in, list_installed
from proofmend.dependencies.user_config import UserConfig, read_uv_config

_NO_BACK_END = {"requires": [], "build-backend": "the_projects_code_may_not_run_with_the_network_open"}


def make_uv_variables(bench: Workbench) -> dict[str, str]:
    return {
        "UV_PYTHON": str(executable_in(bench.prefix)),
        "UV_PROJECT_ENVIRONMENT": str(bench.prefix),
        "UV_CACHE_DIR": str(bench.cache / "uv"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_KEYRING_PROVIDER": "disabled",
        "UV_LINK_MODE": "copy",
        "UV_COMPILE_BYTECODE": "0",  # that would start the interpreter, which runs the new packages' .pth files
    }


class Uv(Installer):
    """Has `uv add` lock the packages, and `uv sync` install what the user's environment lacks."""

    name = "uv"

    @property
    def _lock(self) -> str:
        assert self.lock_file
        return self.lock_file

    @property
    def _top(self) -> str:
        """The folder of the workspace."""
        return posixpath.dirname(self._lock) or "."

    @cached_property
    def _locked(self) -> list[dict[str, Any]]:
        return [each for each in list_at(self.read_toml(self._lock), "package") if isinstance(each, dict)]

    def _list_local_paths(self, *kinds: str) -> list[str]:
        sources = (table_at(package, "source") for package in self._locked)
        paths = (self.path_of(str(source[kind]), self._top) for source in sources for kind in kinds if kind in source)
        return [path for path in paths if not path.startswith(("..", "/"))]

    @cached_property
    def manifests(self) -> list[str]:
        folders = [self.folder, self._top, *self._list_local_paths("editable", "virtual", "directory")]
        paths = dict.fromkeys(self.path_of(PYPROJECT, folder) for folder in folders)
        return [path for path in paths if self.shadow.read(path) is not None]

    @property
    def _settings_file(self) -> str:
        return self.path_of("uv.toml", self._top)

    def read_user_config(self) -> UserConfig:
        return read_uv_config()

    def list_project_sources(self) -> list[str]:
        urls = [url for path in self.manifests for url in find_manifest_urls(self.read_text(path), path)]
        urls += find_urls(self.read_toml(self._settings_file), [package.get("source") for package in self._locked])
        # The lock file also has the address of each file, which need not be at its index.
        files = find_urls([[package.get("sdist"), package.get("wheels")] for package in self._locked])
        return [*urls, *sorted(set(map(_origin_of, files)) - set(map(_origin_of, urls)))]

    def list_locked_builds(self) -> list[str]:
        """With `--no-build` alone, uv would refuse the whole project for one of these, even if it is installed."""
        from_source = (each for each in self._locked if "sdist" in each or "git" in table_at(each, "source"))
        names = {canonicalize_name(str(each.get("name"))) for each in from_source if not each.get("wheels")}
        return sorted(names - self.request.names)

    async def install(self, bench: Workbench) -> dict[str, str]:
        assert self.program
        variables, exceptions = make_uv_variables(bench), self.list_locked_builds()
        builds = [] if self.request.may_build else ["--no-build", *(f"--no-binary-package={n}" for n in exceptions)]
        versionless = self._copy_without_code(bench)
        requirements = list(map(str, self.request.requirements))
        await bench.run(self._make_add_command(requirements, "--no-sync", *builds), variables, is_online=True)

        lock, entries = bench.read(self._lock), read_declarations(bench.read(self.manifest).encode(), self.manifest)
        names = self.request.names
        await bench.list_as_installed(read_locked_versions(lock.encode()))
        groups = self._make_group_options([each for each in entries if each.name in names | self.earlier])
        sync = ["sync", "--frozen", "--inexact", "--no-install-project", "--no-install-workspace", *groups, *builds]
        local = [f"--no-install-package={p['name']}" for p in self._locked if _is_local(p) and "name" in p]
        await bench.run([self.program, *sync, *local], variables, is_online=True)

        # The real manifest gets the entries that uv has chosen. Online, uv would also write the user's index into it.
        bench.write(self.manifest, self.read_text(self.manifest, as_drafted=True))
        chosen = [each.text for each in entries if each.name in names and each.group == self.request.group]
        await bench.run(self._make_add_command(chosen, "--frozen", "--offline"), variables, is_online=False)
        for name in versionless:
            lock = re.sub(rf'(?m)^(name = "{re.escape(name)}"\n)version = ".*"\n', r"\1", lock)
        return {self.manifest: bench.read(self.manifest), self._lock: lock}

    def _make_add_command(self, requirements: Sequence[str], *options: str) -> list[str | Path]:
        assert self.program
        return [self.program, "add", *self.make_add_options(), *options, "--", *requirements]

    def _make_group_options(self, wanted: Sequence[Declaration]) -> list[str]:
        return self.make_group_options(wanted, "--group", "--extra")

    def _copy_without_code(self, bench: Workbench) -> list[str]:
        """Copy the files that uv needs, so that it builds nothing of the project's, which `--no-build` does not ensure.

        Return the members that had to be given a version, since only their build back end knows the real one.
        """
        installed, versionless = list_installed(self.python.sys_path), list[str]()
        for path in self.manifests:
            document = self.read_toml(path, as_drafted=True)
            project = table_at(document, "project")
            dynamic = list_at(project, "dynamic")
            if any(name in dynamic for name in ("dependencies", "optional-dependencies", "requires-python")):
                message = f"Only the project's build back end can list the dependencies of {path}."
                raise DependencyError(message, "It may not run with the network open, so ask the user to add this.")
            if "version" in dynamic:
                versionless.append(name := canonicalize_name(str(project.get("name"))))
                project["version"] = installed.get(name, "0")
            project.pop("dynamic", None)
            if "build-system" in document:
                document["build-system"] = _NO_BACK_END
            bench.write(path, tomlkit.dumps(document))
        for path in (self._lock, self._settings_file):
            if text := self.read_text(path):
                bench.write(path, text)
        self.copy_local_wheels(bench, self._list_local_paths("path", "registry"))
        return versionless

    def make_update_command(self, wanted: Sequence[Declaration]) -> list[str]:
        command = ["uv", "sync", "--inexact", *self._make_group_options(wanted)]
        root, prefix = self.shadow.snapshot.root, self.python.prefix
        if self.python.is_proofmends or not self.python.is_virtual or prefix == root / self._top / ".venv":
            return command
        return ["env", f"UV_PROJECT_ENVIRONMENT={prefix}", *command]


def _is_local(package: dict[str, Any]) -> bool:
    return not table_at(package, "source").keys().isdisjoint(("editable", "directory"))


def _origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"
