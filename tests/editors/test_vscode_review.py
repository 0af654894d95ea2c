"""Editing a proposal in real VS Code, and that what the editor says of a proposal stays true."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.editors.prices import RELABEL, RIGHT, STALL
from tests.editors.workbench import until
from tests.support.fake_provider import edit, propose

pytestmark = pytest.mark.timeout(400)


def card(code):
    return code.panel.get_by_label("Proposal").last


def expect_marks(code, count):
    expect(code.problems).to_have_attribute("aria-label", re.compile(f"Errors: {count}" if count else "No Problems"))


def type_in_the_diff(code, line, text):
    """Type at the end of the proposed side's line that holds `line`."""
    code.diff.locator(".editor.modified .view-lines:not(.line-delete) > .view-line", has_text=line).click()
    code.page.keyboard.press("End")
    code.page.keyboard.insert_text(text)
    expect(code.lens("Test my edits")).to_be_visible()


def test_the_marks_the_card_the_status_bar_and_the_walkthrough_follow_a_fix(prices):
    code, shop, model = prices
    model.will(STALL, [RIGHT, propose("Multiply the price by the count.")])
    expect_marks(code, 0)
    code.button("Fix failing tests").click()
    expect(code.panel.locator(".reply")).to_contain_text("Let me think")
    code.button("Stop").click()
    expect_marks(code, 1)

    code.button("Continue").click()
    expect(code.lens("verified")).to_be_visible()
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=shop.root, capture_output=True, check=False)
    assert "test_total" in (shop / ".pytest_cache/v/cache/lastfailed").read_text()
    code.new_conversation()
    code.command("View: Close All Editors")
    expect(code.status).to_have_text("Review proposal")
    code.status.click()
    code.lens("Accept").click()
    expect(card(code)).to_contain_text("accepted")
    expect_marks(code, 0)
    expect(code.status).to_have_text("Proofmend")

    code.wait_for_cursor_in("prices.py")
    code.page.keyboard.press("Control+z")
    expect(card(code)).to_contain_text("undone")
    expect_marks(code, 1)
    code.page.keyboard.press("Control+y")
    expect(card(code)).to_contain_text("accepted")
    expect_marks(code, 0)

    code.command("Proofmend: Restart the Server")
    code.open("test_prices.py")
    expect(code.lens("Fix if failing")).to_be_visible()
    expect_marks(code, 0)
    code.button("Undo").click()
    expect(card(code)).to_contain_text("undone")
    expect_marks(code, 1)

    code.command("Welcome: Open Walkthrough...")
    code.choose("Get started with Proofmend")
    ticked = code.page.locator(".getting-started-step:has(.codicon.complete) .step-title")
    expect(ticked).to_have_text(["Install the server", "Fix a failing test", "Add a model"])


def test_trying_again_after_a_refused_merge_makes_a_new_fix_which_is_committed(prices):
    code, shop, model = prices
    model.will([RIGHT, propose()], [edit("prices.py", "* count", "* count - 1"), propose("Apply the discount.")])
    code.button("Fix failing tests").click()
    expect(code.lens("verified")).to_be_visible()
    shop.edit("test_prices.py", "== 12", "== 11").git("commit", "-qam", "Give a discount")
    code.button("Accept").click()
    expect(code.panel.get_by_role("alert")).to_contain_text("With your latest changes")
    expect(card(code)).to_contain_text("withdrawn")
    code.look("refused-merge")
    code.button("Try again").click()
    expect(code.diff).to_contain_text(re.compile(r"count\s-\s1"))
    expect(card(code)).to_contain_text("Apply the discount.")
    code.button("Accept").click()

    code.button("Commit").click()
    text = code.panel.get_by_label("Text of the commit")
    expect(text).to_have_value(re.compile("^Apply the discount"))
    code.look("commit")
    text.fill("Take one off the total")
    text.press("Control+Enter")
    expect(card(code).locator(".committed")).to_be_visible()
    short, subject = shop.git("log", "-1", "--format=%h%n%s").decode().splitlines()
    assert subject == "Take one off the total"
    expect(card(code)).to_contain_text(short)
    expect(card(code).get_by_role("button", name="Commit")).to_have_count(0)
    expect(text).to_have_count(0)


def test_a_partial_accept_that_fails_is_told_of_with_the_panel_closed_and_the_cursor_can_undo_it(prices):
    code, shop, model = prices
    model.will([RELABEL, RIGHT, propose()])
    code.button("Fix failing tests").click()
    expect(code.lens("2 left")).to_be_visible()
    code.command("View: Toggle Secondary Side Bar Visibility")
    code.lens("Accept").click()
    expect(code.lens("1 left")).to_be_visible()
    code.lens("Reject").click()
    expect(code.notification("What you accepted has failed")).to_contain_text("0 of 1 fixed")
    code.look("partial-unseen")
    code.wait_for_cursor_in("labels.py")
    assert "offer" in (shop / "labels.py").read_text()
    code.page.keyboard.press("Control+z")
    code.page.keyboard.press("Control+s")
    until(lambda: "sale" in (shop / "labels.py").read_text())


def test_an_edited_proposal_is_tested_before_it_is_accepted_and_its_edits_are_never_lost(prices):
    code, shop, model = prices
    model.will([RIGHT, propose()])
    code.button("Fix failing tests").click()
    expect(code.lens("verified")).to_be_visible()
    type_in_the_diff(code, "return", " + 1")
    expect(code.lens("verified")).to_have_count(0)
    expect(card(code).get_by_text("your edits are not tested")).to_be_visible()
    code.look("edited")
    code.button("Accept").click()
    expect(code.lens("failed")).to_be_visible()
    expect(card(code)).to_contain_text("prices.py with your edits")
    expect(card(code).get_by_text("your edits are not tested")).to_be_hidden()
    expect(code.button("Accept anyway")).to_be_in_viewport()
    assert "price + count" in (shop / "prices.py").read_text()

    type_in_the_diff(code, "return", " + 2")
    code.say("/cost")
    expect(code.panel.get_by_role("note")).to_contain_text("tokens")
    code.say("/accept")
    code.confirm("Cancel")
    expect(code.message).to_have_value("/accept")
    code.message.fill("")
    code.lens("Discard my edits").click()
    expect(code.lens("failed")).to_be_visible()
    expect(code.diff).not_to_contain_text(re.compile(r"\+\s2"))

    type_in_the_diff(code, "return", " - 1")
    code.page.keyboard.press("Control+s")
    expect(code.lens("verified")).to_be_visible()
    type_in_the_diff(code, "return", "  # mine")
    code.wait_until_stored("# mine")
    code.page.reload()
    expect(code.diff).to_contain_text(re.compile(r"#\smine"))
    code.lens("Test my edits").click()
    expect(code.lens("verified")).to_be_visible()
    code.lens("Accept").click()
    expect(card(code)).to_contain_text("accepted")
    assert (shop / "prices.py").read_text() == "def total(price, count):\n    return price * count + 1 - 1  # mine\n"
