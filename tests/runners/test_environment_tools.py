"""Pipenv's and Hatch's environments are found where those tools put them, and the advice names the tool."""

import base64
import hashlib
import os
import sys
from pathlib import Path

import pytest

from proofmend.runners.hatch import find_hatch_environments
from proofmend.runners.installer import install_command
from proofmend.runners.pipenv import find_pipenv_environments
from proofmend.sandbox.interpreter import Interpreter
from proofmend.workspace.paths import find_root
from tests.runners.test_interpreter import prefix

PYPROJECT = "--- pyproject.toml\n[project]\nname = 'My_Shop'\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIPENV_", "HATCH_", "WORKON_", "XDG_DATA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def hashed(path):
    return base64.urlsafe_b64encode(hashlib.sha256(bytes(path)).digest()).decode()[:8]


def python_in(environment, executable=None):
    executable, folders = executable or environment / "bin/python", {"sys_path": (), "site_folders": (), "folders": ()}
    return Interpreter(executable, (3, 12), environment, is_virtual=True, pytest=None, has_bytecode=True, **folders)


async def test_pipenvs_environment_is_used_without_being_activated(project, home):
    environment = home / f".local/share/virtualenvs/project-{hashed(project / 'Pipfile')}"
    project.write("--- Pipfile\n[dev-packages]\npytest = '*'\n").make_venv(environment)
    assert await prefix(project) == environment
    assert install_command(project.root, ".", python_in(environment), "pytest") == "pipenv install --dev"


@pytest.mark.parametrize(
    ("variables", "files", "place"),
    [
        ({"PIPENV_VENV_IN_PROJECT": "1"}, "", "project/.venv"),
        ({}, "--- Pipfile\n[pipenv]\nvenv_in_project = true\n", "project/.venv"),
        ({"WORKON_HOME": "~/envs", "PIPENV_CUSTOM_VENV_NAME": "mine"}, "", "home/envs/mine"),
        ({}, "--- .env\nPIPENV_CUSTOM_VENV_NAME=mine\n", "home/.local/share/virtualenvs/mine"),
        ({"WORKON_HOME": "~/envs"}, "--- .venv\nmine\n", "home/envs/mine"),
        ({}, "--- .venv\n../mine\n", "mine"),
    ],
)
def test_pipenvs_settings_are_followed(project, tmp_path, monkeypatch, variables, files, place):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert find_pipenv_environments(project.write(f"--- Pipfile\n{files}").root) == [tmp_path / place]


async def test_the_environment_of_hatch_test_is_used_and_not_another_projects(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HATCH_DATA_DIR", str(tmp_path / "data"))
    own = tmp_path / "data/env/virtual/my-shop" / hashed(project.write(PYPROJECT).root)
    for name in ("my-shop", "hatch-test.py3.12", "hatch-static-analysis", "../other/test"):
        project.make_venv(own / name)
    assert list(find_hatch_environments(project.root)) == ["hatch-test.py3.12", "default"]
    assert await prefix(project) == own / "hatch-test.py3.12"
    assert install_command(project.root, ".", python_in(own / "my-shop"), "pytest") == "hatch test"
    assert install_command(project.root, ".", python_in(own / "my-shop"), "six").startswith("hatch -e default run")


def test_hatchs_settings_are_followed(project, monkeypatch):
    project.write(f"{PYPROJECT}--- hatch.toml\n[envs.unit]\npath = 'envs/u'\ndependencies = ['pytest']\n")
    ours = python_in(Path(sys.prefix), Path(sys.executable))
    assert install_command(project.root, ".", ours, "pytest") == "hatch -e unit run python --version"
    project.write("--- ../hatch.toml\n[dirs.env]\nvirtual = '.hatch'\n--- .hatch/my-shop/a\n--- envs/u/a\n")
    monkeypatch.setenv("HATCH_CONFIG", str(project / "../hatch.toml"))
    monkeypatch.setenv("HATCH_ENV", "unit")
    found = list(find_hatch_environments(project.root).values())
    assert found == [project / "envs/u", project / ".hatch/my-shop"]


@pytest.mark.parametrize("name", ["pytest.toml", ".pytest.toml", ".pytest.ini"])
def test_each_of_pytests_files_marks_a_root(project, name):
    assert find_root(project.write(f"--- {name}\n--- tests/test_a.py\n") / "tests") == project.root
    assert f'"{name}"' in (Path(__file__).parents[2] / "nvim-client/lua/proofmend/project.lua").read_text()
