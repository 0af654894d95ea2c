import os
from contextlib import asynccontextmanager

import pytest

from proofmend.analysis.search.chunks import chunks_of
from proofmend.analysis.search.client import DEFAULT_MODEL, Finder
from proofmend.analysis.search.index import FILE_NAME, Index
from proofmend.analysis.source import Source
from proofmend.core.events import Notice

CODE = '''
    --- billing/tax.py
    import math

    VAT_RATE = 0.2

    class Invoice:
        """What a customer owes."""

        def roundedTotal(self):
            return math.ceil(self.total)
    --- accounts.py
    def verify(user, secret):
        """Compare the password's hash."""

    def purge(user):
        """Erase an account permanently."""

    def greet(user):
        """Send a welcome email."""
    --- tests/test_tax.py
    def test_rounded_total():
        assert rounded_total()
'''


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def paths_in(project):
    return [path.relative_to(project.root).as_posix() for path in project.root.rglob("*.py")]


@asynccontextmanager
async def searching(project, home, model="none"):
    events = []
    finder = Finder(project.root, home, model, project.root, events.append)

    async def search(query, below="."):
        search.found = await finder.search(paths_in(project), query, below, 10)
        search.notices = " ".join(event.text for event in events if isinstance(event, Notice))
        return [hit.headline.partition(":")[0] for hit in search.found.hits]

    try:
        yield search
    finally:
        await finder.close()


def test_a_line_is_in_one_chunk_and_imports_are_in_none(project):
    chunks = chunks_of(Source((project.write(CODE) / "billing/tax.py").read_text()))
    assert [(chunk.start, chunk.end, chunk.text) for chunk in chunks] == [
        (5, 9, 'class Invoice: """What a customer owes."""'),
        (8, 9, "def rounded Total(self): return math.ceil(self.total)"),
        (3, 3, "VAT RATE = 0.2"),
    ]


async def test_words_are_found_inside_names_in_any_form_and_tests_come_later_unless_asked_for(project, home):
    async with searching(project.write(CODE), home) as search:
        assert await search("Where is rounding done?") == ["def Invoice.roundedTotal", "def test_rounded_total"]
        assert (await search("the test of rounding"))[0] == "def test_rounded_total"
        assert await search("rounding", below="tests") == ["def test_rounded_total"]
        assert await search('vat" OR (NEAR* \0 \ud800') == ["VAT_RATE = 0.2"]
        assert not search.notices


async def test_odd_files_are_searched_or_passed_over_and_a_damaged_index_is_made_again(project, home, tmp_path):
    project.write("--- broken.py\ndef refund(:\n--- escapes.py\ndef odd():\n    '\\ud800 refund'\n")
    (project / "binary.py").write_bytes(b"\0refund")
    (project / os.fsdecode(b"\xff.py")).write_text("def refund_too(): ...")
    (tmp_path / "outside.py").write_text("def refund_outside(): ...")
    (project / "link.py").symlink_to(tmp_path / "outside.py")
    (home / FILE_NAME).write_text("not a database" * 100)
    async with searching(project, home) as search:
        assert sorted(await search("refund")) == ["def odd", "def refund("]


def test_only_changed_files_are_parsed_and_what_there_is_no_time_for_is_not_left_stale(project, home, monkeypatch):
    parsed = []
    monkeypatch.setattr("proofmend.analysis.search.index.chunks_of", lambda s: parsed.append(s) or chunks_of(s))
    index, paths = Index(home / FILE_NAME, project.write(CODE).root), paths_in(project)
    assert (index.update(paths, 60), len(parsed)) == ([], 3)
    index.keep_vectors("model", dict.fromkeys(index.paths(), b"vector"))
    project.edit("accounts.py", "Erase", "Scrub")
    assert (index.update(paths, 60), len(parsed)) == ([], 4)
    assert (len(index.matching(["scrub"])), index.matching(["erase"])) == (1, {})
    assert index.paths().keys() - index.vectors("model") == index.matching(["scrub"]).keys()
    assert not index.vectors("another model")
    project.edit("accounts.py", "Scrub", "Erase")
    assert "accounts.py" in index.update(paths, -1)
    assert not index.matching(["scrub"])
    index.close()


async def test_a_model_is_downloaded_once_with_notice_and_finds_what_shares_no_word(project, home, monkeypatch):
    question = "delete someone for good"
    async with searching(project.write(CODE), home) as search:
        assert "def purge" not in await search(question)
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HOME", str(home / "hub"))
    async with searching(project, home, model=None) as search:
        with monkeypatch.context() as hurried:
            hurried.setattr("proofmend.analysis.search.client._BUDGET_SECONDS", -1)
            await search(question)
            assert search.found.unread + search.found.unembedded >= 3
        assert (await search(question))[0] == "def purge"
        assert (search.found.unread, search.found.unembedded) == (0, 0)
        assert search.notices.startswith(f"Downloading {DEFAULT_MODEL}")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for model in (None, str(next(home.rglob("tokenizer.json")).parent)):
        async with searching(project, home, model) as search:
            assert ((await search(question))[0], search.notices) == ("def purge", "")


@pytest.mark.parametrize(
    ("model", "why"),
    [(None, "cannot be fetched"), ("billing", "it needs tokenizer.json"), ("no such", "neither a folder")],
)
async def test_without_its_model_it_says_why_and_goes_by_words(project, home, monkeypatch, model, why):
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("HF_HOME", str(home / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    async with searching(project.write(CODE), home, model) as search:
        assert await search("password") == ["def verify"]
        assert "by its words alone" in search.notices
        assert why in search.notices


async def test_the_extra_is_missed_only_if_a_model_is_asked_for(project, home, monkeypatch):
    monkeypatch.setattr("proofmend.analysis.search.client.find_spec", lambda name: None)
    for model, is_told in ((None, False), (DEFAULT_MODEL, True)):
        async with searching(project.write(CODE), home, model) as search:
            assert await search("password") == ["def verify"]
            assert ("pip install '.[search]'" in search.notices) == is_told
