import os

import pytest
from hypothesis import settings

from proofmend.agent import model_client
from proofmend.core.configuration import user_file
from tests.support.fake_provider import FakeProvider
from tests.support.programs import has_bubblewrap, needs_bubblewrap
from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-sandbox", action="store_true", help="run as on a system that cannot mount the shadow")


def pytest_collection_modifyitems(config, items):
    if config.getoption("no_sandbox"):  # these choose their own back end, and so have nothing to add
        items[:] = [item for item in items if not {"bubblewrap", "sandbox"} & set(item.fixturenames)]


@pytest.fixture(autouse=True)
def isolated(request, tmp_path_factory, monkeypatch):
    """No test sees the developer's key, keyring, environment or settings, or leaves anything in their folders."""
    providers = ("ANTHROPIC_", "OPENAI_", "AZURE_OPENAI_", "OPENROUTER_", "GEMINI_", "DEEPSEEK_", "OLLAMA_", "LLAMA_")
    for name in list(os.environ):
        if name.startswith((*providers, "AWS_", "GOOGLE_", "CONDA_", "PYTEST_", "GIT_")) or name == "VIRTUAL_ENV":
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("user")
    for kind in ("CACHE", "STATE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind.lower()))
    for kind in ("APPDATA", "LOCAL_APPDATA"):  # platformdirs takes these on Windows
        monkeypatch.setenv(f"WIN_PD_OVERRIDE_{kind}", str(folder / kind.lower()))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    # The projects under test run in this environment, whose plugins take seconds to import.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    is_unconfined = request.config.getoption("no_sandbox") or ("model" in request.fixturenames and not has_bubblewrap())
    # The behaviour diff takes seconds, so a test that is about it asks for it.
    user_file().parent.mkdir(parents=True)
    user_file().write_text("compareBudget = 0\n" + ('sandbox = "none"\n' if is_unconfined else ""))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(model_client, "_FIRST_WAIT", 0.002)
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
