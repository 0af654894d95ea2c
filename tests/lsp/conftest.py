import pytest

from tests.lsp.known_fix import KnownFix
from tests.support.editor import Editor


@pytest.fixture
def editor(project):
    """An editor on the example, whose server is not yet running."""
    return Editor(project.copy_example().root)


@pytest.fixture
def known_fix(editor, project, monkeypatch):
    return KnownFix(project, monkeypatch)


@pytest.fixture
def shop(project, model, monkeypatch):
    """The example, with the fake provider as a local model, which costs nothing."""
    monkeypatch.setenv("LLAMA_BASE_URL", model.url)
    monkeypatch.setenv("LLAMA_API_KEY", model.KEY)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    return project.copy_example()
