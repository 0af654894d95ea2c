"""Installed as a user would, outside the checkout, it does the main job. `make test-install` runs this."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.fake_provider import edit, propose
from tests.support.programs import needs

ROOT = Path(__file__).parents[2]
MOST_MEGABYTES = 150
AS_IT_WAS = dict(os.environ)
"""The installers keep their own settings and caches, which each test's environment hides."""
pytestmark = pytest.mark.timeout(900)


def run(*command, **variables):
    subprocess.run(list(map(str, command)), env={**AS_IT_WAS, **variables}, cwd=ROOT.parent, check=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(needs("uv"), "build", "--quiet", "--out-dir", folder, ROOT)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz")), "git": f"git+{ROOT.as_uri()}"}


@pytest.fixture(params=["oldest", "newest"])
def python(request):
    return sys.executable if request.param == "oldest" else needs(os.environ["PROOFMEND_NEWEST_PYTHON"])


def with_pip(source, python, folder):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", source)


def with_uv_tool(source, python, folder, *options):
    places = {"UV_TOOL_DIR": str(folder), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    run(needs("uv"), "tool", "install", "--quiet", "--python", python, *options, source, **places)


def megabytes(folder):
    """Without the pip and setuptools that an empty environment has."""
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    ours = [path for path in files if {"pip", "setuptools", "pkg_resources"}.isdisjoint(path.relative_to(folder).parts)]
    return sum(path.stat().st_size for path in ours) / 1e6


def check_that_it_fixes(folder, project, model):
    def proofmend(*arguments):
        done = subprocess.run([folder / "bin/proofmend", *arguments, "--json"], cwd=project.root, capture_output=True)
        assert done.returncode == 0, done.stderr
        assert b"Warning" not in done.stderr
        return json.loads(done.stdout)

    project.copy_example().commit()
    assert proofmend("fix", "--model", "none", "--dry-run")["verdict"] == "verified"
    model.will([edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM"), propose()])
    assert proofmend("fix", "--apply")["usage"]["calls"] == 1
    assert proofmend("fix")["verdict"] == "passing"
    request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "session/new",
        "params": {"cwd": str(project.root), "mcpServers": []},
    }
    with subprocess.Popen([folder / "bin/proofmend", "acp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdin.write(f"{json.dumps(request)}\n".encode())
        agent.stdin.flush()
        assert json.loads(agent.stdout.readline())["result"]["modes"]["currentModeId"] == "edit"


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
@pytest.mark.parametrize("install", [with_pip, with_uv_tool])
def test_it_installs_and_fixes(install, source, python, sources, project, model, tmp_path):
    install(sources[source], python, folder := tmp_path / "installed")
    print(f"{(size := megabytes(folder)):.0f} MB")
    check_that_it_fixes(folder, project, model)
    assert size < MOST_MEGABYTES


def test_the_lowest_versions_that_it_allows_will_do(project, model, tmp_path):
    with_uv_tool(ROOT, sys.executable, folder := tmp_path / "installed", "--resolution", "lowest-direct")
    assert next(folder.rglob("pydantic-2.11.*.dist-info"))
    check_that_it_fixes(folder, project, model)
