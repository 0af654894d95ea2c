"""A bug that runs only in a child process has suspects, and its fix is seen to run."""

from tests.support.project import changed_lines

TOOL = """
    --- words.py
    def last_word(text):
        words = text.split()
        return words[len(words)]
    def first_word(text):
        return text.split()[0]
    --- tool.py
    import sys
    import words
    text = sys.argv[1].lower()
    print(words.first_word(text), words.last_word(text) if " " in text else "")
    --- test_tool.py
    import subprocess, sys
    def run(text):
        return subprocess.run([sys.executable, "tool.py", text], capture_output=True, text=True).stdout.split()
    def test_two():
        assert run("a b") == ["a", "b"]
    def test_one():
        assert run("a") == ["a"]
"""


async def test_a_childs_traceback_leads_to_a_verified_fix(project):
    result = await project.write(TOOL).fix()
    for text in ("`python tool.py 'a b'` ended with status 1", "words=['a', 'b']", "IndexError: list index out of"):
        assert text in result["brief"]
    assert (result["verdict"], result["changed_lines"]) == ("verified", {"total": 1, "ran": 1, "exact": True})
    assert "words[" in changed_lines(result["diff"])[1]


async def test_stderr_that_the_child_shares_with_the_test_is_shown_once(project):
    project.write(TOOL).edit("test_tool.py", "capture_output=True", "stdout=subprocess.PIPE")
    assert (await project.explain("test_tool.py::test_two"))["brief"].count("Traceback (most recent call last)") == 1


async def test_the_top_level_of_a_script_can_be_a_suspect(project):
    project.write(TOOL).edit("test_tool.py", 'run("a") == ["a"]', 'run("A") == ["A"]')
    suspects = (await project.explain("test_tool.py::test_one"))["suspects"]
    assert {(each["file"], each["line"]) for each in suspects} == {("tool.py", 3), ("tool.py", 4), ("words.py", 4)}
