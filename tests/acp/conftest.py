import pytest

from tests.acp.editor import Editor

FILES = """
--- calc.py
def add(a, b):
    return a - b


def double(a):
    return 2 * a
--- test_calc.py
from calc import add

def test_add():
    assert add(2, 3) == 5
"""


@pytest.fixture
def editor(project):
    return Editor(project.write(FILES).root)
