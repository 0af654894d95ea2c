"""The packaged extension in real VS Code. One window serves every test, since it is slow to open."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.behaviour.support import PLENTY
from tests.editors.workbench import until, workbench
from tests.support.fake_provider import FakeProvider, Reply, call, edit, propose, run, thinking
from tests.support.long_suite import LongSuite
from tests.support.project import Project

SHIPPING = "shop/shipping.py"
RIGHT = edit(SHIPPING, "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
SUMMARY = "An order of exactly 50.00 was charged, because `shipping_cost` left out the boundary."
pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def model():
    with FakeProvider() as provider:
        yield provider
    assert not provider.complaints


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("work") / "shop").copy_example()
    project.make_venv()
    # The failing test gets a file of its own, so that its lens is the only one there.
    text = (project / "tests/test_cart.py").read_text()
    failing = re.search(r"(?s)def test_free_shipping.*?\n\n\n", text)[0]
    project.edit("tests/test_cart.py", failing, "")
    (project / "tests/test_fifty.py").write_text(
        f"from decimal import Decimal\nfrom shop.cart import Cart\n\n{failing}"
    )
    return project.write("""
        --- .vscode/settings.json
        {"python.envFile": "${workspaceFolder}/tests.vars", "python.testing.pytestArgs": ["tests", "-m", "not never"]}
        --- tests.vars
        FROM_THE_FILE=yes
        --- tests/test_settings.py
        import os

        def test_the_python_extensions_settings_apply(request):
            assert (os.environ["FROM_THE_FILE"], request.config.option.markexpr) == ("yes", "not never")
    """)


@pytest.fixture(scope="module")
def suite(shop):
    (suite := LongSuite(shop, SHIPPING, ">= FREE_FROM", "tests")).passes()
    return suite


@pytest.fixture(scope="module")
def window(tmp_path_factory, shop, suite, model):
    settings = {
        "proofmend.model": "llamacpp:stand-in",
        "files.trimTrailingWhitespace": True,
        "proofmend.compareBudget": 0,
        "proofmend.ask": ["run_command"],
    }
    env = {"LLAMA_BASE_URL": model.url, "LLAMA_API_KEY": model.KEY, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    server = Path(sys.executable).with_name("proofmend")
    with workbench(tmp_path_factory.mktemp("home"), settings, env, server_path=server) as window:
        window.open_folder(shop.root)
        # A server that does not start then costs one wait, and not one for each test.
        window.open("test_fifty.py")
        expect(window.lens("Fix if failing").first).to_be_visible()
        yield window


@pytest.fixture
def code(window, shop, suite, request):
    """Each test leaves the files as it found them."""
    before = shop.contents()
    yield window
    suite.passes()
    window.look(f"after-{request.node.name}")
    assert shop.contents() == before


def undo_from_the_card(code, shop):
    expect(code.button("Send")).to_be_visible()
    code.button("Undo").click()
    expect(code.panel.get_by_label("Proposal")).to_contain_text("undone")
    code.command("Notifications: Clear All Notifications")


def test_a_fix_from_the_code_action_is_shown_first_then_accepted_saved_and_undone(code, shop, suite, model):
    suite.holds()
    model.will([thinking("The test is about exactly 50."), RIGHT, propose(SUMMARY)])
    code.open("test_fifty.py", 5)
    expect(code.first_action()).to_contain_text("Fix failing test")
    code.look("action")
    code.page.keyboard.press("Enter")
    expect(code.diff).to_contain_text(re.compile(r"subtotal\s>=\sFREE_FROM"))
    expect(code.lens("still being checked")).to_be_visible()
    expect(code.button("Accept now")).to_be_visible()
    code.look("provisional")
    suite.passes()
    expect(code.lens("verified")).to_have_text(re.compile(r"1 of 1 fixed, all 7 tests ran, 1 of 1 changed line ran$"))
    expect(code.button("Accept")).to_be_visible()
    expect(code.panel.get_by_label("Proposal")).to_contain_text("left out the boundary")
    expect(code.panel.locator("footer")).to_contain_text("tokens")
    code.look("review")
    assert ">= FREE" not in (shop / SHIPPING).read_text()

    code.lens("Accept").dblclick()
    until(lambda: ">= FREE" in (shop / SHIPPING).read_text())
    expect(code.panel.get_by_label("Proposal")).to_contain_text("accepted")
    expect(code.diff).to_have_count(0)
    code.wait_for_cursor_in("shipping.py")
    code.page.keyboard.press("Control+z")
    code.page.keyboard.press("Control+s")
    until(lambda: ">= FREE" not in (shop / SHIPPING).read_text())


def test_the_breaking_commit_is_found_from_the_palette_and_its_diff_is_opened(code, shop):
    shop.git("init", "-q")
    (shop / ".git/info/exclude").write_text(".venv\n")
    shop.edit(SHIPPING, "subtotal > FREE", "subtotal >= FREE").commit().edit(SHIPPING, ">= FREE", "> FREE")
    shop.git("commit", "-qam", "Tidy the shipping")
    try:
        code.open("test_fifty.py", 5)
        code.pick(">Find the Breaking Commit", re.compile(r"Find the Breaking Commit(?! and)"))
        expect(code.notification("Tidy the shipping")).to_be_visible()
        expect(code.code).to_contain_text(re.compile(r"\+\s+if\ssubtotal\s>\sFREE_FROM"))
        code.command("Notifications: Clear All Notifications")
    finally:
        shutil.rmtree(shop / ".git")


def test_a_fix_from_the_lens_is_rejected_by_keyboard_and_the_failure_links_to_its_suspect(code, model):
    model.will([RIGHT, propose(SUMMARY)])
    code.open("test_fifty.py")
    code.lens("Fix").first.click()
    expect(code.lens("Reject")).to_be_visible()
    code.wait_for_cursor_in("shipping.py")
    code.page.keyboard.press("Shift+Alt+Backspace")
    expect(code.panel.get_by_label("Proposal")).to_contain_text("rejected")
    expect(code.diff).to_have_count(0)
    code.open("test_fifty.py")
    code.page.keyboard.press("F8")
    suspect = code.page.locator(".marker-widget div:has(> a.filename)", has_text="shipping_cost").first
    expect(suspect).to_be_visible()
    code.look("suspects")
    suspect.locator("a.filename").click()
    code.wait_for_cursor_in("shipping.py")


def test_a_partial_accept_of_hunks_and_of_new_moved_and_deleted_files_is_tested_again(code, shop, model):
    (shop / "old.txt").write_text("To be moved.\n")
    (shop / "spare.txt").write_text("Not needed.\n")
    files = [call("write_file", path="shop/tax.py", content="RATE = 20\n"), call("delete_file", path="spare.txt")]
    files.append(call("move_file", path="old.txt", destination="docs/new.txt"))
    header = edit(SHIPPING, "from decimal", "# Costs. \nfrom decimal")
    model.will([header, RIGHT, *files, propose("Tidied up.")], [propose("Tidied up.")])
    code.new_conversation()
    code.say("Tidy up, and mend test_free_shipping_starts_at_fifty.")
    tab, left = code.page.locator(".tab.active"), iter((4, 3, 2))
    for title, keys in (
        ("new.txt (from old.txt", "Shift+Alt+y"),
        ("shipping.py", "Alt+y"),
        ("shipping.py", "Alt+n"),
        ("tax.py (new", "Alt+y"),
        ("spare.txt (deleted", "Shift+Alt+n"),
    ):
        expect(tab).to_contain_text(title)
        if title.startswith("new.txt"):  # an offer leaves the focus in the chat, and the keys work all the same
            expect(code.diff).to_contain_text(re.compile(r"To\sbe\smoved"))
        else:
            code.wait_for_cursor_in(title.split()[0])
        if title.endswith((".py", "(new")):
            expect(code.lens(f"{next(left)} left").first).to_be_visible()
            code.look(f"hunks-{title.split()[0]}-{keys}")
        code.page.keyboard.press(keys)
    expect(code.panel.locator(".card", has_text="The part that you accepted")).to_contain_text("0 of 1 fixed")
    code.look("partial")
    text = (shop / SHIPPING).read_text()
    assert (text[:9], ">= FREE" in text, (shop / "shop/tax.py").read_text()) == ("# Costs. ", False, "RATE = 20\n")
    assert [(shop / name).exists() for name in ("old.txt", "docs/new.txt", "spare.txt")] == [False, True, True]
    undo_from_the_card(code, shop)
    for name in ("old.txt", "spare.txt"):
        (shop / name).unlink()


def test_typing_during_review_is_merged_and_stays_unsaved(code, shop, model):
    model.will([RIGHT, propose(SUMMARY)])
    code.command("Proofmend: Fix All Failing Tests")
    expect(code.lens("Accept")).to_be_visible()
    code.open("shipping.py", 2)
    code.page.keyboard.type("# Mine.")
    code.button("Accept").click()
    expect(code.panel.locator(".transcript")).to_contain_text("merged with your latest changes")
    expect(code.code).to_contain_text(re.compile(r"#\sMine\..*subtotal\s>=\sFREE_FROM"))
    expect(code.notification("Save shop/shipping.py")).to_be_visible()
    code.command("File: Revert File")
    code.command("Notifications: Clear All Notifications")


def test_a_chat_turn_with_a_selection_a_mention_and_an_approval(code, model):
    hostile = (
        "<script>document.title = 'ran'</script> ![x](https://example.invalid/x.png) [y](command:workbench.action.quit)"
    )
    answer = "**Two** things set it:\n\n1. `FREE_FROM`, in shop/shipping.py:3\n2. the discount, in `shop/cart.py:27`"
    answer += f"\n\n```python\nshipping_cost(Decimal('50'))\n```\n\n{hostile}"
    todos = [{"text": "Find the constants", "status": "done"}, {"text": "Explain them", "status": "doing"}]
    model.will(
        [
            thinking("Let me look."),
            call("set_todos", todos=todos),
            call("read_file", path=SHIPPING),
            run("grep -rn FREE_FROM shop"),
        ],
        [answer],
    )
    code.open("cart.py", 26)
    code.page.keyboard.press("Shift+End")
    code.new_conversation()
    expect(code.panel.get_by_label("cart.py:26")).to_be_checked()
    code.look("welcome")
    code.message.press_sequentially("What sets @shipping_c")
    expect(code.panel.get_by_role("option", name="shipping_cost")).to_be_visible()
    code.look("mention")
    code.message.press("Enter")
    code.message.press("Enter")
    expect(code.panel.get_by_label("Question")).to_contain_text("grep -rn FREE_FROM shop")
    expect(code.status).to_have_text("Proofmend asks")
    code.look("approval")
    code.button("Once").press("Enter")
    expect(code.panel.locator(".reply").last).to_contain_text("<script>")
    assert code.panel.locator(".transcript :is(script, img, a[href^='command:'])").count() == 0
    assert "selection in shop/cart.py\n26|" in model.requests[-1]["messages"][1]["content"]
    assert "def shipping_cost" in model.requests[-1]["messages"][1]["content"]
    code.panel.get_by_role("link", name="shop/shipping.py:3").last.click()
    expect(code.page.locator(".statusbar")).to_contain_text("Ln 3, Col 1")
    code.look("chat")


def test_work_is_stopped_and_the_conversation_survives_a_crash_and_a_reload(code, model):
    model.will(Reply(["Let me think about "], fault="stall"), Reply(["Once more "], fault="stall"), ["It is a shop."])
    code.new_conversation()
    code.say("What is this?")
    expect(code.panel.locator(".reply")).to_contain_text("Let me think")
    code.look("streaming")
    code.button("Stop").click()
    code.button("Continue").click()
    expect(code.panel.locator(".reply").last).to_contain_text("Once more")
    code.language_server().kill()
    expect(code.panel.locator(".transcript")).to_contain_text("This work was cut off.")
    code.reload_and_open_chat()
    code.button("Continue").click()
    expect(code.panel.locator(".reply").last).to_contain_text("It is a shop.")
    code.command("Proofmend: Past Conversations")
    code.choose("What sets")
    expect(code.panel.locator(".transcript")).to_contain_text("the discount")


@pytest.mark.usefixtures("bubblewrap")
def test_findings_are_shown_on_the_users_own_changes_and_beside_a_proposals_hunk(code, shop, model):
    settings, more = ".vscode/settings.json", f'"git.enabled": true, "proofmend.compareBudget": {PLENTY}, '
    guard = '    if subtotal <= 0:\n        raise ValueError("nothing to ship")\n'
    hostile = guard.replace("ValueError", 'type("<img src=x>", (Exception,), {})')
    shop.edit(settings, '{"python', f'{{{more}"python').write("--- .gitignore\n.venv\n").commit()
    shop.edit(SHIPPING, "    if subtotal >", f"{hostile}    if subtotal >=")
    code.command("View: Close All Editors")
    code.open("shipping.py")
    code.command("Source Control: Focus on Changes View")
    code.page.locator(
        ".part.sidebar .monaco-list-row", has_text="shipping.py"
    ).hover()  # that shows the title's actions
    code.page.locator(".part.sidebar").get_by_label("Check My Changes").first.click()
    card = code.panel.get_by_label("Your changes")
    expect(card).to_contain_text("now raises <img src=x>")
    expect(card).to_contain_text("ran the changes in shop/shipping.py (line 10)")
    expect(card.get_by_role("button")).to_have_text(["Keep the old behaviour", "Add as a test"])
    expect(code.page.locator(".squiggly-warning").first).to_be_attached()
    code.look("check")
    shop.edit(SHIPPING, f"{hostile}    if subtotal >=", "    if subtotal >")
    expect(code.page.locator(".squiggly-warning")).to_have_count(0)

    model.will([RIGHT, edit(SHIPPING, "    if subtotal >", f"{guard}    if subtotal >"), propose()], [propose(SUMMARY)])
    code.page.set_viewport_size({"width": 1360, "height": 800})
    code.page.keyboard.press("Control+Shift+E")
    code.command("Proofmend: Fix All Failing Tests")
    expect(code.page.locator(".codelens-decoration:visible", has_text="now raises ValueError")).to_be_visible()
    expect(code.button("Keep the old behaviour")).to_be_visible()
    expect(code.button("Send")).to_be_visible()
    code.look("difference")
    code.lens("Add as a test").click()
    card = code.panel.get_by_label("Proposal").last
    expect(card).to_contain_text("_behaviour.py")
    expect(card).to_contain_text("Changes as the tests ask (2)")
    code.look("added-test")
    code.button("Reject").click()
    expect(card).to_contain_text("rejected")
    shop.edit(settings, more, "")
    (shop / ".gitignore").unlink()
    shutil.rmtree(shop / ".git")
