"""The search finds a fix that only a child process of the test can show."""

from tests.support.project import changed_lines


async def test_a_function_that_the_test_imports_but_runs_in_a_child(project):
    project.write("""
        --- tool.py
        def status(warnings):
            return int(warnings > 1)
        --- test_tool.py
        import subprocess, sys, tool
        def test_status():
            code = f"import {tool.__name__}; print(*map(tool.status, [-1, 0, 1, 2]))"
            assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0 0 1 1\\n"
    """)
    result = await project.fix()
    assert (result["verdict"], result["changed_lines"]["ran"]) == ("verified", 1)
    assert changed_lines(result["diff"])[0] == "-    return int(warnings > 1)"
