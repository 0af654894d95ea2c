#!/usr/bin/env python3
"""List candidate cases in a project's latest releases, one JSON object a line.

A candidate is a function that, put back from the release before, fails tests that are new or changed.
Its `diff` shows whether the change fixed a bug; if so, drop that and add `test_deps` to make it a case.
Run this in a scratch environment with pip, pytest and the project's build and test dependencies:
it runs the project's build code and tests there. In a large project, prefer patch releases (`--matching`).
"""

from __future__ import annotations

import argparse
import ast
import difflib
import hashlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

import pytest

from realbugs import Case, Tree, functions, release, revert, run_script

MOST_LINES = 40
MOST_FUNCTIONS = 20  # each costs a test run; in a release with more, only a module's own tests are run for it
MOST_FAILING = 10
CPU_SECONDS, WALL_SECONDS = 30, 300
TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|tests)\.py")
NOT_SOURCE = re.compile(r"(.*/)?((tests?|docs?|examples?|benchmarks?|scripts|tools)/.*|(setup|conftest|noxfile)\.py)")


def pip(*arguments: str) -> str:
    return subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True, check=False).stdout


def sdists(project: str, matching: str, count: int) -> Iterator[tuple[str, str]]:
    """The version and hash of each, newest first, left where `release` looks for them."""
    kept = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "realbugs"
    kept.mkdir(parents=True, exist_ok=True)
    listed = re.search(r"Available versions: (.*)", pip("index", "versions", project))
    versions = [version for version in listed[1].split(", ") if re.fullmatch(matching, version)] if listed else []
    for version in versions[:count]:
        with tempfile.TemporaryDirectory() as folder:
            options = ("--no-deps", "--no-build-isolation", "--no-binary", project, "--dest", folder)
            pip("download", *options, f"{project}=={version}")
            found = next(Path(folder).glob(f"*-{version}.tar.gz"), None)
            digest = hashlib.sha256(found.read_bytes()).hexdigest() if found else ""
            if found:
                shutil.move(found, kept / f"{digest}.tar.gz")
        yield version, digest


def bodies(source: bytes) -> dict[str, list[str]]:
    lines = source.splitlines()
    try:
        spans = dict(functions(ast.parse(source)))
    except SyntaxError:
        return {}
    return {name: [line.decode(errors="replace") for line in lines[span]] for name, span in spans.items()}


def behaviour(lines: list[str]) -> str:
    """A function less its layout, comments, docstring and annotations."""
    tree = ast.parse("\n".join(["if True:", *lines] if lines[0][0].isspace() else lines))
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            node.returns = None
            node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.dump(tree)


def changes(old: Tree, new: Tree) -> Iterator[tuple[str, str, list[str], list[str]]]:
    """The file, name, old lines and new lines of each function that is new or changed."""
    for file, (source, _) in new.items():
        earlier = old.get(file, (b"", 0))[0]
        if file.endswith(".py") and source != earlier:
            before = bodies(earlier)
            for name, lines in bodies(source).items():
                if name not in before or (before[name] != lines and behaviour(before[name]) != behaviour(lines)):
                    yield file, name, before.get(name, []), lines


def report(root: Path, tests: list[str]) -> str:
    """What pytest prints for those tests. It runs in a fork, since starting it costs more than most of them."""
    files = sorted({test.partition("::")[0] for test in tests})
    # One node id that is not collected would stop the run; a keyword does not.
    names = " or ".join(sorted({test.partition("[")[0].rpartition("::")[2] for test in tests}))
    options = ["-o", "addopts=", "-q", "-rfp", "--tb=native", "--assert=plain", "--continue-on-collection-errors"]
    with tempfile.TemporaryFile() as output:
        if not (child := os.fork()):
            try:
                signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
                signal.alarm(WALL_SECONDS)
                os.dup2(output.fileno(), sys.stdout.fileno())
                os.chdir(root)
                sys.path[:0] = [str(root / "src"), str(root)]
                pytest.main([*options, "-k", names, *files])
                sys.stdout.flush()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        output.seek(0)
        return output.read().decode(errors="replace")


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    for stale in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
        stale.unlink()


def own_tests(file: str, tests: list[str]) -> list[str]:
    """Those in the test file that is named after this module, in the same package."""
    module = PurePosixPath(file)
    return [t for t in tests if t.startswith(f"{module.parent}/") and f"/test_{module.name}::" in t]


def candidates(pair: Case, root: Path) -> Iterator[Case]:
    old, new = release(pair, "buggy"), release(pair, "fixed")
    tests, suspects = [], []
    for file, name, before, after in changes(old, new):
        if TEST.fullmatch(file):
            tests += [f"{file}::{name.replace('.', '::')}"] if name.rpartition(".")[2].startswith("test") else []
        elif before and not NOT_SOURCE.fullmatch(file):
            diff = list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]
            if (size := sum(line[0] in "+-" for line in diff)) <= MOST_LINES:
                suspects.append((file, name, diff, size))
    if not (tests and suspects):
        return
    for file, (content, _) in new.items():
        write(root / file, content)

    def run(chosen: tuple[str, ...]) -> str:
        if script := pair.get("test_script"):
            return run_script(sys.executable, script, list(chosen), root)
        return report(root, list(chosen))

    @cache
    def passing_among(chosen: tuple[str, ...]) -> tuple[str, ...]:
        passed = re.findall(r"(?m)^PASSED (.*)", run(chosen)) if chosen else []
        return tuple(test for test in passed if test.split("[")[0] in chosen)

    random.Random(0).shuffle(suspects)  # so that the first few are not all of one package
    for file, name, diff, size in suspects:
        if not (passing := passing_among(tuple(tests if len(suspects) <= MOST_FUNCTIONS else own_tests(file, tests)))):
            continue
        write(root / file, revert(new[file][0], old[file][0], name))
        output = run(passing)
        write(root / file, new[file][0])
        if failing := [test for test in passing if f"\nFAILED {test} " in output or f"\nFAILED {test}\n" in output]:
            frame = rf'{re.escape(file)}", line \d+, in {name.rpartition(".")[2]}\n'
            yield {
                "id": f"{pair['project']}-{pair['fixed']}-{name}",
                **pair,
                "file": file,
                "function": name,
                "failing": failing[:MOST_FAILING],
                "changed_lines": size,
                "in_traceback": bool(re.search(frame, output)),
                "diff": diff,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project")
    parser.add_argument("--releases", type=int, default=7, help="how many, counting back from the newest")
    parser.add_argument("--enough", type=int, default=6, help="go no further back after this many candidates")
    parser.add_argument("--matching", default=".*", metavar="REGEX", help="only the versions that match")
    parser.add_argument("--each", type=int, help="take no more candidates than this from one release")
    parser.add_argument("--test-script", metavar="PATH", help="run tests with this, such as tests/runtests.py")
    args = parser.parse_args()
    found = 0
    for (fixed, new), (buggy, old) in pairwise(sdists(args.project, args.matching, args.releases)):
        if new and old:
            pair = {"project": args.project, "fixed": fixed, "buggy": buggy, "sha256": {"fixed": new, "buggy": old}}
            pair |= {"test_script": args.test_script} if args.test_script else {}
            with tempfile.TemporaryDirectory(prefix="realbugs-") as folder:
                for candidate in islice(candidates(pair, Path(folder)), args.each):
                    print(json.dumps(candidate), flush=True)
                    found += 1
        if found >= args.enough:
            break


if __name__ == "__main__":
    main()
