"""What the brief says about the calls and paths inside the suspects."""


async def test_calls_and_a_passing_test_that_went_another_way(project):
    project.write("""
        --- lib.py
        def label(word, upper=False):
            if upper:
                return word.lower()
            return word

        def each(words):
            for word in words:
                yield label(word, word == "b")

        def parse(text):
            raise ValueError(text)

        def line(words):
            try:
                parse("no")
            except ValueError:
                return "-".join(each(words))
        --- test_it.py
        from lib import line

        def test_line_plain():
            assert line(["a"]) == "a"

        def test_line_upper():
            assert line(["a", "c", "b"]) == "a-c-B"

        def test_unrelated():
            assert line([]) == "?"
    """)
    result = await project.explain("test_it.py::test_line_upper")
    calls = {suspect["function"]: suspect["calls"] for suspect in result["suspects"]}
    assert next(iter(calls)) == "label"
    assert calls["label"][0] == "label(word='b', upper=True) -> 'b'"
    assert calls["each"] == ["each(words=['a', 'c', 'b']) yielded 'a', 'c', 'b'"]
    assert calls["parse"] == ["parse(text='no') raised ValueError('no',)"]
    assert "test_line_plain passes, and skips line 3\n" in result["brief"]


async def test_looking_runs_no_query_drains_no_iterator_and_shows_no_secret(project):
    project.write("""
        --- .env
        TOKEN=a1b2c3d4e5f6g7h8i9j0
        --- lib.py
        import os

        class Query:
            def __repr__(self):
                os._exit(3)
            __len__ = __iter__ = __bool__ = __repr__

        def total(query, numbers, header):
            return sum(numbers) + 1
        --- test_it.py
        from lib import Query, total

        def test_total():
            found = total(Query(), iter([1, 2]), open(".env").read())
            assert found == 3
    """)
    result = await project.explain("test_it.py::test_total")
    assert result["suspects"][0]["calls"] == [
        "total(query=<Query>, numbers=<list_iterator>, header='TOKEN=[redacted]\\n') -> 4"
    ]


async def test_threads_coroutines_and_what_ran_at_import(project):
    project.write("""
        --- lib.py
        import asyncio

        def table():
            return {"a": 1}

        RATES = table()
        UNUSED = 5

        class Rate:
            def __init__(self, value):
                self.value = value
            def __repr__(self):
                return "only the report calls this"

        def look_up(key):
            return RATES[key]

        async def rate(key):
            await asyncio.sleep(0)
            return Rate(await asyncio.to_thread(look_up, key))
        --- test_it.py
        import asyncio, lib

        def test_rate():
            assert asyncio.run(lib.rate("a")).value == 2
    """)
    suspects = {(s["function"], s["line"]): s["calls"] for s in (await project.explain())["suspects"]}
    assert suspects == {
        ("rate", 18): ["rate(key='a') -> Rate(value=1)"],
        ("look_up", 15): ["look_up(key='a') -> 1"],
        ("Rate.__init__", 10): ["__init__(self=<Rate>, value=1) -> None"],
        ("<module>", 6): [],
        ("table", 3): [],
    }


async def test_a_test_that_fails_otherwise_when_looked_at_keeps_its_own_failure(project):
    project.write("""
        --- lib.py
        def answer():
            return 41
        --- test_it.py
        import sys, lib

        def test_answer():
            assert "Call" not in type(getattr(sys.gettrace(), "__self__", None)).__name__
            assert lib.answer() == 42
    """)
    result = await project.explain("test_it.py::test_answer")
    assert "assert 41 == 42" in result["brief"]
    assert [(s["function"], s["calls"]) for s in result["suspects"]] == [("answer", [])]


async def test_code_that_fills_a_cache_for_the_first_test_is_not_taken_for_rare(project):
    rows = "".join(f"    table[{n}] = {n}\n" for n in range(15))
    passing = "".join(f"def test_{n}():\n    assert lib.price({n}) == {n}\n" for n in range(5))
    project.write(f"""--- lib.py
import functools
@functools.cache
def load():
    table = {{}}
{rows}    return table
def price(n):
    if n > 9:
        return load()[n] + 1
    return load()[n]
--- test_it.py\nimport lib\ndef test_ten():\n    assert lib.price(10) == 10\n{passing}""")
    suspects = (await project.explain("test_it.py::test_ten"))["suspects"]
    assert [suspect["function"] for suspect in suspects] == ["price", "load"]
    assert suspects[1]["why"] == ["the test ran it"]


async def test_the_function_that_raised_in_a_child_process_is_the_first_suspect(project):
    project.write("""
        --- tool.py
        def greet():
            return "hello"

        def divide(n):
            parts = 0
            return n / parts

        def main():
            greet()
            divide(1)

        main()
        --- test_it.py
        import subprocess, sys

        def test_tool():
            subprocess.run([sys.executable, "tool.py"], check=True)
    """)
    result = await project.explain("test_it.py::test_tool")
    first = result["suspects"][0]
    assert (first["function"], first["line"], first["why"][0]) == ("divide", 6, "the error arose here")
    assert "at tool.py:6 in divide: return n / parts\n    n=1, parts=0" in result["brief"]


async def test_a_librarys_compiled_code_is_no_suspect(project):
    project.write("""
        --- dates.py
        import pandas
        def parse(text):
            return pandas.Timestamp(text)
        --- test_dates.py
        import dates
        def test_parse():
            assert dates.parse("no date")
    """)
    result = await project.explain()
    assert ([suspect["file"] for suspect in result["suspects"]], ".pyx>" in result["brief"]) == (["dates.py"], True)


async def test_arguments_that_differ_only_where_they_are_cut_are_not_called_the_same(project):
    project.write("""
        --- lib.py
        def last(text, a=0, b=0, c=0, d=0, e=0, f=0):
            return text[-1]
        --- test_it.py
        from lib import last
        def test_it():
            assert last("x" * 60 + "1") == last("x" * 60 + "2")
    """)
    brief = (await project.explain())["brief"]
    assert (brief.count("call: last(text='xxx"), "as above" in brief) == (2, False)


async def test_a_function_that_the_test_only_imports_is_not_said_to_have_run(project):
    project.write("""
        --- lib.py
        def one():
            return 1
        def unused():
            return 2
        --- test_it.py
        def test_it():
            import lib
            assert lib.one() == 0
    """)
    assert "lib.py:3 unused (it was defined during the test, but not called)" in (await project.explain())["brief"]
