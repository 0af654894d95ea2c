"""Memory and time over 300 steps with compaction, against the tests' stand-in. No model is involved."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.fake_provider import FakeProvider
from tests.support.long_conversation import TASK, WINDOW, counting_to

MARKS = (50, 100, 250, 300)


def main() -> None:
    samples: dict[int, tuple[int, float]] = {}

    def sample(step: int) -> None:
        if step in MARKS:
            samples[step] = psutil.Process(process.pid).memory_info().rss, time.monotonic()

    with tempfile.TemporaryDirectory() as folder, FakeProvider() as stand_in:
        stand_in.will(counting_to(MARKS[-1], sample))
        (project := Path(folder, "project")).mkdir()
        variables = {"ANTHROPIC_API_KEY": FakeProvider.KEY, "ANTHROPIC_BASE_URL": stand_in.url}
        variables |= {f"XDG_{kind}_HOME": f"{folder}/{kind}" for kind in ("CACHE", "STATE", "CONFIG")}
        options = ["--max-context", str(WINDOW), "--max-steps", "1000", "--max-cost", "100", "--allow", "run_command"]
        command = [sys.executable, "-m", "proofmend", "run", TASK, "--json", "--quiet", *options]
        with subprocess.Popen(command, cwd=project, env=os.environ | variables, stdout=subprocess.DEVNULL) as process:
            process.wait()
    (_, a), (early, b), (_, c), (late, d) = (samples[mark] for mark in MARKS)
    print(f"{len(stand_in.summaries)} compactions")
    print(f"memory at step 300: {late / early:.2f} times that at step 100 ({early >> 20} MB)")
    print(f"a step from 250 to 300: {(d - c) / (b - a):.2f} times one from 50 to 100 ({(b - a) * 20:.0f} ms)")


if __name__ == "__main__":
    main()
