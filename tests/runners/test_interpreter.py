"""Which interpreter the tests run in."""

import base64
import hashlib
import sys
from pathlib import Path

import pytest


async def prefix(project, **settings):
    async with project.runner(**settings) as runner:
        return (await runner.environment.python()).prefix


async def test_the_setting_then_the_active_environment_then_the_projects_own_then_ours(project, monkeypatch):
    assert await prefix(project) == Path(sys.prefix)
    project.make_venv(".venv")
    assert await prefix(project) == project / ".venv"
    project.make_venv("../active")
    monkeypatch.setenv("VIRTUAL_ENV", str(project.root.parent / "active"))
    assert await prefix(project) == project.root.parent / "active"
    project.make_venv("chosen")
    assert await prefix(project, python="chosen/bin/python") == project / "chosen"


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX"])
async def test_an_active_environment_that_is_beside_the_point_is_passed_over(project, monkeypatch, variable):
    project.make_venv(".venv")
    project.make_venv("../other", pytest=variable == "CONDA_PREFIX")
    monkeypatch.setenv(variable, str(project.root.parent / "other"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert await prefix(project) == project / ".venv"


async def test_poetrys_environment_is_found(project, tmp_path, monkeypatch):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project.root)).digest()).decode()[:8]
    project.make_venv(environment := tmp_path / f"poetry/virtualenvs/shop-{digest}-py3.11")
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path / "poetry"))
    assert await prefix(project) == environment


async def test_a_named_conda_environment_is_found(project, tmp_path, monkeypatch):
    project.write("--- environment.yml\nname: shop\n").make_venv(environment := tmp_path / "envs/shop")
    project.write(f"--- ../home/.conda/environments.txt\n{tmp_path}/envs/other\n{environment}\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert await prefix(project) == environment
