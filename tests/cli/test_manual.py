"""Every command line in the manual is one that the parser takes, and every link in it leads somewhere."""

import re
import shlex
from functools import cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from markdown_it import MarkdownIt

from proofmend.cli.arguments import parse
from proofmend.core.errors import SetupError

ROOT = Path(__file__).parents[2]
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("*/README.md")} - {*ROOT.glob(".*/*.md")})
WORKFLOW = ROOT / "examples/github-actions.yml"


@cache
def tokens_of(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def calls_in(script):
    """The arguments of each call of proofmend."""
    for line in script.replace("\\\n", " ").splitlines():
        for start in re.finditer(r"(?:^|[|;&(] *|-- |\$ |bin/)proofmend(?= )", line.strip()):
            words = shlex.shlex(line.strip()[start.end() :], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word[:1] not in tuple("|;&<>)"), words))


def scripts_in(page):
    if page == WORKFLOW:
        jobs = yaml.safe_load(page.read_text("utf-8"))["jobs"].values()
        return [step.get("run", "") for job in jobs for step in job["steps"]]
    tokens = tokens_of(page)
    usages = [re.sub(r"[\[\]]", "", token.content) for token in tokens if token.type == "code_inline"]
    return usages + [token.content for token in tokens if token.type in ("fence", "code_block")]


def refusal_of(arguments):
    try:
        parse([word for word in arguments if word not in ("-h", "--help")])
    except SetupError as error:
        return error.message
    return None


def anchors_of(page):
    """As GitHub makes them."""
    tokens, anchors = tokens_of(page), []
    for number, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[number + 1].children)
            anchors.append(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-"))
    return {f"{name}-{times}" if (times := anchors[:i].count(name)) else name for i, name in enumerate(anchors)}


def broken_links(page):
    for token in tokens_of(page):
        address = token.attrs.get("href") or token.attrs.get("src")
        if address and not (parts := urlsplit(address)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            if not target.exists() or (parts.fragment and unquote(parts.fragment) not in anchors_of(target)):
                yield address


@pytest.mark.parametrize("page", [*PAGES, WORKFLOW], ids=lambda page: page.relative_to(ROOT).as_posix())
def test_its_command_lines_parse(page):
    calls = [call for script in scripts_in(page) for call in calls_in(script)]
    assert {shlex.join(call): why for call in calls if (why := refusal_of(call))} == {}
    assert calls or page not in (ROOT / "README.md", ROOT / "docs/reference/commands.md", WORKFLOW)


def test_every_link_and_anchor_leads_somewhere():
    assert {(page.relative_to(ROOT).as_posix(), link) for page in PAGES for link in broken_links(page)} == set()


def test_these_checks_can_fail(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# A `b`\n[1](#a-b) [2](#a) ![3](gone.png) `proofmend mend`\n"
        "```sh\ngit diff | proofmend fix \\\n --fast # no\n```\n"
    )
    assert list(broken_links(page)) == ["#a", "gone.png"]
    assert [call for script in scripts_in(page) for call in calls_in(script) if refusal_of(call)] == [
        ["mend"],
        ["fix", "--fast"],
    ]
