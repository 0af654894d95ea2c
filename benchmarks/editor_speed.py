"""The language server as an editor meets it: how soon it starts and fixes, how it answers meanwhile, and its memory."""

import itertools
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

import django_project as django
from table import Row, print_table
from task_speed import cold_pytest, example_in
from tests.support.fake_provider import FakeProvider, call, edit, propose
from timed_editor import TimedEditor

SERVER = (sys.executable, "-P", "-m", "proofmend", "serve")
IMPATIENT = "from proofmend.cli.app import main; from proofmend.session import worker; worker.IDLE_SECONDS = 3; main()"
"""The same server, but for a worker that ends after seconds and not minutes."""
BARE = (sys.executable, "-c", "from pygls.lsp.server import LanguageServer; LanguageServer('bare', '1').start_io()")
MODEL = "claude-sonnet-5-6"
LONG_FILE, LINES = "tests/test_long.py", 5000
FAILING = "tests/test_cart.py::test_free_shipping_starts_at_fifty"
STARTS, FIXES, ROUNDS, TASKS = 7, 7, 4, 50
PAUSE = 0.015
MOST_MEGABYTES = 80
MENDING = [edit("shop/shipping.py", "> FREE", ">= FREE"), propose()]

Environment = Mapping[str, str]
Times = dict[str, list[float]]


def fix_rows(folder: Path) -> Iterator[Row]:
    """Time fixes in one server. Before each, the user edits the faulty file and runs pytest, which is the baseline."""
    example = example_in(folder)
    with tempfile.TemporaryDirectory() as name, FakeProvider() as provider:
        env = django.environment(scratch := Path(name).resolve(), provider.url, FakeProvider.KEY)
        del env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]  # as for the baseline; this environment has no plugins
        shop = shutil.copytree(example, scratch / "shop", symlinks=True)
        provider.will(MENDING)
        for model, how, most in (("none", "no key", 2), (MODEL, "with an instant stand-in", 2.5)):
            with TimedEditor(SERVER, shop, env) as editor:
                editor.configure(model=model, python=str(shop / ".venv"))
                (first, _), *later = [_time_fix(editor) for _ in range(FIXES + 1)]
            ours, cold = (statistics.median(side) for side in zip(*later, strict=True))
            measured = f"{ours / cold:.1f} times ({ours * 1000:,.0f} ms against {cold * 1000:,.0f})"
            what = f"fix in an editor, {how}, until the proposal"
            yield Row(f"A later {what}", measured, f"at most {most}", ours <= most * cold)
            yield Row(f"The first {what}, with the worker's start", f"{first / cold:.1f} times ({first:.2f} s)")


def _time_fix(editor: TimedEditor) -> tuple[float, float]:
    with (editor.root / "shop/shipping.py").open("a") as file:
        file.write("# edited\n")
    _wait_until_quiet(editor)
    cold = cold_pytest(editor.root)
    argument = {"command": "proofmend.fixTest", "arguments": [{"test": FAILING}]}
    seconds, result = editor.request("workspace/executeCommand", argument)
    _check(result)
    return seconds, cold


def rows(folder: Path) -> Iterator[Row]:
    large = django.django_project(folder)
    with tempfile.TemporaryDirectory() as name, FakeProvider() as provider:
        env = django.environment(scratch := Path(name).resolve(), provider.url, FakeProvider.KEY)
        shop = _shop(scratch / "shop")
        yield from starting(shop, env)
        yield from measure_answers(shop, env, provider)
        yield from memory(shop, large, env, provider)


def starting(shop: Path, env: Environment) -> Iterator[Row]:
    times: Times = defaultdict(list)
    for _ in range(STARTS + 1):
        with TimedEditor(BARE, shop, env) as editor:
            times["bare"].append(editor.age)
        with TimedEditor(SERVER, shop, env) as editor:
            times["initialize"].append(editor.age)
            editor.open(LONG_FILE)
            _lenses(editor)
            times["lens"].append(editor.age)
            editor.command("cancel").result()
            times["command"].append(editor.age)
    bare, ours, lens, command = (statistics.median(seconds[1:]) for seconds in times.values())
    measured = f"{ours / bare:.2f} times a bare pygls server ({ours:.2f} s, {bare:.2f} s)"
    yield Row("From start to answering `initialize`", measured, "1.3 times", ours <= 1.3 * bare)
    for what, seconds in ((f"the first lenses, in {LINES:,} lines", lens), ("the first command after them", command)):
        yield Row(f"From start to {what}", f"{seconds / bare:.2f} times that bare server ({seconds:.2f} s)")


def measure_answers(shop: Path, env: Environment, provider: FakeProvider) -> Iterator[Row]:
    """Time requests during fixes. The first of each server's also starts the worker, and loads any model's SDK."""
    provider.will(MENDING)
    for model, is_typing in itertools.product(("none", MODEL), (False, True)):
        idle: Times = defaultdict(list)
        busy: Times = defaultdict(list)
        with TimedEditor(SERVER, shop, env) as editor:
            editor.configure(model=model, python=sys.executable)
            editor.open(LONG_FILE)
            editor.command("cancel").result()
            _sample(editor, is_typing, defaultdict(list), _after(0.3))
            for _ in range(ROUNDS):
                task = editor.command("fixTest", test=FAILING)
                _sample(editor, is_typing, busy, task.done)
                _check(task.result()[1])
                _wait_until_quiet(editor)
                _sample(editor, is_typing, idle, _after(2))
        during = "a fix with no model" if model == "none" else "a fix with the stand-in"
        if is_typing:
            during += ", while typing"
        for kind, most in (("Code action", 1.5), ("Code lens", 2)):
            a, b = (1000 * statistics.quantiles(times[kind], n=20, method="inclusive")[-1] for times in (busy, idle))
            measured = f"{a / b:.1f} times idle ({a:.1f} ms, {b:.1f} ms; {len(busy[kind])} requests)"
            yield Row(f"{kind}, p95, during {during}", measured, f"{most} times", a <= most * b)


def memory(shop: Path, large: Path, env: Environment, provider: FakeProvider) -> Iterator[Row]:
    with TimedEditor((sys.executable, "-P", "-c", IMPATIENT, "serve"), shop, env) as editor:
        editor.configure(model=MODEL, python=sys.executable)
        editor.open(LONG_FILE)
        _sample(editor, True, defaultdict(list), _after(3))
        provider.will(
            [call("find_references", path="django/core/exceptions.py", line=119, name="ImproperlyConfigured")],
            [call("find_references", path="django/db/models/query.py", line=1487, name="filter")],
            [edit(django.FILE, django.WRONG, django.RIGHT), propose()],
        )
        _check(editor.command("fixTest", uri=large.as_uri(), test=django.TEST).result()[1])
        assert "django/conf/__init__.py" in provider.told(-2)[0]
        time.sleep(2)
        what = "after typing, and a fix in Django with the stand-in and Jedi"
        yield Row(f"Memory of the server, its worker and the test environment, {what}", f"{_size(editor):.0f} MB")
        size = _size_without_worker(editor)
        what = "Memory of the server, once its worker has ended"
        yield Row(what, f"{size:.0f} MB", f"{MOST_MEGABYTES} MB", size <= MOST_MEGABYTES)

        provider.will(MENDING)
        (shop / LONG_FILE).unlink()  # it would only make each verdict slower
        editor.notify("textDocument/didClose", {"textDocument": editor.document(LONG_FILE)})
        sizes = []
        for number in range(1, TASKS + 1):
            editor.configure(model=MODEL if number % 10 else "none")
            name = ("fixTest", "runTests", "explainFailure", "runTests", "runTests")[number % 5]
            _check(editor.command(name, test=FAILING).result()[1], name == "fixTest")
            if number in (TASKS // 5, TASKS):
                time.sleep(2)
                sizes.append(_size(editor))
        early, late = sizes
        measured = f"{late:.0f} MB ({late / early:.2f} times that after {TASKS // 5})"
        yield Row(f"Memory of them all after {TASKS} more tasks", measured, "flat", late < 1.05 * early)
        size = _size_without_worker(editor)
        yield Row(f"{what} again", f"{size:.0f} MB", f"{MOST_MEGABYTES} MB", size <= MOST_MEGABYTES)


def _shop(root: Path) -> Path:
    shutil.copytree(Path(__file__).parents[1] / "examples/shop", root, ignore=shutil.ignore_patterns("__pycache__"))
    test = "def test_{0}():\n    cart = Cart()\n    sizes = [size * {0} for size in range(3)]\n"
    test += "    total = cart.subtotal() + sum(sizes)\n    assert total >= 0\n    assert total == 3 * {0}\n\n\n"
    (root / LONG_FILE).write_text("from shop.cart import Cart\n\n\n" + "".join(map(test.format, range(LINES // 8))))
    return root


def _sample(editor: TimedEditor, is_typing: bool, times: Times, is_done: Callable[[], bool]) -> None:
    """When typing, each request follows a change, and so meets a text that has not been parsed."""
    for kind, ask in itertools.cycle((("Code action", _actions), ("Code lens", _lenses))):
        if is_done():
            return
        if is_typing:
            editor.replace_line(LONG_FILE, 2500, f"    cart = Cart()  # {time.monotonic()}")
        times[kind].append(ask(editor))
        time.sleep(PAUSE)


def _lenses(editor: TimedEditor) -> float:
    seconds, lenses = editor.request("textDocument/codeLens", {"textDocument": editor.document(LONG_FILE)})
    assert len(lenses) >= LINES // 8
    return seconds


def _actions(editor: TimedEditor) -> float:
    cursor = {"line": 2500, "character": 4}
    where = {"textDocument": editor.document(LONG_FILE), "range": {"start": cursor, "end": cursor}}
    seconds, actions = editor.request("textDocument/codeAction", {**where, "context": {"diagnostics": []}})
    assert any(action["title"] == "Run test_312" for action in actions)
    return seconds


def _after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


def _check(result: Mapping[str, object], is_fix: bool = True) -> None:
    assert not result.get("error"), result
    assert result["verdict"] == ("verified" if is_fix else None), result


def _add_up(editor: TimedEditor, measure: Callable[[psutil.Process], float]) -> float:
    """Add up a figure over the server and every process under it."""
    server, total = psutil.Process(editor.process.pid), 0.0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def _size(editor: TimedEditor) -> float:
    """Resident, in MB."""
    return _add_up(editor, lambda process: process.memory_info().rss) / 10**6


def _size_without_worker(editor: TimedEditor) -> float:
    is_late = _after(60)
    while psutil.Process(editor.process.pid).children():
        assert not is_late(), "the idle worker did not end"
        time.sleep(0.2)
    return _size(editor)


def _wait_until_quiet(editor: TimedEditor) -> None:
    """Wait out what follows a task, such as the start of the next one's processes, or it would slow the baseline."""
    before = -1.0
    while (used := _add_up(editor, lambda process: sum(process.cpu_times()[:2]))) - before > 0.015:
        before = used
        time.sleep(0.35)


if __name__ == "__main__":
    projects = Path(sys.argv[1] if sys.argv[1:] else ".venvs/bench").resolve()
    print_table("A fix in an editor", fix_rows(projects))
    print_table("In an editor", rows(projects))
