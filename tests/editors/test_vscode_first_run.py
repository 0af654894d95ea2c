"""From nothing set up to an accepted fix, in an untrusted workspace of two folders."""

import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.editors.workbench import pack_extension, workbench
from tests.support.fake_provider import FakeProvider
from tests.support.project import Project

pytestmark = pytest.mark.timeout(600)

# What the Python extension does for the Test Explorer, for one test.
_EXPLORER = """
const vscode = require("vscode");
exports.activate = () => {
  const controller = vscode.tests.createTestController("python-tests", "Python Tests");
  const file = vscode.Uri.joinPath(vscode.workspace.workspaceFolders[1].uri, "tests/test_cart.py");
  const item = controller.createTestItem(`${file.fsPath}::test_free_shipping_starts_at_fifty`, "starts_at_fifty", file);
  controller.items.add(item);
  controller.createRunProfile("Run", vscode.TestRunProfileKind.Run, () => {});
};
"""


def test_each_missing_thing_leads_to_the_next_step(tmp_path):
    Project(tmp_path / "notes").write("--- notes.py\nNOTES = []\n")
    shop = Project(tmp_path / "shop").copy_example()
    site = shop.make_venv(pytest=False)
    shop.write('--- .vscode/settings.json\n{"proofmend.python": "/no/such/python", "proofmend.sandbox": "none"}\n')
    (workspace := tmp_path / "two.code-workspace").write_text('{"folders": [{"path": "notes"}, {"path": "shop"}]}')
    (tools := tmp_path / "bin").mkdir()
    (tools / "uv").symlink_to(Path(sys.executable).with_name("uv"))

    with FakeProvider() as model:
        model.will(["It is a shop."])
        env = {"PATH": os.pathsep.join([str(tools), *os.get_exec_path()]), "ANTHROPIC_BASE_URL": model.url}
        env["UV_CACHE_DIR"] = os.environ.get("UV_CACHE_DIR", str(Path.home() / ".cache/uv"))
        settings = {"workbench.colorTheme": "Default Dark Modern"}
        explorer = pack_extension(tmp_path, "tests.explorer", _EXPLORER, activationEvents=["onLanguage:python"])
        with workbench(tmp_path / "home", settings, env, trusting=False, extensions=[explorer]) as code:
            code.open_folder(workspace, kind="workspace")
            code.open("test_cart.py", 26)
            expect(code.notification("server is not installed")).to_be_visible()
            code.look("no-server")
            code.notification("server is not installed").get_by_role("button", name="Install it").click()
            expect(code.notification("Proofmend is ready")).to_be_visible(timeout=300_000)
            code.command("Notifications: Clear All Notifications")

            code.page.locator(".part.banner .action-label").last.click()
            code.open("test_cart.py", 26)
            code.command("Proofmend: Fix Failing Test")
            expect(code.panel.get_by_role("alert")).to_contain_text("pytest is not installed")
            expect(code.button("Choose the interpreter")).to_be_visible()
            expect(code.notification("pytest is not installed")).to_have_count(0)
            code.look("no-pytest")
            (site / "borrowed.pth").write_text(f"{Path(pytest.__file__).parents[1]}\n")

            code.command("Testing: Focus on Test Explorer View")
            code.page.locator(".test-explorer .monaco-list-row", has_text="starts_at_fifty").click(button="right")
            code.menu("Fix Failing Test")
            expect(code.lens("verified")).to_be_visible()
            expect(code.panel.locator(".transcript")).not_to_contain_text("sandbox")
            code.look("review-dark")

            code.say("Why?")
            expect(code.panel.get_by_role("alert")).to_contain_text("This needs a model")
            expect(code.panel.get_by_role("alert")).to_contain_text("the model setting")
            expect(code.panel.get_by_role("alert")).not_to_contain_text("--model")
            expect(code.message).to_have_value("Why?")
            code.look("no-key")
            code.button("Set API key").click()
            code.choose("Anthropic")
            code.page.locator(".quick-input-box input[type=password]").fill(model.KEY)
            code.page.keyboard.press("Enter")
            expect(code.panel.locator("footer")).to_contain_text("claude-sonnet-5-6, up to $2")
            code.say("Why?")
            expect(code.panel.get_by_label("Question")).to_contain_text("claude-sonnet-5-6, and spends up to $2")
            assert model.requests == []
            code.look("terms")
            code.button("Yes").click()
            expect(code.panel.locator(".reply").last).to_contain_text("It is a shop.")
            expect(code.button("Send")).to_be_visible()
            code.button("Accept").click()
            expect(code.panel.get_by_label("Proposal")).to_contain_text("accepted")
    assert ">= FREE_FROM" in (shop / "shop/shipping.py").read_text()
    assert model.KEY not in (tmp_path / "home/data/User/settings.json").read_text()
