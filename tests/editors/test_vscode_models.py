"""From a failing test to an accepted fix with no key, on a model that another extension provides."""

import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.editors.workbench import pack_extension, until, workbench
from tests.support.project import Project

pytestmark = pytest.mark.timeout(400)


def extensions(folder):
    source = Path(__file__).with_name("scripted_models.js").read_text()
    provides = {"languageModelChatProviders": [{"vendor": "scripted", "displayName": "Scripted"}]}
    manifest = {"displayName": "Scripted", "contributes": provides, "enabledApiProposals": ["chatProvider"]}
    never_starts = "exports.activate = () => new Promise(() => {});"
    return [
        pack_extension(folder, "tests.models", source, activationEvents=[], **manifest),
        pack_extension(folder, "ms-python.python", never_starts, activationEvents=[]),
    ]


def test_a_subscription_is_enough(tmp_path):
    (shop := Project(tmp_path / "shop").copy_example()).make_venv()
    settings = {"chat.disableAIFeatures": False, "proofmend.compareBudget": 0}
    server = Path(sys.executable).with_name("proofmend")
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with workbench(tmp_path / "home", settings, env, extensions=extensions(tmp_path), server_path=server) as code:
        code.open_folder(shop.root)
        code.open("test_cart.py", 26)
        expect(code.notification("The Python extension has not started")).to_be_visible()
        code.command("Notifications: Clear All Notifications")
        code.command("Proofmend: Open Chat")
        expect(code.button("use a VS Code model")).to_be_visible()
        code.look("models-welcome")
        code.button("use a VS Code model").click()
        expect(code.page.locator(".quick-input-list .monaco-list-row")).to_contain_text(["Used Up", "Mender"])
        expect(code.page.locator(".quick-input-list")).not_to_contain_text("Talker")
        code.look("models-picker")
        code.choose("Used Up")
        expect(code.panel.locator("footer")).to_contain_text("vscode:scripted/used-up, up to 100 calls")

        code.button("Fix failing tests").click()
        expect(code.panel.get_by_label("Question")).to_contain_text("sends your code to vscode:scripted/used-up")
        code.button("Yes").click()
        expect(code.page.locator(".monaco-dialog-box")).to_contain_text("the evidence from your tests")
        code.look("models-consent")
        code.confirm("Allow")
        expect(code.panel.get_by_role("alert")).to_contain_text("used up your premium requests")
        code.look("models-quota")

        code.button("Choose another model").click()
        code.choose("Mender")
        expect(code.panel.locator("footer")).to_contain_text("scripted/mender")
        code.say("/continue")
        code.button("Yes").click()
        expect(code.panel.locator(".reply").first).to_contain_text("The boundary is left out.")
        expect(code.panel.get_by_label("Proposal")).to_contain_text("verified")
        expect(code.panel.locator("footer")).to_contain_text("2 calls through VS Code")
        expect(code.button("Send")).to_be_visible()
        code.look("models-proposal")
        code.button("Accept").click()
        until(lambda: ">= FREE_FROM" in (shop / "shop/shipping.py").read_text())
        code.wait_for_cursor_in("shipping.py")  # taking the focus, it would close the next menu

        code.command("Proofmend: Set API Key")
        code.choose("Azure OpenAI")
        for title, typed in (("key", "secret"), ("address", "https://shop.example"), ("model", "large")):
            expect(code.page.locator(".quick-input-title")).to_have_text(f"Azure OpenAI: the {title}")
            code.page.locator(".quick-input-box input").fill(typed)
            code.page.keyboard.press("Enter")
        expect(code.panel.locator("footer")).to_contain_text("azure:large, up to $2")
