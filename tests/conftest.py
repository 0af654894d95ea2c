import itertools
import math
import os
import time

import pytest
from hypothesis import settings

from proofmend.core.configuration import user_file
from proofmend.runners import flakiness
from tests.support.fake_provider import FakeProvider
from tests.support.programs import has_bubblewrap, needs_bubblewrap
from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")
BEGAN = time.monotonic()


def pytest_addoption(parser):
    parser.addoption("--no-sandbox", action="store_true", help="run as on a system that cannot mount the shadow")
    parser.addoption("--for-seconds", type=float, default=math.inf, help="skip the tests that have not begun by then")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    varied = (item for item in items if item.get_closest_marker("variations"))
    for _, cases in itertools.groupby(varied, lambda item: item.function):
        for case in list(cases)[1:]:
            case.add_marker("thorough")
    if config.getoption("no_sandbox"):  # these choose their own back end, and so have nothing to add
        items[:] = [item for item in items if not {"bubblewrap", "sandbox"} & set(item.fixturenames)]


def pytest_runtest_setup(item):
    if time.monotonic() - BEGAN > item.config.getoption("for_seconds"):
        pytest.skip("NOT RUN: the time is up")


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    """No test sees the developer's key, environment or settings, or leaves anything in their folders."""
    for name in list(os.environ):
        if (
            name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_", "AWS_", "GOOGLE_", "CONDA_", "PYTEST_", "GIT_"))
            or name == "VIRTUAL_ENV"
        ):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("user")
    for kind in ("CACHE", "STATE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    # The projects under test run in this environment, whose plugins take seconds to import.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    if request.config.getoption("no_sandbox") or ("model" in request.fixturenames and not has_bubblewrap()):
        user_file().parent.mkdir(parents=True)
        user_file().write_text('sandbox = "none"\n')


@pytest.fixture(autouse=True)
def fewer_reruns(request, monkeypatch):
    """Rerunning steady tests is a quarter of a small fix."""
    if not request.node.get_closest_marker("all_reruns"):
        monkeypatch.setattr(flakiness, "_FORKS", 3)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model(monkeypatch):
    with FakeProvider() as stand_in:
        monkeypatch.setenv("ANTHROPIC_API_KEY", FakeProvider.KEY)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", stand_in.url)
        monkeypatch.setenv("OPENAI_API_KEY", FakeProvider.KEY)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{stand_in.url}/v1")
        yield stand_in
    assert not stand_in.complaints


@pytest.fixture
def bubblewrap():
    needs_bubblewrap()


@pytest.fixture(params=["bubblewrap", "none"])
def sandbox(request):
    """The name of each back end in turn: with the shadow mounted at the project's path, and without."""
    if request.param == "bubblewrap":
        needs_bubblewrap()
    return request.param
