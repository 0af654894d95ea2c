"""A run under chosen conditions is one that the user could have had, and it comes out the same each time."""

from dataclasses import replace
from datetime import UTC, datetime

from proofmend.probe.records import Conditions
from proofmend.runners.flakiness import find_clock_dependent, repeat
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


async def test_a_test_that_compares_the_clock_with_a_files_time_does_not_depend_on_the_date(project):
    project.write("""
        --- test_it.py
        import time
        def test_it(tmp_path):
            assert abs(time.time() - tmp_path.stat().st_mtime) < 60
    """)
    async with project.runner() as runner:
        assert await find_clock_dependent(runner, [TEST]) == []
