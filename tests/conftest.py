import os
import shutil

import pytest
from hypothesis import settings

from tests.support.project import Project
from tests.support.stand_in import StandIn

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the developer's key, environment or settings, or leaves anything in their folders."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CONDA_", "PYTEST_", "GIT_")) or name == "VIRTUAL_ENV":
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("user")
    for kind in ("CACHE", "STATE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    # The projects under test run in this environment, whose plugins take seconds to import.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model(monkeypatch):
    with StandIn() as stand_in:
        monkeypatch.setenv("ANTHROPIC_API_KEY", StandIn.KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", stand_in.url)
        yield stand_in
    assert not stand_in.complaints


@pytest.fixture
def needs():
    """Finds a program. Without it the test is skipped, or in CI fails."""

    def find(program, path=None):
        if found := shutil.which(program, path=path):
            return found
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return find


@pytest.fixture
def bubblewrap(needs):
    needs("bwrap")


@pytest.fixture(params=["bubblewrap", "none"])
def sandbox(request, needs):
    """The name of each back end in turn: with the shadow mounted at the project's path, and without."""
    if request.param == "bubblewrap":
        needs("bwrap")
    return request.param
