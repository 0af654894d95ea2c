from tests.support.tool_driver import tool_driver

PROJECT = """
    --- .env
    TOKEN=a1b2c3d4e5f6g7h8i9j0
    --- lib.py
    RATE = 2
    DOUBLE = RATE * 2

    def total(prices):
        '''Adds up.'''
        found = 0
        for price in prices:
            found += max(
                price * RATE,
                0,
            )
        return found

    def unused():
        return 1
    --- test_it.py
    import lib

    def test_total():
        assert lib.total(range(10)) == 0
"""


async def test_a_running_test_is_asked_for_values(project):
    async with tool_driver(project.write(PROJECT), ["test_it.py::test_total"]) as use:

        async def ask(line, *expressions, **options):
            return await use("inspect_test", path="lib.py", line=line, expressions=list(expressions), **options)

        assert await ask(9, "found", "[price for _ in 'ab']", "nope", hits=[2, -1]) == (
            "lib.py:8 was reached 10 times.\n"
            "hit 2, called from test_it.py:4:\n"
            "  found = 0\n"
            "  [price for _ in 'ab'] = [1, 1]\n"
            """  nope = raised NameError("name 'nope' is not defined",)\n"""
            "hit 10, called from test_it.py:4:\n"
            "  found = 72\n"
            "  [price for _ in 'ab'] = [9, 9]\n"
            """  nope = raised NameError("name 'nope' is not defined",)\n"""
            "Tests: 1 failed. AssertionError: assert 90 == 0"
        )
        assert "hit 1, called from test_it.py:4:\n  price = 7\nTests" in await ask(8, "price", condition="found == 42")
        assert "prices = range(0, 10)" in await ask(4, "prices")
        assert "[redacted]" in await ask(12, "open('.env').read()")
        assert "lib.py:15 was reached 0 times." in await ask(15, "1")
        await use("read_file", path="lib.py")
        await use.edit("lib.py", "RATE = 2", "RATE = 3")
        assert "RATE = 3" in await ask(2, "RATE")
        assert "no statement at lib.py:3" in await ask(3, "1", fails=True)
        assert "`x =` is not a Python expression" in await ask(6, "x =", fails=True)
        assert "counted from 1" in await ask(6, "x", hits=[0], fails=True)


async def test_a_rule_against_running_python_holds_for_expressions(project):
    async with tool_driver(project.write(PROJECT), ["test_it.py"], deny=("run_python",)) as use:
        assert "run_python" in await use("inspect_test", path="lib.py", line=6, expressions=["1"], fails=True)


async def test_leaving_a_with_block_is_no_hit(project):
    project.write("""
        --- test_it.py
        from contextlib import nullcontext
        def test_it():
            for turn in range(2):
                with nullcontext():
                    turn += 10
    """)
    async with tool_driver(project, ["test_it.py"]) as use:
        told = await use("inspect_test", path="test_it.py", line=4, expressions=["turn"], hits=[2])
    assert told.startswith("test_it.py:4 was reached 2 times.")
    assert "turn = 1\n" in told
