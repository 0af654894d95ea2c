import pytest

from tests.editors.fees import FILES
from tests.editors.prices import new_conversation, open_prices


@pytest.fixture
def fees(project, model, monkeypatch):
    monkeypatch.setenv("LLAMA_BASE_URL", model.url)
    monkeypatch.setenv("LLAMA_API_KEY", model.KEY)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    return project.write(FILES)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """One VS Code window on the prices project for each test file."""
    with open_prices(tmp_path_factory) as opened:
        yield opened


@pytest.fixture
def prices(opened, request):
    code, shop, _ = opened
    with new_conversation(code, shop, request.node.name):
        yield opened
