"""The model can read the source of a package that was installed for the shadow only."""

import re

from tests.support.fake_provider import call, propose


async def test_an_added_package_can_be_read_at_once_and_later_in_ask_mode(shop, index, model):
    shop.set_up(index, "pip")
    model.will([call("add_dependency", packages=["money"]), call("library_docs", name="money.show")], [propose()])
    result = await shop.say("Add money.", allow=["add_dependency"])
    folder = re.search(r"(/\S+/money)/__init__\.py", model.told(1)[1])[1]
    assert not folder.startswith(str(shop.site))

    read = call("read_file", path=f"{folder}/__init__.py")
    model.will([read, call("list_files", path=folder), call("search", pattern="def show", path=folder)], ["Like so."])
    await shop.say("How does it show a price?", result, mode="ask")
    source, listed, found = model.told()
    assert "def show(" in source
    assert listed == "__init__.py"
    assert found.startswith(f"{folder}/__init__.py:")
