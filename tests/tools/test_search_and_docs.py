import importlib.machinery
import sys

import psutil

from proofmend.tools.registry import tools_for
from tests.support.tool_driver import tool_driver

LIBRARY = '''
    --- {site}/yaml/__init__.py
    open({planted!r}, "w")
    from ._loading import Loader, safe_load
    --- {site}/yaml/_loading.py
    async def safe_load(text, *more, only_in_this_version=False):
        """Read one document."""

    class Loader:
        """Reads."""

        def __init__(self, width: int = 80):
            """width: in columns"""

        def peek(self): ...
    --- {site}/PyYAML-0.7.dist-info/METADATA
    Name: PyYAML
    Version: 0.7
    --- {site}/PyYAML-0.7.dist-info/RECORD
    yaml/__init__.py,,
    yaml/_loading.py,,
'''


def test_a_fix_is_offered_neither_tool():
    for role, is_offered in (("fix", False), ("ask", True), ("edit", True)):
        names = {tool.spec.name for tool in tools_for(role, None)}
        assert ("search_by_meaning" in names, "library_docs" in names) == (is_offered, is_offered)


async def test_the_search_sees_the_draft_and_nothing_denied_and_ends_with_the_turn(project):
    project.copy_example().write("--- private/deals.py\ndef wholesale_discount(): ...\n")
    (project / "alias.py").symlink_to("private/deals.py")
    before = set(psutil.Process().children())
    async with tool_driver(project, embedding_model="none") as use:
        assert (await use("search_by_meaning", query="wholesale")).startswith("private/deals.py:1-1 def wholesale")
    async with tool_driver(project, embedding_model="none", deny=["read_file(private/*)"]) as use:
        assert (await use("search_by_meaning", query="wholesale")).startswith("No matches")
        assert "Denied" in await use("search_by_meaning", query="wholesale", path="private", fails=True)
        await use("write_file", path="shop/bulk.py", content='def price():\n    """For wholesale buyers."""\n')
        found = await use("search_by_meaning", query="wholesale")
        assert found.startswith("shop/bulk.py:1-2 def price: For wholesale buyers.\n(matched by words alone")
        await use("delete_file", path="shop/bulk.py")
        assert (await use("search_by_meaning", query="wholesale")).startswith("No matches")
        assert "no words" in await use("search_by_meaning", query=" ?", fails=True)
        assert "no folder" in await use("search_by_meaning", query="cart", path="nowhere", fails=True)
    assert set(psutil.Process().children()) <= before


async def test_a_search_that_runs_out_of_time_says_so(project, monkeypatch):
    monkeypatch.setattr("proofmend.analysis.search.client._BUDGET_SECONDS", -1)
    async with tool_driver(project.copy_example(), embedding_model="none") as use:
        assert "(partial: 3 files not indexed yet" in await use("search_by_meaning", query="cart", path="shop")


async def test_docs_are_of_the_installed_version_and_nothing_is_imported(project, tmp_path):
    site, planted = project.make_venv(pytest=False), tmp_path / "planted"
    project.write(LIBRARY.format(site=site, planted=str(planted)))
    project.write('--- mine.py\n"""Private words."""\n')
    (site / "linked.py").symlink_to(project / "mine.py")
    (site / "editable.pth").write_text(f"{project.root}\n")
    async with tool_driver(project) as use:
        head, signature, docstring = (await use("library_docs", name="yaml.safe_load")).split("\n\n")
        assert head == f"yaml.safe_load, in PyYAML 0.7\n{site}/yaml/_loading.py:1"
        assert signature == "async def safe_load(text, *more, only_in_this_version=False)"
        assert docstring == "Read one document."
        page = await use("library_docs", name="yaml.Loader")
        assert page.endswith("class Loader(width: int=80)\n\nReads.\n\nwidth: in columns\n\nMembers: peek")
        # Jedi's own stubs for PyYAML have this one.
        assert "In PyYAML 0.7, yaml has no safe_dump" in await use("library_docs", name="yaml.safe_dump", fails=True)
        assert "Did you mean peek?" in await use("library_docs", name="yaml.Loader.peak", fails=True)
        assert "imported as yaml" in await use("library_docs", name="PyYAML", fails=True)
        for name in ("mine", "linked", "pydantic"):
            assert "No library is installed" in await use("library_docs", name=name, fails=True)
        assert "dotted name" in await use("library_docs", name="os; import yaml", fails=True)
        standard = "in the standard library of Python {}.{}".format(*sys.version_info)
        for name, part in (("os.path.join", "def join(a, *p)"), ("str.split", "maxsplit")):
            page = await use("library_docs", name=name)
            assert (standard in page, part in page) == (True, True)
    assert not planted.exists()


async def test_a_compiled_module_is_not_imported_even_from_our_own_path(project, tmp_path, monkeypatch):
    shared, planted = tmp_path / "shared", tmp_path / "planted"
    project.write(f"--- {shared}/fast/__init__.py\nopen({str(planted)!r}, 'w')\nfrom ._core import go\n")
    (shared / "fast" / f"_core{importlib.machinery.EXTENSION_SUFFIXES[0]}").touch()
    monkeypatch.setenv("PYTHONPATH", str(shared), prepend=":")
    async with tool_driver(project) as use:
        assert "no source or stub" in await use("library_docs", name="fast.go", fails=True)
    assert not planted.exists()
