"""The contract tests share this small project, in which one of two tests fails."""

import json

from tests.support.fake_provider import edit

FILES = """
--- pyproject.toml
--- README.md
# Shop
--- fees.py
def fee(total):
    if total > 50:
        return 0
    return 5
--- test_fees.py
from fees import fee


def test_paid():
    assert fee(49) == 5


def test_free():
    assert fee(50) == 0
"""
FAILING_TEST = "test_fees.py::test_free"
FIX = edit("fees.py", "> 50", ">= 50")


def make_patch(condition):
    """Return a patch that puts another condition in `fee`."""
    hunk = f" def fee(total):\n-    if total > 50:\n+    if {condition}:\n         return 0\n"
    return f"--- a/fees.py\n+++ b/fees.py\n@@ -1,3 +1,3 @@\n{hunk}"


def run_json(project, *arguments, given=""):
    """Run the command with --json in this process, and return its exit status and its result."""
    done = project.main(*arguments, "--json", given=given)
    return done.returncode, json.loads(done.stdout)


def commit_all(project):
    """Commit the project, in a repository in which Proofmend can commit too."""
    project.commit()
    for name, value in (("user.name", "Ada"), ("user.email", "ada@example.invalid"), ("commit.gpgsign", "false")):
        project.git("config", name, value)
    return project
