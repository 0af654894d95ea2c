"""A trace names the data files and templates that the test read, even through a cache."""

from proofmend.probe.records import EVERYTHING, TEMPLATE_ENGINE, RunRequest
from proofmend.workspace.draft import Draft


async def traces_of(project):
    async with project.runner() as runner:
        run = await runner.run(Draft(), RunRequest(trace=[EVERYTHING]))
    assert not run.failed
    return {test.name: result.trace for test, result in run.results.items()}


async def test_files_that_are_read_now_at_import_and_through_a_cache(project):
    project.write("""
        --- app.py
        import functools, pathlib
        LIMITS = pathlib.Path("limits.json").read_text()
        def query(name):
            return open(f"{name}.sql").read()
        @functools.cache
        def rates():
            return open("rates.csv").read()
        def convert():
            return rates()
        --- limits.json
        --- rates.csv
        --- a.sql
        --- b.sql
        --- out.txt
        --- test_app.py
        import os, app
        def test_a(): app.query("a")
        def test_b(): app.query("b")
        def test_first(): app.convert()
        def test_cached(): app.convert()
        def test_output():
            open("out.txt", "w").close()
            open("out.txt").close()
            os.close(os.open(".", os.O_RDONLY))
    """)
    traces = await traces_of(project)
    assert {name: (list(trace.opened), trace.opened_earlier) for name, trace in traces.items()} == {
        "test_a": (["a.sql", "limits.json"], ["limits.json"]),
        "test_b": (["b.sql", "limits.json"], ["limits.json"]),
        "test_first": (["limits.json", "rates.csv"], ["limits.json"]),
        "test_cached": (["limits.json", "rates.csv"], ["limits.json", "rates.csv"]),
        "test_output": (["limits.json"], ["limits.json"]),
    }
    assert traces["test_a"].opened["a.sql"] == ["app.py"]


async def test_a_cached_template_is_seen_in_each_test_with_the_lines_that_were_rendered(project):
    project.write("""
        --- pages/base.html
        {% block body %}{% endblock %}
        --- pages/page.html
        {% extends "base.html" %}{% block body %}
        {% if paid %}
        {{ thanks }}
        {% else %}
        {{ reminder }}
        {% endif %}{% endblock %}
        --- test_pages.py
        import django.template, jinja2, pytest
        JINJA = jinja2.Environment(loader=jinja2.FileSystemLoader("pages"))
        DJANGO = django.template.Engine(dirs=["pages"])
        @pytest.mark.parametrize("paid", [True, False])
        def test_jinja(paid):
            JINJA.get_template("page.html").render(paid=paid)
        @pytest.mark.parametrize("paid", [True, False])
        def test_django(paid):
            DJANGO.get_template("page.html").render(django.template.Context({"paid": paid}))
    """)
    traces = await traces_of(project)
    assert len(traces) == 4
    for name, trace in traces.items():
        assert trace.opened == {"pages/base.html": [TEMPLATE_ENGINE], "pages/page.html": [TEMPLATE_ENGINE]}
        assert dict(trace.lines["pages/page.html"]).keys() & {3, 5} == ({3} if "True" in name else {5})
