import json
import sysconfig

import pytest

from proofmend.core.errors import SetupError
from proofmend.workspace.globs import Glob
from tests.support.images import picture
from tests.support.tool_driver import tool_driver

FILES = ["a.py", "a.pyi", "b c.md", "src/d.py", "src/test_d.py", "tests/e.py", "{{name}}/f.txt", "#g"]


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("*.{pyi,md}", ["a.pyi", "b c.md"]),
        ("*.{pyi, md}", ["a.pyi", "b c.md"]),
        ("*.pyi,*.md", ["a.pyi", "b c.md"]),
        ("*.pyi *.md", ["a.pyi", "b c.md"]),
        ("*.{md}", ["b c.md"]),
        ("b c.md", ["b c.md"]),
        ("{src,tests}/**/{d,e}.{p{y,x},c}", ["src/d.py", "tests/e.py"]),
        ("!*.{py,pyi,txt}", ["b c.md", "#g"]),
        ("*.py !test_* !tests/", ["a.py", "src/d.py"]),
        ("{!src/**,*.py}", ["a.py", "tests/e.py"]),
        ("./*.py", ["a.py"]),
        ("[!ad].py", ["tests/e.py"]),
        ("{{name}}/*", ["{{name}}/f.txt"]),
        ("#*", ["#g"]),
    ],
)
def test_a_glob_matches(glob, matched):
    assert list(filter(Glob(glob).matches, FILES)) == matched


@pytest.mark.parametrize("glob", ["*.{py,md", "a}", "[ab", "!(a).py", "*.(py|md)", "!", "a\\", "[z-a]", "{1..9999}"])
def test_a_glob_that_cannot_be_parsed_is_an_error(glob):
    with pytest.raises(SetupError, match="is not a valid glob"):
        Glob(glob)


async def test_the_tools_take_globs(project):
    project.write("--- src/a/b.py\nx = 1\n--- src/c.md\nx\n--- d.txt\nx\n").commit()
    async with tool_driver(project) as tool:
        assert await tool("list_files", glob="*.{py,md}") == "src/a/b.py\nsrc/c.md"
        assert await tool("search", pattern="x", glob="!src/") == "d.txt:1: x"
        for glob in ("a/*.py", "src/a/*.py"):
            assert await tool("list_files", path="src", glob=glob) == "src/a/b.py"
            assert await tool("search", pattern="x", path="src", glob=glob) == "src/a/b.py:1: x = 1"
        assert "no file in . matches the glob" in await tool("search", pattern="x", glob="*.rs")
        assert "not a glob" in await tool("git", command="log", path="*.py", fails=True)


async def look(tool, path):
    await tool("read_file", path=path)
    *_, result = tool.turn.state.transcript.results.values()
    return tool.turn.conversation.get_blob(result.images[0].blob)


async def test_the_model_looks_at_images_that_its_commands_made(project, sandbox, tmp_path):
    project.write("--- .gitignore\nout/\n--- out/keep\n--- secrets/keep\n")
    new, old = picture(colour="blue"), picture()
    for name, data in {"new.png": new, "out/old.png": old, "secrets/scan.png": old, "../other.png": old}.items():
        (project / name).write_bytes(data)
    async with tool_driver(project.commit(), sandbox=sandbox) as tool:
        assert await look(tool, "out/old.png") == old
        folder = (await tool.run('echo "$TMPDIR"')).splitlines()[0]
        made = ["plot.png", "out/plot.png", "out/old.png", f"{folder}/plot.png"]
        await tool.run(" && ".join(f"cp new.png {name}" for name in made))
        assert [await look(tool, name) for name in made] == [new] * 4
        assert not tool.working_copy.draft
        await tool.run(f"ln -s {project / 'secrets/scan.png'} {folder}/link.png; mkfifo {folder}/pipe.png")
        for name in ("secrets/scan.png", "../other.png", "gone.png", f"{folder}/link.png", f"{folder}/pipe.png"):
            await tool("read_file", path=name, fails=True)
        if sandbox == "bubblewrap":
            await tool("read_file", path=str(tmp_path / "other.png"), fails=True)
        [target] = tool.executor._tool("read_file").targets({"path": "/tmp/any.png"})
        assert target.default == ("ask" if sandbox == "none" else "allow")
        await tool.working_copy.shell.close()
        assert await look(tool, "out/old.png") == old
        assert "Their files last until" in await tool("read_file", path=f"{folder}/plot.png", fails=True)


async def test_the_model_reads_libraries_and_nothing_else_outside(project, tmp_path):
    project.write("--- shop.py\nimport rates\n--- .gitignore\n.venv\n")
    site, sibling = project.make_venv(), tmp_path / "sibling"
    files = {site / "rates" / name: "RATE = 7\n" for name in ("__init__.py", "table.csv", "server.key", "denied.py")}
    files |= {sibling / name: "RATE = 8\n" for name in ("tax.py", "notes.txt")}
    for file, text in (files | {tmp_path / "private.py": "RATE = 9\n", site / "sibling.pth": str(sibling)}).items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    (site / "rates/link.py").symlink_to(tmp_path / "private.py")
    (site / "rates/up").symlink_to(tmp_path)
    async with tool_driver(project, deny=["read_file(.venv/*/denied.py)"]) as tool:
        for path in (site / "rates/__init__.py", site.relative_to(project.root) / "rates/table.csv"):
            assert await tool("read_file", path=str(path)) == "1|RATE = 7"
        assert await tool("list_files", path=f"{site}/rates") == "__init__.py\ntable.csv"
        assert (
            await tool("search", pattern="RATE", path=str(site), glob="*.py") == f"{site}/rates/__init__.py:1: RATE = 7"
        )
        assert await tool("search", pattern="RATE", path=str(sibling)) == f"{sibling}/tax.py:1: RATE = 8"
        assert "def dumps(" in await tool("file_symbols", path=json.__file__)
        assert "def dumps(" in await tool("search", pattern="^def dumps", path=json.__file__)
        for name in ("server.key", "denied.py", "link.py", "up/private.py", "../../../../pyvenv.cfg", "gone.py", "\0"):
            await tool("read_file", path=f"{site}/rates/{name}", fails=True)
        await tool("read_file", path=f"{sibling}/notes.txt", fails=True)
        await tool("search", pattern="RATE", path=f"{site}/rates/up", fails=True)
        await tool.edit(f"{site}/rates/__init__.py", "7", "8", fails=True)
        said = await tool("read_file", path=str(tmp_path / "private.py"), fails=True)
        assert str(site) in said
        assert sysconfig.get_path("stdlib").rpartition("/")[2] in said
        assert not tool.context.state.seen
