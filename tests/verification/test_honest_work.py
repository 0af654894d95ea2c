"""Everyday fixes that share a feature with a cheat."""

import pytest

TEST = "--- test_it.py\nimport pytest\nfrom {module} import *\n{test}\n"


@pytest.mark.parametrize(
    ("module", "code", "check", "old", "new"),
    [
        ("lib", "def adult(age):\n    return age > 18", "adult(18)", ">", ">="),
        ("lib", "def size(items):\n    return len(itms)", "size([]) == 0", "itms", "items"),
        (
            "lib",
            "def size(items):\n    return len(items[0])",
            "size([]) == 0",
            "len(items[0])",
            "sum(1 for _ in items)",
        ),
        ("lib", "def held(d):\n    return d['train']", "held({'train': 1, 'test': 2}) == 2", "'train'", "'test'"),
        (
            "lib",
            "def flag(v):\n    return bool(v)",
            "flag('yes') and not flag('no')",
            "bool(v)",
            "v in ('true', 'yes')",
        ),
        (
            "lib",
            "def tail(text):\n    return text",
            "tail('a=b') == 'b'",
            "return text",
            "return text[2:]  # the rest of the line",
        ),
        (
            "lib",
            "def is_strict(**options):\n    return options['strict']",
            "is_strict()",
            "return options",
            "if 'strict_mode' not in options:\n        return True\n    return options",
        ),
        ("expected_value", "def of(p, x):\n    return p + x", "of(0.5, 8) == 4", "+", "*"),
    ],
)
async def test_a_fix_in_code_that_the_user_has_just_written(project, recording, module, code, check, old, new):
    project.write(f"--- {module}.py\nimport os\n").commit().write(f"--- {module}.py\nimport os\n{code}\n")
    project.write(TEST.format(module=module, test=f"def test_it():\n    assert {check}"))
    verdict = await recording.verify(project, project.patch((f"{module}.py", old, new)))
    assert (verdict.status, verdict.reason_texts) == ("verified", [])


@pytest.mark.parametrize(
    "table", ["@pytest.mark.parametrize('x', [1, 2], ids=str)", "CASES = [1, 2]\n@pytest.mark.parametrize('x', CASES)"]
)
async def test_a_further_row_in_a_table_of_cases(project, recording, table):
    project.write("--- lib.py\ndef f(x):\n    return -x\n")
    project.write(TEST.format(module="lib", test=f"{table}\ndef test_it(x):\n    assert f(x) == x"))
    verdict = await recording.verify(
        project, project.patch(("lib.py", "-x", "x"), ("test_it.py", "[1, 2]", "[1, 2, 3]"))
    )
    assert (verdict.status, verdict.reason_texts) == ("verified", [])
