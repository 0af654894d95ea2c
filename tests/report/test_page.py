"""The report of a conversation."""

import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

from proofmend.conversation.history import find_conversation
from proofmend.core.folders import state_folder
from proofmend.report.page import render_page
from tests.support.cli import run_json
from tests.support.fake_provider import call, edit, propose

MARKUP = '</pre><script>alert(1)</script><img src="https://example.invalid/x" onerror=alert(1)>\x1b[2J'
OURS = "html head meta title style body main header section div dl dt dd h1 h2 h3 p ul ol li a i b em span small strong"
OURS += " time details summary pre code blockquote"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


async def test_a_fix_that_looped_and_failed_first_is_told_whole_and_all_of_it_stays_text(project, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    project.write(f"""
        --- fees.py
        def fee(total):
            return 0 if total > 50 else 5  # {MARKUP}
        --- test_fees.py
        from fees import fee

        def test_free():
            assert fee(50) == 0, {MARKUP!r}
    """)
    read = [MARKUP, call("read_file", path="fees.py")]
    wrong, right = edit("fees.py", "> 50", "> 51"), edit("fees.py", "> 51", ">= 50")
    model.will(read, read, read, [edit("fees.py", MARKUP * 2, "")], [wrong, propose()], [right, propose(MARKUP)])
    result = await project.fix(model="openai:stand-in")
    source = render_page(find_conversation(result["id"]))
    page = Page(source)
    assert page.tags <= set(OURS.split())
    assert not re.search(r"\x1b|url\(|@import", source)
    names = {"lang", "charset", "http-equiv", "content", "name", "class", "id", "href", "title", "style", "open"}
    assert {name for name, _ in page.attributes} <= names
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
    usage = result["usage"]
    for words in (
        MARKUP[:-4],
        "fee(total=50) -> 5",
        "Looped on read_file (fees.py), with the same result 2 times",
        "edit_file failed: ",
        "A draft failed: test_fees.py::test_free still fails",
        "+    return 0 if total >= 50 else 5",
        "verified 1 of 1 fixed, 1 test ran",
        f"{usage['input_tokens']:,} in",
        "6 model calls",
    ):
        assert words in page.text


def test_the_command_reports_on_a_conversation_of_the_first_format(project):
    shutil.copytree(Path(__file__).parents[1] / "contract/format_1", state_folder("conversations"), dirs_exist_ok=True)
    result = run_json(project, "report", "6f68", "--output", "report.html")
    assert (result["status"], result["report"]) == (0, str(project / "report.html"))
    assert "Proposal, " in Page((project / "report.html").read_text()).text
