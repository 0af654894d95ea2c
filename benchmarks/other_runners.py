"""Compares Proofmend's results with those of a project's own unittest or Django command, test by test.

    python benchmarks/other_runners.py [--python EXE] [NAME...]

Each source package gets an environment without pytest, unless its case says otherwise. Its own command runs outside the
sandbox, so this runs that project's code on your machine. Proofmend has to find the command by itself, except where a
case names it.
"""

import argparse
import asyncio
import json
import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parent / "realbugs"))

from proofmend.core.folders import cache_folder
from proofmend.probe.records import RunRequest
from proofmend.workspace.draft import Draft
from realbugs import download, run
from tests.support.own_runner import read_own_results, results_of
from tests.support.project import Project

DJANGO_APPS = (
    "admin_checks aggregation async basic check_framework contenttypes_tests fixtures forms_tests "
    "multiple_database signals template_tests test_client test_runner test_utils transactions utils_tests"
)


@dataclass(frozen=True)
class Case:
    project: str
    version: str
    sha256: str
    command: str
    """What the project's contributors run."""
    needs: tuple[str, ...] = ()
    is_named: bool = False
    """Proofmend is given the command, as its testCommand setting."""


CASES = [
    Case(
        "markdown",
        "3.11.5",
        "83f67474e06186dd2e60ff10c324dcdb90342479a83d9d16413b39ab3e4899d8",
        "python -m unittest discover tests",
        ("pyyaml",),
    ),
    Case(
        "simplejson",
        "4.3.0",
        "ffe34ab51a0d37e6d1c661a5672df00d2d5e18804e38eac07abffb83fa5ec3d7",
        "python -m unittest",
    ),
    Case("pyasn1", "0.6.5", "6b11616a6bcf3a40e635f082bb232fa57b5e0dd7f517bd7ddd69ec3794508a47", "python -m unittest"),
    Case(
        "docutils",
        "0.23.2",
        "fec9e0c783ddf63dd47727924e28382f5ba2ceae089eb68f150781cd8c4a8bee",
        "python test/alltests.py",
        is_named=True,
    ),
    Case(
        "django-filter",
        "26.2",
        "fd5cc83995fbe9f5f07fb5dcda16fde0f04de1ecf8ef82628b6c0ec921b751af",
        "python runtests.py",
        ("djangorestframework", "markdown", "pytz"),
    ),
    Case(
        "django-guardian",
        "3.5.4",
        "a9d18c85f1c726595e8e4cb992058b229fcd3a0ee62ff9e7d12cfbc3dbac4f71",
        "python manage.py test",
        ("django-environ", "pytest"),
    ),
    Case(
        "django",
        "5.2.20",
        "37a2895b4039ad388ffc8fb62603aba497b0c2fe884eb40ead3e8ad7a3ccad57",
        f"python tests/runtests.py --parallel=1 {DJANGO_APPS}",
        is_named=True,
    ),
]


def build(case: Case, python: str) -> Path:
    """Return the unpacked package, with its environment in `.venv`. It is kept for the next run."""
    version = subprocess.check_output([python, "-V"], text=True).split()[1]
    root = cache_folder().with_name("proofmend-other-runners") / f"{case.project}-{case.version}-py{version}"
    if not root.exists():
        root.parent.mkdir(exist_ok=True)
        with tarfile.open(download(case.project, case.version, case.sha256)) as tar:
            for member in tar:
                if member.isfile() and ".." not in (parts := Path(member.name).parts):
                    (file := root.joinpath(*parts[1:])).parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(tar.extractfile(member).read())
                    file.chmod(0o755 if member.mode & 0o100 else 0o644)
        run("uv", "venv", "--no-project", "--python", python, ".venv", cwd=root)
        run("uv", "pip", "install", "--python", ".venv", "-e", ".", *case.needs, cwd=root)
    return root


async def compare(case: Case, root: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        own = read_own_results([root / ".venv/bin/python", *shlex.split(case.command)[1:]], root, Path(folder))
    settings = {"test_command": case.command} if case.is_named else {}
    async with Project(root).runner(python=".venv", test_timeout=600, **settings) as runner:
        command, tests = await runner.environment.command(), await runner.run(Draft(), RunRequest())
    ours, differences = results_of(tests), []
    for kind, a, b, c, d in SequenceMatcher(None, own, ours, autojunk=False).get_opcodes():
        if kind != "equal":
            differences.append({"own": own[a:b], "ours": ours[c:d]})
    return {
        "project": f"{case.project} {case.version}",
        "command": str(command)[:60],
        "own_tests": len(own),
        "our_tests": len(ours),
        "same": len(own) - sum(len(each["own"]) for each in differences),
        "results": tests.summary,
        "notes": [*tests.notes, *filter(None, [tests.bad_ending])],
        "differences": [{side: found[:3] for side, found in each.items()} for each in differences[:10]],
        "failures": {result.id: result.why[:200] for result in tests.failed[:10]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the projects to compare (default: all)")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for their environments")
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)
    for case in CASES:
        if case.project in options.names or not options.names:
            print(json.dumps(asyncio.run(compare(case, build(case, options.python)))), flush=True)


if __name__ == "__main__":
    main()
