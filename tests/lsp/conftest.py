import pytest

from tests.support.editor import Editor


@pytest.fixture
def editor(project):
    """Not yet running, on the example."""
    return Editor(project.copy_example().root)
