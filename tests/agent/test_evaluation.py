"""The evaluation script counts rightly. What it counts here is a script's doing, not a model's."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.fake_provider import edit, propose
from tests.support.project import Project

SCRIPT = Path(__file__).parents[2] / "benchmarks/evaluate.py"


def test_it_reports_each_project_and_the_totals_and_changes_nothing(tmp_path, model):
    projects = [Project(tmp_path / name).copy_example() for name in ("mended", "left")]
    before = projects[0].contents()
    model.will([edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM"), propose()], ["I cannot."])
    arguments = [
        "--model",
        "openai:gpt-5",
        "--repos",
        *(p.root for p in projects),
        "--save",
        tmp_path / "all",
        "--max-steps",
        "1",
    ]
    lines = subprocess.run(
        [sys.executable, "-B", SCRIPT, *arguments], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert [line.split()[:3] for line in lines[1:3]] == [["mended", "verified", "1"], ["left", "failed", "1"]]
    assert lines[4].split()[:3] == ["total", "2", f"{sum(size // 4 for size in model.sizes):,}"]
    assert "1 of 2 verified" in lines[5]
    assert ">= FREE_FROM" in json.loads((tmp_path / "all").read_text().splitlines()[0])["diff"]
    assert projects[0].contents() == before
