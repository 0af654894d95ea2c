"""A small project, open in VS Code with a scripted model. Tests share the window, since it is slow to open."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.editors.workbench import workbench
from tests.support.fake_provider import FakeProvider, Reply, edit
from tests.support.package_index import PackageIndex
from tests.support.project import Project

FILES = """
    --- .gitignore
    .venv
    .pytest_cache
    __pycache__
    --- labels.py
    SALE = "sale"
    --- prices.py
    def total(price, count):
        return price + count
    --- requirements.txt
    --- test_prices.py
    from prices import total

    def test_total():
        assert total(3, 4) == 12
"""
RIGHT = edit("prices.py", "price + count", "price * count")
RELABEL = edit("labels.py", '"sale"', '"offer"')
STALL = Reply(["Let me think "], fault="stall")


@contextmanager
def open_prices(folders):
    """Yield the window, the project and the model."""
    shop = Project(folders.mktemp("work") / "shop").write(FILES)
    shop.make_venv()
    shop.commit().git("config", "user.name", "Test")
    shop.git("config", "user.email", "test@example.invalid")
    shop.git("tag", "start")
    settings = {
        "proofmend.model": "llamacpp:stand-in",
        "proofmend.compareBudget": 0,
        "proofmend.ask": ["run_command(echo ask*)"],
    }
    server = Path(sys.executable).with_name("proofmend")
    with FakeProvider() as model, PackageIndex() as index:
        index.publish("money", "1.5")
        env = {"LLAMA_BASE_URL": model.url, "LLAMA_API_KEY": model.KEY, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_INDEX_URL": index.url, "PIP_FIND_LINKS": ""}
        with workbench(folders.mktemp("home"), settings, env, server_path=server) as code:
            code.open_folder(shop.root)
            code.open("test_prices.py")
            expect(code.lens("Fix if failing").first).to_be_visible()
            yield code, shop, model
    assert not model.complaints


@contextmanager
def new_conversation(code, shop, name):
    """Begin a conversation, and afterwards put the window and the files back as they were."""
    code.new_conversation()
    yield
    code.look(f"after-{name[:40]}")
    code.command("Notifications: Clear All Notifications")
    code.command("View: Close All Editors")
    shop.git("reset", "-q", "--hard", "start")
