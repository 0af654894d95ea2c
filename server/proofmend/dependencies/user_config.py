"""Finds what the user has set up for an installer: its indexes, and the files and variables that hold its settings."""

import configparser
import netrc
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import platformdirs

from proofmend.core.secrets import URL_LOGIN, hide_logins, secrets_among
from proofmend.dependencies.manifests import list_at, table_at

PYPI = "PyPI"
"""How the user is told of the index that an installer uses by default."""
_GENERAL = re.compile(
    r"(?i)PATH|HOME|USER(NAME|PROFILE)?|LANG|LC_\w+|LD_LIBRARY_PATH|XDG_(CONFIG|DATA)_\w+|NETRC|\w+_PROXY"
    r"|SSL_\w+|\w+_CA_BUNDLE|SYSTEMROOT|PATHEXT|(LOCAL)?APPDATA|PROGRAMDATA"
)
# These are for uploads, or would have the installer work somewhere else or on something else.
_NOT_PASSED = re.compile(
    r"UV_(PUBLISH_\w+|PROJECT|WORKING_DIR|FROZEN|LOCKED|NO_SYNC|SYSTEM_PYTHON|(NO_)?MANAGED_PYTHON|COMPILE_BYTECODE)"
    r"|PIP_(TARGET|PREFIX|ROOT|USER|PYTHON|LOG|REQUIREMENT)|POETRY_PYPI_TOKEN_\w+"
)
_YES = ("1", "true", "yes", "on")
_PIP_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "cert", "client-cert", "constraint")


@dataclass(frozen=True)
class UserConfig:
    """The user's own settings for one installer. They reach the install, and nothing else."""

    indexes: tuple[str, ...]
    """Where they have it look for packages, without the credentials."""
    variables: Mapping[str, str]
    readable: tuple[Path, ...]
    secrets: tuple[str, ...]


def read_pip_config() -> UserConfig:
    variables = _choose_variables("PIP_")
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    own = _paths([variables.get("PIP_CONFIG_FILE", "")]) or [Path.home() / ".pip" / name, *_user_files("pip", name)]
    files = [*_system_files("pip", name), Path("/etc/pip.conf"), *own]
    parser = configparser.RawConfigParser(strict=False)
    if variables.get("PIP_CONFIG_FILE") != os.devnull:
        with suppress(configparser.Error, ValueError):  # pip will say what is wrong
            parser.read(files)
    sections = [parser[section] for section in ("global", "install") if section in parser]
    found = {key.replace("_", "-"): value for section in sections for key, value in section.items()}
    found |= {name.removeprefix("PIP_").lower().replace("_", "-"): value for name, value in variables.items() if value}
    values = {key: found.get(key, "").split() for key in _PIP_KEYS}
    indexes = [*(values["index-url"] or [PYPI]), *values["extra-index-url"]]
    if found.get("no-index", "").lower() in _YES:
        indexes = []
    return _collect([*indexes, *values["find-links"]], variables, files, (v for each in values.values() for v in each))


def read_uv_config() -> UserConfig:
    variables = _choose_variables("UV_")
    system = _paths(map(str, [*_system_files("uv", "uv.toml"), "/etc/uv/uv.toml"]))[:1]
    files = _paths([variables.get("UV_CONFIG_FILE", "")]) or [*system, *_user_files("uv", "uv.toml")]
    documents = [] if variables.get("UV_NO_CONFIG", "").lower() in _YES else list(map(_read_toml, files))
    defaults, others = list[str](), list[str]()
    for table in (*documents, *(table_at(document, "pip") for document in documents)):
        defaults += [str(table["index-url"])] if "index-url" in table else []
        others += map(str, [*list_at(table, "extra-index-url"), *list_at(table, "find-links")])
        for index in filter(lambda index: isinstance(index, dict), list_at(table, "index")):
            (defaults if index.get("default") else others).append(str(index.get("url")))

    def listed(*names: str) -> list[str]:
        words = (word for name in names for word in re.split(r"[\s,]+", variables.get(name, "")) if word)
        return [re.sub(r"^[\w.-]+=", "", word) for word in words]  # an index can be given a name

    default = [PYPI, *defaults, *listed("UV_INDEX_URL", "UV_DEFAULT_INDEX")][-1]
    indexes = [*listed("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"), *others, default]
    store = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "uv", "credentials")
    return _collect(indexes, variables, [*files, store], [*indexes, *defaults])


def read_poetry_config() -> UserConfig:
    """Poetry takes its indexes from the project alone, and only their credentials from the user."""
    variables = _choose_variables("POETRY_")
    default = platformdirs.user_config_path("pypoetry", appauthor=False, roaming=True)
    files = [Path(variables.get("POETRY_CONFIG_DIR") or default, name) for name in ("config.toml", "auth.toml")]
    documents = list(map(_read_toml, files))
    logins = (table_at(each, "http-basic", name) for each in documents for name in table_at(each, "http-basic"))
    certificates = (value for each in documents for value in list_strings(table_at(each, "certificates")))
    return _collect([], variables, files, certificates, [str(login.get("password", "")) for login in logins])


def list_strings(value: object) -> Iterator[str]:
    """Yield every string in a TOML value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from list_strings(item)


def _choose_variables(prefix: str) -> dict[str, str]:
    wanted = (name for name in os.environ if name.startswith(prefix) or _GENERAL.fullmatch(name))
    return {name: os.environ[name] for name in wanted if not _NOT_PASSED.fullmatch(name)}


def _system_files(program: str, name: str) -> list[Path]:
    folders = platformdirs.site_config_dir(program, appauthor=False, multipath=True).split(os.pathsep)
    return [Path(folder, name) for folder in folders]


def _user_files(program: str, name: str) -> list[Path]:
    usual = platformdirs.user_config_path(program, appauthor=False, roaming=True)
    as_on_linux = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", program)
    return [folder / name for folder in dict.fromkeys((as_on_linux, usual))]


def _read_toml(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):  # the installer will say what is wrong
        return tomllib.loads(file.read_text("utf-8"))
    return {}


def _paths(values: Iterable[str]) -> list[Path]:
    """Return the values that name a file or a folder on this machine."""
    names = (unquote(urlsplit(value).path) if value.startswith("file:///") else value for value in values)
    paths = (Path(os.path.expanduser(name)) for name in names)
    return [path for path in paths if path.is_absolute() and (os.path.isfile(path) or os.path.isdir(path))]


def _collect(
    indexes: Iterable[str],
    variables: Mapping[str, str],
    files: Iterable[Path],
    values: Iterable[str],
    passwords: Iterable[str] = (),
) -> UserConfig:
    """Put the findings together. The `values` of settings may hold credentials, or name more files to be read."""
    logins_file = Path(variables.get("NETRC") or Path.home() / ".netrc")
    named = [value for name, value in variables.items() if re.search("CERT|BUNDLE|CONSTRAINT|OVERRIDE", name)]
    values = [*values, *named]
    logins = [login.rstrip("@") for value in values for login in URL_LOGIN.findall(value)]
    secrets = [*passwords, *secrets_among(variables), *(login.partition(":")[2] or login for login in logins)]
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        secrets += [password for _, _, password in netrc.netrc(logins_file).hosts.values()]
    # The pages of an index on disk lead to files beside it.
    paths = [path.parent if path.name == "simple" else path for path in _paths(values)]
    readable = [
        path for path in (*files, logins_file, *paths) if path.exists() and not Path.home().is_relative_to(path)
    ]
    shown = tuple(dict.fromkeys(hide_logins(index).rstrip("/") for index in indexes))
    return UserConfig(shown, variables, tuple(readable), (*secrets, *map(unquote, secrets)))
