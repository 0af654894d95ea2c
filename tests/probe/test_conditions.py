"""A run under chosen conditions is one that the user could have had, and it comes out the same each time."""

from dataclasses import replace
from datetime import UTC, datetime

from proofmend.probe.records import Conditions
from proofmend.runners.flakiness import find_clock_dependent, repeat, run_under
from proofmend.runners.runner import request_for
from proofmend.workspace.draft import Draft

TEST = "test_it.py::test_it"


async def test_every_source_of_random_values_follows_the_seed(project):
    project.write("""
        --- test_it.py
        import os, random, secrets, uuid
        OWN = random.Random()
        def test_it():
            drawn = [OWN.random(), random.random(), random.Random().random(), uuid.uuid4(), secrets.token_hex()]
            raise ValueError(" ".join(map(str, [*drawn, os.urandom(8).hex()])))
    """)
    async with project.runner() as runner:
        requests = [replace(request_for([TEST]), conditions=Conditions(random_seed=seed)) for seed in (1, 1, 2)]
        first, again, other = [(await runner.run(Draft(), each)).failed[0].failure.message.split() for each in requests]
    assert first == again
    assert set(first).isdisjoint(other)


async def test_the_projects_own_seed_still_counts(project):
    test = "import random\nrandom.seed(3)\ndef test_it():\n    assert random.random() == random.Random(3).random()\n"
    async with project.write(f"--- test_it.py\n{test}").runner() as runner:
        outcomes = (await repeat(runner, Draft(), [TEST], should_pass=True))[TEST]
    assert set(outcomes) == {"passed"}


async def test_every_way_to_read_the_clock_is_shifted_and_the_classes_stay_real(project):
    project.write("""
        --- test_it.py
        import datetime as dt, pickle, time
        AT_IMPORT = dt.date.today()
        class Timer:
            read = time.time
        def test_it():
            years = {AT_IMPORT.year, dt.datetime.now().year, dt.datetime.now(dt.timezone.utc).year, time.gmtime()[0]}
            years |= {dt.datetime.today().year, time.localtime()[0], int(time.strftime("%Y")), int(time.ctime()[-4:])}
            years |= {time.gmtime(Timer().read())[0], time.gmtime(time.time_ns() / 1e9)[0]}
            assert years == {2040}
            assert type(dt.datetime.now()) is dt.datetime is type(pickle.loads(pickle.dumps(dt.datetime.now())))
        def test_frozen():
            import freezegun
            with freezegun.freeze_time("2001-02-03"):
                assert dt.date.today().year == time.gmtime(time.time())[0] == 2001
    """)
    conditions = Conditions(clock=datetime(2040, 6, 1, tzinfo=UTC).timestamp())
    async with project.runner() as runner:
        run = await runner.run(Draft(), replace(request_for(["test_it.py"]), conditions=conditions))
    assert run.summary == "2 passed"


async def test_a_test_that_only_notices_the_shifted_clock_does_not_depend_on_the_date(project):
    project.write("""
        --- test_it.py
        import datetime, time
        MONTH = datetime.date.today().month
        def test_new_file(tmp_path):
            assert abs(time.time() - tmp_path.stat().st_mtime) < 60
        def test_with_a_bug(tmp_path):
            assert abs(time.time() - tmp_path.stat().st_mtime) > 60
        def test_read_at_import():
            assert (MONTH == 6) == (datetime.date.today().month == 6)
        def test_weekday():
            assert datetime.date.today().weekday() < 5
    """)
    tests = [f"test_it.py::test_{name}" for name in ("new_file", "with_a_bug", "read_at_import", "weekday")]
    async with project.runner() as runner:
        assert await find_clock_dependent(runner, tests) == ["test_it.py::test_weekday"]


async def test_a_test_that_is_skipped_or_named_otherwise_on_some_days_has_not_failed(project):
    project.write("""
        --- test_it.py
        import datetime, pickle, pytest, time
        @pytest.mark.skipif(datetime.date.today().weekday() > 4, reason="closed")
        def test_it(): pass
        @pytest.mark.parametrize("year", [datetime.date.today().year])
        def test_year(year): pass
        def test_clock():
            assert pickle.loads(pickle.dumps(datetime.datetime.now))().year == int(time.asctime()[-4:]) == 2040
    """)
    saturday = Conditions(clock=datetime(2040, 6, 2, 12).timestamp())
    tests = [TEST, "test_it.py::test_year[2020]", "test_it.py::test_clock"]
    async with project.runner() as runner:
        assert await run_under(runner, Draft(), tests, saturday) == {}
        assert list(await run_under(runner, Draft(), tests, saturday, must_pass=[TEST])) == [TEST]
