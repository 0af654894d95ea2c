"""The `proofmend` command in the test's own process, which saves starting Python and importing everything again."""

import json

from tests.support.project import Project


def run_json(project, *arguments, given="", cwd="."):
    """Return the command's JSON record, with its exit status added as `status`."""
    done = Project(project / cwd).main(*arguments, "--json", given=given)
    result = {**json.loads(done.stdout), "status": done.returncode}
    assert result.get("error", {}).get("code") != "internal", result["error"]
    return result
