"""A task that needs a package gets it for the shadow, and the user's environment changes only by their own command."""

import asyncio
import os

import pytest

from proofmend.core.errors import CancelledByUserError
from proofmend.core.events import Notice, ToolCalled, UpdateCommandOffered
from proofmend.core.folders import cache_folder
from proofmend.session_api.requests import Accept, AcceptPart, Chat, Revise, Rewind
from proofmend.workspace.draft import Draft
from tests.dependencies.conftest import INSTALLERS
from tests.support.fake_provider import call, edit, propose, run
from tests.support.project import RecordingClient, User, changed_lines

ALLOW = ("add_dependency", "run_command")
USE_MONEY = [
    edit("shop.py", "import units\n", "import money\nimport units\n\ndef price():\n    return money.show(250)\n"),
    call(
        "write_file", path="tests/test_price.py", content="import shop\ndef test():\n    assert '$' in shop.price()\n"
    ),
]
VERSION = "python -c 'import money; print(\"money\", money.VERSION)'"


def add(*packages, **options):
    return call("add_dependency", packages=list(packages), **options)


async def send(shop, result, make_request):
    """Answer the waiting proposal in a new session, and return the resolution and the commands that are offered."""
    session = shop.session(result, client := RecordingClient())
    resolution = await session.run(make_request(session.waiting_proposal()))
    return resolution, [event for event in client.events if isinstance(event, UpdateCommandOffered)]


def accept_files(*paths):
    return lambda proposal: AcceptPart(proposal.id, Draft({path: proposal.draft[path] for path in paths}))


@pytest.mark.parametrize("installer", INSTALLERS)
async def test_a_feature_with_a_new_package_is_verified_and_passes_for_the_user(shop, index, model, installer):
    before, user = shop.set_up(index, installer).contents(), User("Once")
    model.will([add("money")], [*USE_MONEY, propose()])
    result = await shop.say("Show prices.", user=user)

    (question,) = user.asked
    assert "packages: money" in question.text
    assert "add_dependency money" in [event.title for event in shop.events if isinstance(event, ToolCalled)]
    assert index.url in question.text
    assert model.told()[0].startswith("Installed for your copy: money 1.5, digits 1.0.")
    assert (result["verdict"], result["unrun"]) == ("verified", [])
    assert result["notes"][0].startswith("the tests ran with money 1.5, digits 1.0, which your environment lacks")
    assert shop.contents() == before
    assert not any("units-" in path and "whl" in path and "2.0" in path for path in index.requests)

    resolution, (offered,) = await send(shop, result, lambda proposal: Accept(proposal.id))
    assert set(resolution.proposal.draft) == {shop.manifest, shop.lock_file, "shop.py", "tests/test_price.py"} - {None}
    old, new = before[shop / shop.manifest][0].decode(), (shop / shop.manifest).read_text()
    (added,) = [line for line in new.splitlines(keepends=True) if "money" in line]
    assert (new.replace(added, ""), ">=1.5" in added) == (old, True)
    assert not list(shop.site.glob("money*"))

    shop.shell(*offered.command, cwd=offered.folder)
    assert "2 passed" in shop.shell(".venv/bin/python", "-m", "pytest", "-q")
    assert (shop.site / "units-1.0.dist-info").exists()


async def test_an_upgrade_that_breaks_a_test_fails_the_draft(shop, index, model, sandbox):
    shop.set_up(index, "uv")
    model.will([add("money[scales]"), call("run_tests")], [propose()], ["I cannot mend it."])
    result = await shop.say("Add money.", allow=ALLOW, sandbox=sandbox)
    installed, tested = model.told(1)[:2]
    assert "units 2.0 (in place of 1.0)" in installed
    assert "2048" in tested
    assert (result["verdict"], result["tests"]["broken"]) == ("failed", ["tests/test_shop.py::test_weigh"])
    assert "GRAMS = 1000" in (shop.site / "units/__init__.py").read_text()


async def test_the_behaviour_diff_runs_each_side_with_its_own_packages(shop, index, model):
    shop.set_up(index, "uv pip").edit("tests/test_shop.py", "== 2000", ">= 2000")
    model.will([add("units>=2"), edit("shop.py", "kilos * units.GRAMS", "units.GRAMS * kilos"), propose()], ["Fine."])
    result = await shop.say("Upgrade units.", allow=ALLOW, compare_budget=10)
    assert changed_lines(result["diff"])[:2] == ['-    "units>=1.0",  # for weights', '+    "units>=2",  # for weights']
    pairs = [(each["before"], each["after"]) for each in result["behaviour"]["differences"]]
    assert any(int(before) * 1024 == int(after) * 1000 != 0 for before, after in pairs), pairs


async def test_the_packages_last_as_long_as_the_files_declare_them(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money"), *USE_MONEY, propose()])
    first = await shop.say("Show prices.", allow=ALLOW)
    model.will([run(VERSION)], ["Seen."])
    await shop.say("Look.", to=first, allow=ALLOW)
    assert "money 1.5" in model.told()[0]

    await shop.answer(first, accept=False)
    model.will([run(VERSION)], ["Seen."])
    await shop.say("Look.", to=first, allow=ALLOW)
    assert "No module named 'money'" in model.told()[0]


async def test_a_rewind_to_before_the_install_takes_the_packages_away_and_a_later_one_does_not(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money"), propose()], ["Seen."])
    first = await shop.say("Add money.", allow=ALLOW)
    await shop.say("Look.", to=first, allow=ALLOW)
    for message, said in [(2, "money 1.5"), (1, "No module named 'money'")]:
        await shop.session(first).run(Rewind(message))
        model.will([run(VERSION)], ["Seen."])
        await shop.say("Look.", to=first, allow=ALLOW)
        assert said in model.told()[0]


async def test_the_users_edit_of_a_proposal_is_tested_with_the_package_while_its_entry_allows_that(shop, index, model):
    shop.set_up(index, "requirements")
    os.rmdir(shop.site / "pip")  # uv is quicker
    model.will([add("money"), *USE_MONEY, propose()])
    session = shop.session(await shop.say("Show prices.", allow=ALLOW), client := RecordingClient())
    for entry, status in [("money>=2", "failed"), ("money>=1,<2", "verified")]:
        proposal = session.waiting_proposal()
        revised = await session.run(Revise(proposal.id, proposal.draft, {"requirements.txt": f"units\n{entry}\n"}))
        assert revised.verdict.status == status, revised.verdict
    await session.run(Accept(revised.id))
    (offered,) = [event for event in client.events if isinstance(event, UpdateCommandOffered)]
    assert offered.command[-2:] == ("-r", "requirements.txt")


async def test_after_a_rebase_and_an_accept_the_packages_stay_until_the_user_has_their_own(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money"), *USE_MONEY, propose()])
    first = await shop.say("Show prices.", allow=ALLOW)
    shop.edit("shop.py", "units.GRAMS\n", "units.GRAMS  # grams\n")
    resolution, (offered,) = await send(shop, first, lambda proposal: Accept(proposal.id))
    assert resolution.proposal.draft["shop.py"].new.endswith(b"# grams\n")
    assert (resolution.proposal.verdict.status, offered.command) == ("verified", ("uv", "sync", "--inexact"))

    model.will([run(VERSION)], ["Seen."])
    await shop.say("Look.", to=first, allow=ALLOW)
    assert "money 1.5" in model.told()[0]
    assert any(isinstance(e, Notice) and e.text.endswith("run `uv sync --inexact`.") for e in shop.events)

    index.publish("money", "1.6")
    shop.shell("uv", "sync", "--inexact", "--upgrade-package=money", "--no-cache")
    model.will([run(VERSION)], ["Seen."])
    await shop.say("Look.", to=first, allow=ALLOW)
    assert "money 1.6" in model.told()[0]
    assert not any(isinstance(event, Notice) for event in shop.events)


@pytest.mark.parametrize(
    ("files", "status", "said"),
    [
        (("shop.py",), "failed", "money"),
        (("shop.py", "pyproject.toml"), "inconclusive", "uv.lock does not list digits 1.0, money 1.5"),
        (("uv.lock", "pyproject.toml"), "verified", "which your environment lacks"),
    ],
)
async def test_a_part_is_tested_with_the_packages_that_it_declares(shop, index, model, files, status, said):
    shop.set_up(index, "uv")
    model.will([add("money"), *USE_MONEY, propose()])
    resolution, offered = await send(shop, await shop.say("Show prices.", allow=ALLOW), accept_files(*files))
    verdict = resolution.proposal.verdict
    assert (verdict.status, bool(offered)) == (status, "pyproject.toml" in files)
    assert said in " ".join([*verdict.reason_texts, *verdict.notes])


async def test_a_refusal_and_a_failed_install_leave_the_task_able_to_go_on(shop, index, model):
    shop.set_up(index, "uv")
    swap = edit("shop.py", "kilos * units.GRAMS", "units.GRAMS * kilos")
    model.will([add("money")], [add("no-such-package")], [swap, propose()])
    result = await shop.say("Swap them.", user=User("use the standard library", "Once"))
    assert model.told(1) == ["The user refused this, and says: use the standard library"]
    assert "no-such-package" in model.told(2)[0]
    assert "Nothing has changed" in model.told(2)[0]
    assert not any("money" in path for path in index.requests)
    assert (result["verdict"], result["notes"], len(changed_lines(result["diff"]))) == ("verified", [], 2)


async def test_a_package_that_is_only_written_into_the_manifest_is_named_to_the_model_and_the_user(shop, index, model):
    shop.set_up(index, "requirements")
    model.will([edit("requirements.txt", "units", "money\nunits")], [propose()])
    result = await shop.say("Add money.")
    assert "Declared, but not installed: money. Use add_dependency" in model.told(1)[-1]
    assert "the tests ran without money, which the draft declares and is not installed" in result["notes"]


async def test_an_install_that_is_cancelled_leaves_nothing_and_is_done_when_the_task_goes_on(shop, index, model):
    shop.set_up(index, "uv")
    model.will([add("money")], [run(VERSION)], ["Done."])
    session, loop = shop.session(allow=ALLOW), asyncio.get_running_loop()
    index.on_request = lambda: loop.call_soon_threadsafe(session.cancel)
    with pytest.raises(CancelledByUserError):
        await session.run(Chat("Add money."))
    assert (list(cache_folder("packages").glob("*/*")), session.draft_so_far()) == ([], {})

    index.on_request = lambda: None
    await shop.say(None, to={"id": session.conversation.id}, allow=ALLOW)
    assert "money 1.5" in model.told(2)[0]
