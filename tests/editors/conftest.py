import pytest

from tests.editors.fees import FILES


@pytest.fixture
def fees(project, model, monkeypatch):
    monkeypatch.setenv("LLAMA_BASE_URL", model.url)
    monkeypatch.setenv("LLAMA_API_KEY", model.KEY)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    return project.write(FILES)
