"""A test that fails only after another: the polluter is named, with what it leaves behind."""

import random

import pytest

from proofmend.diagnosis.minimize import minimize
from tests.support.fake_provider import edit, propose

APP = """
    --- pytest.ini
    [pytest]
    pythonpath = .
    --- app.py
    import functools, os, threading
    SETTINGS = {"currency": "EUR", "digits": 2}
    handlers = []
    current = threading.local()
    class Report:
        width = 80
    def use_currency(name):
        SETTINGS["currency"] = name
    def preview(name):
        use_currency(name)
        return label()
    def label():
        return SETTINGS["currency"]
    @functools.lru_cache
    def region():
        return os.environ.get("REGION", "eu")
    --- conftest.py
    import pytest
    @pytest.fixture(scope="session")
    def basket():
        return {"items": []}
    --- tests/test_a.py
    import pytest
    @pytest.mark.parametrize("number", range(9))
    def test_harmless(number): pass
    --- tests/test_m.py
    def test_also_harmless(): pass
"""
HEADER = "import app, decimal, json, os, pathlib\n"
VICTIM, POLLUTER = "tests/test_z.py::test_victim", "tests/test_b.py::test_polluter"


def plant(project, pollution, check, polluters_file="tests/test_b.py"):
    polluter = (
        f"{HEADER}def test_polluter(basket, monkeypatch):\n    app.noise = 1\n    {pollution}\ndef test_next(): pass"
    )
    victim = f"{HEADER}def test_victim(basket):\n    assert {check}\n"
    return project.write(APP).write(f"--- {polluters_file}\n{polluter}\n--- tests/test_z.py\n{victim}")


@pytest.mark.parametrize(
    ("pollution", "check", "shown"),
    [
        ("os.environ['TZ2'] = 'x'", "'TZ2' not in os.environ", "os.environ['TZ2']: was not set, now 'x'"),
        ("os.chdir('tests')", "os.path.exists('app.py')", "the working folder: was ., now tests"),
        ("app.Report.width = 5", "app.Report().width == 80", "app.Report.width: was 80, now 5"),
        ("app.handlers.append(1)", "not app.handlers", "app.handlers: was [], now [1]"),
        ("basket['items'].append(3)", "not basket['items']", "basket['items']: was [], now [3]"),
        ("pathlib.Path('lock').touch()", "not os.path.exists('lock')", "lock: was not there, now there"),
        ("json.dumps = str", "json.dumps('a') != 'a'", "json.dumps: was "),
        ("monkeypatch.setenv('REGION', 'us'); app.region()", "app.region() == 'eu'", "app.region: was a cache of 0"),
        ("decimal.getcontext().prec = 2", "decimal.Decimal(123) + 0 == 123", "decimal.getcontext().prec: was 28"),
        ("app.current.user = 'ann'", "not hasattr(app.current, 'user')", "app.current.user: was not set, now 'ann'"),
    ],
    ids=["variable", "folder", "class attribute", "list", "fixture", "file", "library", "cache", "setting", "thread"],
)
async def test_the_polluter_and_what_it_leaks_are_named(project, pollution, check, shown):
    brief = (await plant(project, pollution, check).explain(VICTIM))["brief"]
    assert f"only after {POLLUTER}, and" in brief
    assert f"the test passes when it is put back:\n  {shown}" in brief
    assert "app.noise:" not in brief


async def test_a_model_fixes_the_code_that_leaks_and_the_verdict_runs_the_failing_order(project, model):
    plant(project, "assert app.preview('USD') == 'USD'", "app.label() == 'EUR'")
    restoring = "old = label()\n    use_currency(name)\n    shown = label()\n    use_currency(old)\n    return shown"
    model.will([edit("app.py", "use_currency(name)\n    return label()", restoring), propose()])
    result = await project.fix(VICTIM)
    assert "app.SETTINGS['currency']: was 'EUR', now 'USD'" in "".join(model.told(0))
    assert result["suspects"][0]["function"] == "use_currency"
    assert result["verdict"] == "verified"
    assert f"{VICTIM} ran after {POLLUTER}, the order in which it failed" in result["notes"]


async def test_a_setting_and_what_was_cached_for_it_are_both_named_and_their_victims_share_a_note(project, model):
    project.write("""
        --- words.py
        import threading
        LOADED = {}
        current = threading.local()
        def activate(language):
            LOADED[language] = {"yes": "ja"}
            current.language = language
        def deactivate():
            current.lang = None
        def translate(word):
            return LOADED.get(getattr(current, "language", None), {}).get(word, word)
        --- test_words.py
        import pytest, words
        def test_german():
            words.activate("de")
            words.deactivate()
        @pytest.mark.parametrize("n", range(3))
        def test_english(n):
            assert words.translate("yes") == "yes"
    """)
    model.will([edit("words.py", "current.lang =", "current.language ="), propose()])
    result = await project.fix()
    brief = "".join(model.told(0))
    assert "when it is put back:\n  words.LOADED['de']: was not set" in brief
    assert "when this is put back instead:\n  words.current.language: was not set, now 'de'" in brief
    assert [suspect["function"] for suspect in result["suspects"][:2]] == ["activate", "deactivate"]
    (note,) = (note for note in result["notes"] if "ran after" in note)
    assert note.endswith("[1] and 1 more ran after test_words.py::test_german, the order in which they failed")


async def test_two_tests_that_pollute_only_together(project):
    plant(project, "app.handlers.append(1)", "len(app.handlers) < 2")
    project.write("--- tests/test_n.py\nimport app\ndef test_second():\n    app.handlers.append(2)\n")
    assert f"only after tests/test_n.py::test_second and {POLLUTER}," in (await project.explain())["brief"].replace(
        ", tests", " and tests"
    )


@pytest.mark.parametrize("file", ["tests/test_c.py", "tests/test_zz.py"])
async def test_a_file_that_pollutes_when_it_is_imported(project, file):
    plant(project, "pass", "app.label() == 'EUR'")
    project.write(f"--- {file}\nimport app\napp.use_currency('USD')\ndef test_it(): pass\n")
    assert f"only when {file} is imported" in (await project.explain(VICTIM))["brief"]


async def test_a_later_polluter_is_found_where_the_tests_are_shuffled(project, model):
    plant(project, "app.preview('USD')", "app.label() == 'EUR'", polluters_file="tests/test_zz.py")
    no_fix = edit("app.py", 'return SETTINGS["currency"]', 'return str(SETTINGS["currency"])')
    model.will([no_fix, propose()], ["That is all that I can do."])
    result = await project.fix(VICTIM, pytest_args=["-p", "pytest_randomly"])
    assert "only after tests/test_zz.py::test_polluter" in "".join(model.told(0))
    assert (result["verdict"], result["tests"]["failing"]) == ("failed", [VICTIM])
    assert "still fails after other tests" in result["reasons"][0]


async def test_where_the_tests_are_shuffled_a_fix_has_to_stop_every_polluter(project, model):
    plant(project, "app.preview('USD')", "app.label() == 'EUR'", polluters_file="tests/test_zz.py")
    project.write("--- tests/test_zzz.py\nimport app\ndef test_export():\n    app.export('GBP')\n")
    project.edit("app.py", "def label", "def export(currency):\n    use_currency(currency)\ndef label")
    preview = edit("app.py", "use_currency(name)\n    return label()", "return name")
    export = edit("app.py", "use_currency(currency)", "return currency")
    model.will([preview, propose()], [export, propose()])
    result = await project.fix(VICTIM, pytest_args=["-p", "pytest_randomly"])
    assert f"only after {POLLUTER.replace('_b', '_zz')}" in "".join(model.told(0))
    assert "still fails after other tests" in "".join(model.told())
    assert (result["verdict"], len(model.requests)) == ("verified", 2)


async def test_bisection_finds_exactly_the_items_that_are_needed():
    chance = random.Random(0)
    for _ in range(200):
        size = chance.randint(1, 64)
        needed, asked = sorted(chance.sample(range(size), min(size, chance.randint(1, 3)))), []

        async def is_enough(items, needed=needed, asked=asked):
            asked.append(items)
            return set(needed) <= set(items)

        assert await minimize(range(size), is_enough) == needed
        assert len(needed) > 1 or len(asked) <= size.bit_length() + 1
