"""What a test's child processes run joins its trace, and changes nothing for them."""

import sys

import pytest

from proofmend.probe.records import EVERYTHING, Logpoint, LogpointHit, RunRequest
from proofmend.workspace.draft import Draft
from tests.support.programs import needs_python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the samples fork, and use a POSIX shell")

LIB = """
    --- lib.py
    def half(n):
        return n // 2
    def broken(n):
        table = {1: "one"}
        return table[n]
    --- tool.py
    import sys, lib
    print(getattr(lib, sys.argv[1])(8))
"""
HEAD = """
    --- test_it.py
    import asyncio, concurrent.futures, multiprocessing, os, subprocess, sys, threading, pytest, lib
    TOOL = [sys.executable, "tool.py"]
"""


@pytest.fixture(params=["OLDEST", "NEWEST"])
def python(request):
    return needs_python(request.param)


async def results_of(project, tests, request=None, **settings):
    project.write(LIB).write(HEAD + tests.lstrip("\n"))
    async with project.runner(**settings) as runner:
        run = await runner.run(Draft(), request or RunRequest(trace=[EVERYTHING]))
    return {test.name.removeprefix("test_"): result for test, result in run.results.items()}


def summarise(result):
    """Return whether the line in `half` was seen, and whether the trace admits to a process that it could not see."""
    assert result.outcome == "passed", result.failure
    return 2 in dict(result.trace.lines.get("lib.py", ())), result.trace.spawned


async def test_each_way_to_start_python_is_traced_or_admitted(project, python):
    tests = """
    def test_run(): subprocess.run([*TOOL, "half"], check=True)
    def test_own_path(): subprocess.run([*TOOL, "half"], check=True, env={"PYTHONPATH": "."})
    def test_bare(): subprocess.run([*TOOL, "half"], check=True, env={})
    def test_patched_path(monkeypatch):
        monkeypatch.setenv("PYTHONPATH", ".")
        subprocess.run([*TOOL, "half"], check=True)
    def test_script(tmp_path):
        (script := tmp_path / "tool").write_text(f"#!{sys.executable}\\nimport lib\\nlib.half(1)")
        script.chmod(0o755)
        subprocess.run([script], check=True, env={**os.environ, "PYTHONPATH": "."})
    def test_grandchild():
        subprocess.run([sys.executable, "-c", f"import subprocess; subprocess.run({[*TOOL, 'half']})"])
    def test_thread():
        subprocess.run([sys.executable, "-c", "import lib, threading; threading.Timer(0, lib.half, [1]).start()"])
    def test_asyncio():
        async def run(): await (await asyncio.create_subprocess_exec(*TOOL, "half")).wait()
        asyncio.run(run())
    def test_fork():
        if not (pid := os.fork()):
            lib.half(1)
            os._exit(0)
        os.waitpid(pid, 0)
    @pytest.mark.parametrize("way", ["fork", "spawn", "forkserver"])
    def test_pool(way):
        with multiprocessing.get_context(way).Pool(1) as pool: pool.map(lib.half, [1, 2])
    def test_executor():
        with concurrent.futures.ProcessPoolExecutor(1) as pool: pool.submit(lib.half, 1).result()
    def test_shell(): subprocess.run(f"{sys.executable} tool.py half | cat", shell=True)
    def test_system(): os.system(f"{sys.executable} tool.py half")
    def test_isolated(): subprocess.run([sys.executable, "-E", "tool.py", "half"], check=True)
    def test_cleared(): subprocess.run(["env", "-i", *TOOL, "half"], check=True)
    def test_nothing(): pass
    """
    results = await results_of(project, tests, python=python)
    seen = {name: summarise(result) for name, result in results.items()}
    loaded_again = [results[f"pool[{way}]"].trace.loaded_again for way in ("fork", "spawn", "forkserver")]
    assert loaded_again == [[], ["lib.py"], ["lib.py"]]
    assert len(seen) == 18
    assert {name: found for name, found in seen.items() if found != (True, False)} == {
        "shell": (True, True),
        "system": (True, True),
        "isolated": (False, True),
        "cleared": (False, True),
        "nothing": (False, False),
    }


async def test_a_child_that_serves_several_tests_reports_to_each(project):
    tests = """
    @pytest.fixture(scope="module")
    def server():
        code = "import sys, lib\\nfor line in sys.stdin: print(lib.half(4) if line > '1' else 0, flush=True)"
        process = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, text=True, bufsize=1)
        yield lambda text: print(text, file=process.stdin) or process.stdout.readline()
        process.kill()
        process.wait()
    @pytest.mark.parametrize("asked", "203")
    def test_ask(server, asked): server(asked)
    """
    results = await results_of(project, tests)
    assert list(map(summarise, results.values())) == [(True, False), (False, False), (True, False)]


async def test_a_child_finds_itself_as_it_would_without_a_trace(project):
    project.write("""
        --- site/sitecustomize.py
        import builtins
        builtins.customised = True
        --- site/inspect.py
        raise SystemExit("a module of the project's hides a standard one")
        --- report.py
        import os, sys
        own = sorted(name for name, module in sys.modules.items() if getattr(module, "__file__", "").endswith(".py"))
        own = [name for name in own if not name.startswith("_frozen")]
        print(sys.path, own, os.environ.get("PYTHONPATH"), hasattr(__builtins__, "customised"))
        print("a warning", file=sys.stderr)
    """)
    tests = """
    @pytest.mark.parametrize("env", [None, {}, {"PYTHONPATH": "site"}], ids=["inherited", "bare", "customised"])
    def test_report(env):
        command = [sys.executable, "-Xdev", "-Werror", "report.py"]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        pytest.fail(repr((os.environ["PYTHONPATH"], done.returncode, done.stdout, done.stderr)))
    """
    traced, plain = [await results_of(project, tests, how) for how in (None, RunRequest())]
    assert [r.failure.message for r in traced.values()] == [r.failure.message for r in plain.values()]
    assert "site True" in traced["report[customised]"].failure.message
    assert all("report.py" in result.trace.scripts for result in traced.values())


async def test_a_failed_childs_stderr_is_kept_wherever_the_test_sent_it(project):
    tests = """
    @pytest.mark.parametrize("to", [None, subprocess.PIPE, subprocess.STDOUT, subprocess.DEVNULL])
    def test_run(to): assert subprocess.run([*TOOL, "broken"], stdout=subprocess.PIPE, stderr=to).stdout == b"4"
    def test_unread(): assert subprocess.Popen([*TOOL, "broken"], stderr=subprocess.PIPE).wait() == 0
    def test_shell(): assert subprocess.call(f"{sys.executable} tool.py broken 2>/dev/null || exit 1", shell=True) == 0
    def test_process():
        process = multiprocessing.get_context("spawn").Process(target=lib.broken, args=[8])
        process.start(), process.join()
        assert process.exitcode == 0
    def test_other_program(): assert not subprocess.call(["sh", "-c", "echo no disk >&2; exit 3"], stderr=-3)
    def test_stopped():
        (process := subprocess.Popen(["sleep", "9"])).terminate()
        assert not process.wait()
    """
    children = {name: r.failure.children for name, r in (await results_of(project, tests)).items()}
    assert children.pop("stopped") == []
    [other] = children.pop("other_program")
    assert (other.command, other.status, other.stderr) == ("sh -c 'echo no disk >&2; exit 3'", 3, "no disk\n")
    assert children["unread"][0].command == "python tool.py broken"
    assert len(children) == 7
    for [child] in children.values():
        assert (child.status, child.stderr.splitlines()[-1]) == (1, "KeyError: 8")
        last = child.frames[-1]
        assert (last.file, last.line, last.values) == ("lib.py", 5, {"n": "8", "table": "{1: 'one'}"})


async def test_an_untraced_run_reads_the_tracebacks_that_its_errors_carry(project):
    tests = """
    def test_checked(): subprocess.run([*TOOL, "broken"], capture_output=True, check=True)
    def test_pool():
        with multiprocessing.Pool(1) as pool: pool.map(lib.broken, [8])
    def test_untouched(): assert not hasattr(subprocess.Popen, "returncode")
    """
    results = await results_of(project, tests, RunRequest())
    assert results.pop("untouched").outcome == "passed"
    files = {name: [frame.file for frame in result.failure.frames_with_child] for name, result in results.items()}
    assert files == {"checked": ["test_it.py", "tool.py", "lib.py"], "pool": ["test_it.py", "lib.py"]}


async def test_a_secret_in_a_childs_stderr_is_redacted(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := "k3y-of-the-shop-0123456789")
    tests = """
    def test_it():
        key = os.environ["SHOP_API_KEY"]
        assert not subprocess.call([sys.executable, "-c", f"exit('bad key {key}')"], stderr=subprocess.DEVNULL)
    """
    [child] = (await results_of(project, tests, allow_env=["SHOP_API_KEY"]))["it"].failure.children
    assert "bad key" in child.stderr
    assert secret not in repr(child)


async def test_a_childs_calls_take_their_place_among_the_tests_own(project):
    tests = """
    def test_it():
        lib.half(2)
        subprocess.run([*TOOL, "half"])
        lib.half(20)
    """
    request = RunRequest(trace=[EVERYTHING], focus_test="test_it.py::test_it")
    calls = (await results_of(project, tests, request))["it"].trace.calls["lib.py"]
    assert [(call.arguments["n"], call.result) for call in calls] == [("2", "1"), ("8", "4"), ("20", "10")]


async def test_a_logpoint_is_reached_in_a_child(project):
    request = RunRequest(trace=[EVERYTHING], logpoint=Logpoint("lib.py", 2, 2, ["n + 1"], [1]))
    trace = (await results_of(project, '    def test_it(): subprocess.run([*TOOL, "half"])\n', request))["it"].trace
    assert (trace.hits, trace.answers) == (1, [LogpointHit(1, "tool.py:2", ["9"], is_in_child=True)])
