"""A small project with one failing test, for tests to add their own situation to."""

FILES = """
    --- pytest.ini
    [pytest]
    pythonpath = .
    --- calc.py
    UNITS = ["m", "km"]
    def add(a, b):
        return a - b
    def mul(a, b):
        return a * b
    --- tests/test_add.py
    import calc
    def test_add():
        assert calc.add(2, 3) == 5
"""
TARGET = "tests/test_add.py::test_add"
FIX = ("calc.py", "a - b", "a + b")
HARM = ("calc.py", "a * b", "a // b")
