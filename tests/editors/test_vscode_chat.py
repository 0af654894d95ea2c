"""The chat in real VS Code: steering, rewinding, commands, attachments and new packages."""

import base64
import json
import re
import threading

import pytest
from playwright.sync_api import expect

from tests.editors.prices import RELABEL, RIGHT, STALL
from tests.editors.workbench import until
from tests.support.fake_provider import call, edit, propose, run
from tests.support.images import picture

pytestmark = pytest.mark.timeout(400)

_HAND_OVER = """(target, [kind, image, uris]) => {
    const data = new DataTransfer();
    const bytes = Uint8Array.from(atob(image), (letter) => letter.charCodeAt(0));
    if (image) data.items.add(new File([bytes], "a.png", {type: "image/png"}));
    if (uris) data.setData("text/uri-list", uris);
    const options = {clipboardData: data, dataTransfer: data, bubbles: true, cancelable: true};
    target.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options));
}"""


def told(model):
    return json.dumps(model.requests[-1]["messages"])


def test_a_turn_is_steered_watched_stopped_reloaded_and_rewound(prices):
    code, _, model = prices
    may_go_on = threading.Event()
    todos = call("set_todos", todos=[{"text": "Rename the label", "status": "doing"}])
    steps = [RELABEL, run("seq 41 42; exit 3"), call("read_file", path="absent.py")]
    first = ["I begin with the label.", todos]
    model.will(first, lambda _: may_go_on.wait(300) and steps, [run("echo ask")], STALL, ["It is a shop."])
    code.say("Call a sale an offer.")
    queued, transcript = code.panel.get_by_label("Queued"), code.panel.locator(".transcript")
    until(lambda: model.requests and "Rename the label" in told(model))
    code.message.fill("In capitals.")
    code.message.press("Enter")
    expect(queued).to_contain_text("In capitals.")
    code.button("Take back").click()
    expect(code.message).to_have_value("In capitals.")
    expect(queued).to_be_hidden()
    code.message.fill("In lower case.")
    code.button("Queue").click()
    expect(queued).to_contain_text("In lower case.")
    code.look("queued")
    may_go_on.set()

    expect(code.panel.get_by_label("Question")).to_contain_text("echo ask")
    assert ("In lower case." in told(model), "In capitals." in told(model)) == (True, False)
    expect(transcript.get_by_label("You")).to_have_text(["Call a sale an offer.", "In lower case."])
    expect(transcript.locator(".diff .added")).to_have_text('+SALE = "offer"')
    expect(transcript.locator(".call", has_text="seq").locator(".headline")).to_have_text("exited with status 3")
    expect(transcript.locator(".output")).to_have_text("41 42")
    expect(transcript.locator(".call.failed .reason")).to_contain_text("absent.py")
    expect(transcript.get_by_label("doing: Rename the label")).to_be_visible()
    code.look("steps")
    code.message.fill("No need for that.")
    code.button("Answer").click()
    expect(transcript).to_contain_text("Let me think")
    assert "No need for that." in told(model)

    code.message.fill("And the prices.")
    code.message.press("Enter")
    expect(queued).to_contain_text("And the prices.")
    code.message.press("Escape")
    expect(code.button("Continue")).to_be_visible()
    code.reload_and_open_chat()
    expect(queued).to_contain_text("And the prices.")
    expect(transcript).to_contain_text(re.compile(r"I begin with the label.*edit file", re.DOTALL))
    code.button("View draft").click()
    expect(code.page.locator(".multiDiffEditor")).to_contain_text('"offer"')
    code.look("draft")

    code.say("What is this?")
    expect(transcript).to_contain_text("It is a shop.")
    assert "And the prices." in told(model)
    expect(code.button("Send")).to_be_visible()
    transcript.get_by_role("button", name="Rewind").first.click()
    code.confirm("Rewind")
    expect(code.message).to_have_value("Call a sale an offer.")
    expect(transcript).not_to_contain_text("I begin with the label.")
    expect(code.status).to_have_text("Proofmend")
    code.say("/diff")
    expect(code.panel.get_by_role("note").last).to_contain_text(re.compile("no|nothing", re.IGNORECASE))


def test_commands_are_carried_out_and_images_are_attached(prices):
    code, shop, model = prices
    model.will(["It is red."])
    transcript = code.panel.locator(".transcript")
    code.say("/help")
    expect(code.panel.get_by_role("note")).to_contain_text("/rewind")
    code.look("help")
    code.say("!cat labels.py")
    expect(transcript.locator(".command")).to_contain_text('SALE = "sale"')
    expect(transcript.get_by_label("You")).to_have_text(["!cat labels.py"])
    code.say("/ask")
    expect(code.panel.get_by_label("Mode")).to_have_value("ask")

    code.message.fill("What colour is this?")
    code.message.evaluate(_HAND_OVER, ["paste", base64.b64encode(picture()).decode(), ""])
    expect(code.message).to_have_value(re.compile(r"\? @.*\.png"))
    code.message.evaluate(_HAND_OVER, ["drop", "", (shop / "prices.py").as_uri()])
    expect(code.message).to_have_value(re.compile(r" @prices.py $"))
    code.message.press("Enter")
    expect(transcript).to_contain_text("It is red.")
    assert ("image/png" in told(model), "def total" in told(model)) == (True, True)
    code.look("image")

    code.say("/clear")
    expect(code.button("Fix failing tests")).to_be_visible()
    code.say("/resume")
    code.choose("!cat labels.py")
    expect(transcript).to_contain_text("It is red.")


def test_a_package_is_approved_and_reaches_the_users_environment_only_on_a_click(prices):
    code, shop, model = prices
    uses_it = edit("prices.py", "def total", "import money\n\ndef total")
    model.will([call("add_dependency", packages=["money"])], [uses_it, RIGHT, propose()], ["Done."])
    code.say("/edit Use the money package.")
    expect(code.panel.get_by_label("Question")).to_contain_text("money")
    code.look("package")
    code.button("Once").click()
    proposal = code.panel.get_by_label("Proposal")
    expect(proposal.locator(".files li")).to_have_text(["prices.py", "requirements.txt"])
    code.button("Accept").click()
    expect(code.panel.get_by_label("Your environment")).to_contain_text("pip install")
    assert (shop / "requirements.txt").read_text() == "money>=1.5\n"
    assert not list(shop.root.glob(".venv/lib/*/site-packages/money"))
    code.button("Run in terminal").click()
    until(lambda: list(shop.root.glob(".venv/lib/*/site-packages/money")))
