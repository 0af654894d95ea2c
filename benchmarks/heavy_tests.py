"""What Proofmend adds to a test that makes ten million calls, and to a suite of 20,000 tests.

It needs Linux, whose count of processor time includes the sandbox's processes, and micromamba for the two Pythons.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from table import Row, print_table
from task_speed import medians, timed

ROUNDS = 3
SUITE_ROUNDS = 2
TESTS_IN_A_FILE = 100
CALLS = {
    "stock.py": """\
def weigh(number):
    return number % 7


def weigh_all(count):
    total = 0
    for number in range(count):
        total += weigh(number)
    return total


def count_boxes(weight):
    return weight // 10
""",
    "test_stock.py": """\
from stock import count_boxes, weigh_all


def test_empty():
    assert count_boxes(weigh_all(0)) == 0


def test_warehouse():
    weight = weigh_all(10_000_000)
    assert count_boxes(weight) == 3_000_000
""",
}
PATCH = """\
--- a/shop/part_0.py
+++ b/shop/part_0.py
@@ -1,2 +1,2 @@
 def price(count):
-    return min(count, 98) * 3
+    return count * 3
"""


def make_python(folder: Path, version: str) -> Path:
    """Return an environment that holds only pytest, so that the baseline is as quick as it can be."""
    if not (prefix := folder / f"python-{version}").exists():
        packages = [f"python={version}", "pytest"]
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages], check=True)
    return prefix / "bin/python"


def write_project(root: Path, files: dict[str, str]) -> Path:
    for name, text in {"pytest.ini": "[pytest]\n", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def make_suite(tests: int) -> dict[str, str]:
    """Return a project whose tests do next to nothing, which is the worst case. One of them fails."""
    files = {"shop/__init__.py": "", "fix.patch": PATCH}
    for part in range(tests // TESTS_IN_A_FILE):
        files[f"shop/part_{part}.py"] = f"def price(count):\n    return {'count' if part else 'min(count, 98)'} * 3\n"
        cases = (f"\n\ndef test_{n}():\n    assert price({n}) == {n * 3}\n" for n in range(TESTS_IN_A_FILE))
        files[f"tests/test_part_{part}.py"] = f"from shop.part_{part} import price\n{''.join(cases)}"
    return files


def measure_explain(folder: Path, version: str, most: int) -> Row:
    root, python = write_project(folder / "many-calls", CALLS), make_python(folder, version)
    test, pairs = "test_stock.py::test_warehouse", []
    for _ in range(ROUNDS + 1):
        command = [sys.executable, "-m", "proofmend", "explain", test, "--python", str(python)]
        seconds, printed = timed(*command, "--json", cwd=root, status=0)
        assert "count_boxes(weight=29999994) -> 2999999" in json.loads(printed)["brief"]
        pairs.append((seconds, timed(python, "-m", "pytest", test, cwd=root, status=1)[0]))
    ours, cold, detail = medians(pairs)
    what = f"`explain` on a test of ten million calls, on Python {version}"
    return Row(what, f"{ours / cold:.1f} times {detail}", f"at most {most}", ours <= most * cold)


def read_busy_seconds() -> float:
    """Return the whole machine's processor time. A process's own count lacks the descendants that it has killed."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def measure_verdicts(root: Path, python: Path, tests: int, most: float) -> Iterator[Row]:
    """The folder must be new, so that neither side has any bytecode in the first round."""
    write_project(root, make_suite(tests))
    time.sleep(3)  # files that were written a moment ago would be copied, and so compiled, in the second round too
    command = [sys.executable, "-m", "proofmend", "verify", "--patch", "fix.patch", "tests/test_part_0.py::test_99"]
    command += ["--python", str(python), "--full", "--compare-budget", "0", "--json"]
    pairs = []
    for _ in range(SUITE_ROUNDS + 1):
        started = read_busy_seconds()
        answer = json.loads(timed(*command, cwd=root, status=0)[1])
        between = read_busy_seconds()
        assert (answer["verdict"], answer["tests"]["ran"]) == ("verified", tests)
        timed(python, "-m", "pytest", cwd=root, status=1)
        pairs.append((between - started, read_busy_seconds() - between))
    ours, cold, detail = medians(pairs)
    what = f"a verdict on {tests:,} tests, in processor time"
    yield Row(what, f"{ours / cold:.2f} times {detail}", f"at most {most}", ours <= most * cold)
    ours, cold = pairs[0]
    detail = f"({ours * 1000:,.0f} ms against {cold * 1000:,.0f})"
    yield Row("the same the first time, when pytest compiles the tests", f"{ours / cold:.2f} times {detail}")


def rows(folder: Path) -> Iterator[Row]:
    yield measure_explain(folder, "3.11", 5)
    yield measure_explain(folder, "3.13", 3)
    with tempfile.TemporaryDirectory(dir=folder) as root:
        yield from measure_verdicts(Path(root), make_python(folder, "3.11"), 20_000, 1.3)


if __name__ == "__main__":
    print_table("Heavy tests and large suites", rows(Path(sys.argv[1]).resolve()))
