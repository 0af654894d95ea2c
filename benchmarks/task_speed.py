"""How long the user waits, as multiples of a cold pytest run that is measured in between."""

import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from cases import Case, made_cases
from proofmend.diagnosis.evidence import original_sources
from proofmend.diagnosis.reproduce import reproduce
from proofmend.repair.candidates import candidates_for
from proofmend.repair.name_index import NameIndex
from proofmend.repair.screening import screen_candidates
from proofmend.runners.runner import TestRunner, request_for
from proofmend.workspace.draft import Change, Draft
from table import Row, print_table
from tests.support.project import Project

sys.path.insert(0, str(REPOSITORY := Path(__file__).parents[1]))

from tests.support.fake_provider import FakeProvider, edit, propose

ROUNDS = 7
CANDIDATES = 100
CASE = "click-8.5.1-Argument.get_help_record"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
MENDING = [edit("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM"), propose()]


def timed(*command: str | Path, cwd: Path, status: int, env: dict[str, str] = ENVIRONMENT) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, check=False)
    if done.returncode != status:
        sys.exit(f"{command} exited {done.returncode}:\n{done.stdout.decode()}{done.stderr.decode()}")
    return time.perf_counter() - started, done.stdout


def cold_pytest(root: Path, *tests: str) -> float:
    return timed(root / ".venv/bin/python", "-m", "pytest", *tests, cwd=root, status=1)[0]


def medians(pairs: list[tuple[float, float]]) -> tuple[float, float, str]:
    """The first pair only fills the caches."""
    ours, cold = (statistics.median(side) for side in zip(*pairs[1:], strict=True))
    return ours, cold, f"({ours * 1000:,.0f} ms against {cold * 1000:,.0f})"


def example_in(folder: Path) -> Path:
    """With an environment that holds only pytest, so that the baseline is as quick as it can be."""
    if not (root := folder / "shop").exists():
        shutil.copytree(REPOSITORY / "examples/shop", root)
        subprocess.run([sys.executable, "-m", "venv", root / ".venv"], check=True)
        subprocess.run([root / ".venv/bin/pip", "install", "--quiet", "pytest"], check=True)
    return root


def time_fix(root: Path, model: str, compare_budget: int = 0) -> float:
    with FakeProvider() as stand_in:
        stand_in.will(MENDING)
        env = ENVIRONMENT | {"ANTHROPIC_BASE_URL": stand_in.url, "OPENAI_BASE_URL": f"{stand_in.url}/v1"}
        env |= dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY"), FakeProvider.KEY)
        command = [sys.executable, "-m", "proofmend", "fix", "--model", model, "--python", ".venv", "--json"]
        seconds, printed = timed(*command, "--compare-budget", str(compare_budget), cwd=root, status=0, env=env)
    result = json.loads(printed)
    assert result["verdict"] == "verified"
    assert bool(result["behaviour"] and result["behaviour"]["compared"]) == bool(compare_budget)
    return seconds


def whole_fix(root: Path, what: str, model: str, most: int | None) -> Row:
    ours, cold, detail = medians([(time_fix(root, model), cold_pytest(root)) for _ in range(ROUNDS + 1)])
    measured = f"{ours / cold:.1f} times {detail}"
    return Row(what, measured, f"at most {most}", ours <= most * cold) if most else Row(what, measured)


def sdk_alone(root: Path) -> Row:
    """No fix over the SDK can take less than this."""
    loading = (sys.executable, "-c", "import gc, os; gc.disable(); import anthropic; os._exit(0)")
    ours, cold, detail = medians([(timed(*loading, cwd=root, status=0)[0], cold_pytest(root)) for _ in range(4)])
    return Row("only importing Anthropic's SDK", f"{ours / cold:.1f} times {detail}")


def behaviour_diff(root: Path, what: str, budget: int) -> Row:
    pairs = [(time_fix(root, "none", budget) - time_fix(root, "none"), cold_pytest(root)) for _ in range(4)]
    added, cold, detail = medians(pairs)
    return Row(what, f"{added / cold:.1f} times {detail}")


async def rerun(runner: TestRunner, case: Case) -> float:
    """As after a model's edit: the file is written to the shadow, and compiled and imported again."""
    base = runner.environment.shadow.original(case.file) or b""
    draft = Draft({case.file: Change(base, base + f"# {time.time()}\n".encode())})
    started = time.perf_counter()
    run = await runner.run(draft, request_for(case.failing[:1]), warm=True)
    assert run.finished == len(run.failed) == 1
    return time.perf_counter() - started


async def one_candidate(runner: TestRunner, case: Case) -> float:
    """A batch's time, its start and collection included, over its size."""
    evidence = (await reproduce(runner, case.failing[:1], lambda event: None)).evidence
    sources = original_sources(runner.environment.shadow)
    found = candidates_for(evidence.groups[0], sources, NameIndex([case.file], sources, Draft()))
    batch = [candidate for candidate in found if candidate.swap][:CANDIDATES]
    started = time.perf_counter()
    sifted = await screen_candidates(runner, batch, case.failing[:1], each=0.25, total=60)
    return (time.perf_counter() - started) / (len(batch) - len(sifted.untried))


async def faster(case: Case, what: str, step: Callable[[TestRunner, Case], Awaitable[float]], least: int) -> Row:
    async with Project(case.root).turn(python=".venv").runner(case.failing) as runner:
        await runner.run(Draft(), request_for(case.failing[:1]), warm=True)
        pairs = [(await step(runner, case), cold_pytest(case.root, case.failing[0])) for _ in range(ROUNDS + 1)]
    ours, cold, detail = medians(pairs)
    return Row(what, f"{cold / ours:.1f} times faster {detail}", f"at least {least}", cold >= least * ours)


def rows(folder: Path) -> Iterator[Row]:
    shop, (case,) = example_in(folder), made_cases(folder, [CASE])
    yield whole_fix(shop, "`proofmend fix` on the example, no key", "none", 4)
    yield whole_fix(shop, "the same with an instant stand-in, over the OpenAI protocol", "openai:gpt-5", None)
    yield whole_fix(shop, "the same with an instant stand-in, over Anthropic's SDK", "claude-sonnet-5-6", 6)
    yield sdk_alone(shop)
    yield behaviour_diff(shop, "what the behaviour diff adds to a fix with no key, with its default budget of 5 s", 5)
    yield behaviour_diff(shop, "the same with a budget of 60 s, which it has no use for", 60)
    yield asyncio.run(faster(case, "rerunning one test of click after an edit", rerun, 3))
    yield asyncio.run(faster(case, "trying one search candidate on that test", one_candidate, 20))


if __name__ == "__main__":
    print_table("Tasks", rows(Path(sys.argv[1]).resolve()))
