"""What the comparison must not do: use tests that the user left out, do harm, show secrets, or cost the proposal."""

import asyncio
import socket

import pytest

from proofmend.behaviour import compare as compare_module
from proofmend.behaviour.compare import compare_behaviour
from proofmend.core.behaviour import GapCode
from proofmend.core.events import PytestStarted
from tests.behaviour.support import PLENTY, compare, draft_of

FEES = """
    --- fees.py
    def fee(total):
        return 0 if total >= 50 else 5

    def describe(total):
        return f"fee: {fee(total)}"
    --- test_fees.py
    from fees import describe

    def test_small_order():
        assert describe(10).startswith("fee")
"""
DEARER = ("fees.py", "else 5", "else 6")


async def test_tests_that_the_user_has_deselected_give_no_seeds(project, bubblewrap):
    project.write(FEES).write("--- test_slow.py\nfrom fees import fee\ndef test_slow(): assert fee(1)\n")
    arguments = ["--ignore=test_slow.py", "-k", "not small"]
    found = await compare(project, DEARER, settings={"pytest_args": arguments})
    assert (found.compared, found.differences, [gap.code for gap in found.gaps]) == (0, (), [GapCode.NOT_REACHED])


async def test_code_that_only_a_child_process_runs_is_not_said_to_be_uncalled(project):
    project.write(FEES).write("""
        --- test_fees.py
        import subprocess, sys
        def test_in_a_child():
            subprocess.run([sys.executable, "-c", "import fees; assert fees.fee(10)"], check=True)
    """)
    (gap,) = (await compare(project, DEARER)).gaps
    assert gap.text.startswith("not compared: fee, since no test calls it in the test's own process")


async def test_without_a_sandbox_no_call_is_made_that_the_tests_do_not_make(project, tmp_path):
    log = tmp_path / "calls"
    project.write(FEES).edit("fees.py", "    return 0", f"    print(total, file=open({str(log)!r}, 'a'))\n    return 0")
    found = await compare(project, DEARER, settings={"sandbox": "none"})

    assert set(log.read_text().split()) == {"10"}
    assert [(str(each), each.script) for each in found.differences] == [("fee(10) was 5, now 6", None)]
    assert found.limits == ["only the tests' own calls were compared, and no input was varied: there is no sandbox"]


async def test_nor_is_one_when_a_service_can_be_reached(project, bubblewrap):
    with socket.create_server(("127.0.0.1", 0)) as server:
        service = f"localhost:{server.getsockname()[1]}"
        found = await compare(project.write(FEES), ("fees.py", ">= 50", "> 50"), settings={"allow_network": [service]})
    assert (found.compared, found.differences, found.why_not_varied) == (1, (), f"it can reach {service}")


async def test_a_secret_is_neither_shown_nor_varied(project, bubblewrap, monkeypatch):
    secret = "q7Zk29xLm4Pw81Rt"
    monkeypatch.setenv("SHOP_TOKEN", secret)
    project.write("""
        --- auth.py
        def header(value, scheme):
            return scheme + " " + value
        --- test_auth.py
        import os
        from auth import header

        def sign():
            return header(os.environ["SHOP_TOKEN"], "Bearer")

        def test_header():
            assert sign()
    """)
    edit = ("auth.py", '" " + value', '" " + value.replace("-", "") + "!" * (not scheme)')
    found = await compare(project, edit, settings={"allow_env": ["SHOP_TOKEN"]})
    assert [each.call for each in found.differences] == ["header('[redacted]', '')"]
    assert not any(secret[start : start + 5] in repr(found) for start in range(len(secret) - 4))


async def test_an_input_that_ends_the_process_does_not_end_the_search(project, bubblewrap):
    project.write(FEES).edit(
        "fees.py", "    return 0", "    if total == 0:\n        __import__('os')._exit(1)\n    return 0"
    )
    found = await compare(project, ("fees.py", ">= 50", "> 50"))
    assert [str(each) for each in found.differences] == ["fee(50) was 0, now 5"]


async def test_a_test_that_never_ends_uses_up_the_budget_and_that_is_said(project, bubblewrap):
    project.write(FEES).edit("test_fees.py", "    assert", "    __import__('threading').Event().wait()\n    assert")
    project.write("--- test_more.py\n" + "".join(f"def test_{n}():\n    while True: pass\n" for n in range(50)))
    found = await compare(project, DEARER, seconds=1)
    assert (found.compared, {gap.code for gap in found.gaps}) == (0, {GapCode.OUT_OF_TIME})


async def test_a_cancel_stops_it_and_the_runner_can_be_used_again(project, bubblewrap):
    turn, started = project.write(FEES).turn(), asyncio.Event()
    turn.client.on_event = lambda event: isinstance(event, PytestStarted) and started.set()
    async with turn.runner([]) as runner:
        work = asyncio.create_task(compare_behaviour(runner, draft_of(project, DEARER), seconds=PLENTY))
        await started.wait()
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await work
        found = await compare_behaviour(runner, draft_of(project, DEARER), seconds=PLENTY)
    assert [str(each) for each in found.differences] == ["fee(10) was 5, now 6"]


async def test_a_fault_of_its_own_leaves_the_verdict_as_it_was(project, monkeypatch):
    monkeypatch.setattr(compare_module, "find_hints", lambda files: 1 / 0)
    result = await project.write(FEES).verify(project.patch(DEARER), compare_budget=PLENTY)
    assert result["verdict"] == "verified"
    assert "the comparison failed (ZeroDivisionError: division by zero)" in result["behaviour"]["limits"][-1]


async def test_it_ends_long_before_its_budget_when_nothing_new_can_be_tried(project, bubblewrap):
    project.write("""
        --- lib.py
        def is_adult(age):
            return age > 18
        --- test_it.py
        import functools, threading, lib

        def in_a_thread(test):  # where its statements cannot be varied, since only the main thread can be interrupted
            @functools.wraps(test)
            def wrapper():
                (thread := threading.Thread(target=test)).start()
                thread.join()
            return wrapper

        @in_a_thread
        def test_child():
            assert not lib.is_adult(3)

        def test_adult():
            assert lib.is_adult(30)
    """)
    found = await compare(project, ("lib.py", ">", ">="), seconds=24 * 3600)
    assert "is_adult(18)" in found.differences[0].call
