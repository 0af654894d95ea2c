"""Templates, SQL, JSON and other data files as suspects."""

import pytest

from proofmend.workspace.draft import Change, Draft
from tests.diagnosis.in_process import brief_of, gather_evidence

_LIBRARY = """
    --- lib.py
    import json, pathlib, sqlite3, string, tomllib

    def read(name):
        return (pathlib.Path(__file__).parent / name).read_text()

    def rate(country):
        json.loads(read("other.json"))
        return json.loads(read("rates.json"))[country]

    def limit():
        return tomllib.loads(read("limits.toml"))["most"]

    def names():
        database = sqlite3.connect(":memory:")
        try:
            database.execute("create table people (name)")
            return database.execute(read("names.sql")).fetchall()
        finally:
            database.close()

    def greet(name):
        return string.Template(read("mail.txt")).substitute(name=name)
    --- other.json
    {
      "unrelated": true,
      "empty": null
    }
"""


def _first_suspect(project, check, changes=None):
    project.write(_LIBRARY).write(f"--- test_it.py\nimport lib, unittest\ndef test_it():\n    assert {check}\n")
    evidence = gather_evidence(project, changes=changes)
    return evidence.suspects[0], brief_of(project, evidence)


@pytest.mark.parametrize(
    ("file", "content", "check", "line"),
    [
        ("rates.json", '{\n"de": 19,\n"fr" 20\n}', "lib.rate('fr') == 20", 3),
        ("rates.json", '{\n"germany": 19,\n"frnace": 20\n}', "lib.rate('france') == 20", 3),
        ("limits.toml", "least = 1\nmost = = 2\n", "lib.limit() == 2", 2),
        ("names.sql", "select\n  surname\nfrom people", "lib.names() == []", 2),
        ("mail.txt", "Hello,\nyour total: $name", "unittest.TestCase().assertIn('total: 5', lib.greet('6'))", 2),
        ("mail.txt", "Hello,\ndear $nmae", "lib.greet('Ada')", 2),
    ],
)
def test_the_line_of_a_data_file_that_the_error_is_about_is_the_first_suspect(project, file, content, check, line):
    (project / file).write_text(content)
    first, brief = _first_suspect(project, check)
    assert (first.file, first.function, first.line) == (file, "<file>", line)
    assert f"\n{line}|{content.splitlines()[line - 1]}" in brief.partition(f"## {file}")[2]


def test_a_data_file_that_the_user_has_changed_is_the_first_suspect(project):
    before = "{\n" + "".join(f'"c{n}": 1,\n' for n in range(500)) + '"last": 1}'
    (project / "rates.json").write_text(after := before.replace('"c300": 1', '"c300": 0'))
    changes = Draft({"rates.json": Change(before.encode(), after.encode())})
    first, brief = _first_suspect(project, "lib.rate('c300')", changes)
    assert (first.file, first.line) == ("rates.json", 302)
    assert '... [291 lines cut]\n292|"c290": 1,' in brief


def test_secrets_binary_files_and_sound_test_data_are_not_suspects(project):
    (project / "logo.png").write_bytes(b"\x89PNG\0\0")
    project.write("""
        --- .env
        A=1
        --- tests/expected.txt
        text
        --- lib.py
        import pathlib
        def size(*names):
            return sum(len((pathlib.Path(__file__).parent / name).read_bytes()) for name in names)
        --- test_it.py
        import lib
        def test_it():
            assert not lib.size(".env", "logo.png", "tests/expected.txt")
    """)
    assert [suspect.file for suspect in gather_evidence(project).suspects] == ["lib.py"]


async def test_a_wrong_value_is_traced_to_its_line_in_a_template(project):
    project.write("""
        --- templates/page.html
        <h1>{{ title }}</h1>
        <p>Totla: {{ total }}</p>
        --- lib.py
        import jinja2

        def page(total):
            templates = jinja2.Environment(loader=jinja2.FileSystemLoader("templates"))
            return templates.get_template("page.html").render(title="Cart", total=total)
        --- test_it.py
        import lib

        def test_page():
            assert lib.page(12) == "<h1>Cart</h1>\\n<p>Total: 12</p>"
    """)
    result = await project.explain()
    first = result["suspects"][0]
    assert (first["file"], first["function"], first["line"]) == ("templates/page.html", "<file>", 2)
    assert "<p>Totla: {{ total }}</p>" in result["brief"]
