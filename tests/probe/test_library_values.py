"""Values of NumPy, pandas, Django and SQLAlchemy read well, and showing them changes nothing."""

import functools
import mmap
import operator

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import create_engine, orm

from proofmend.probe.behaviour.literals import to_source
from proofmend.probe.behaviour.values import Describer
from proofmend.probe.project_files import ProjectFiles
from proofmend.probe.records import EVERYTHING, RunRequest
from proofmend.probe.safe_repr import show
from proofmend.workspace.draft import Draft

SALES = pd.DataFrame({"units": [1, 2, 3, 4, 5], "price": [1.5, None, 3, 4, 5], "day": pd.Categorical(list("mtwtf"))})


class Item:
    def __init__(self):
        self.size = 1

    def weigh(self):
        pass

    def __repr__(self):
        return "an item"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (np.arange(6, dtype="int8").reshape(2, 3), "ndarray(shape=(2, 3), dtype=int8, [[0, 1, 2], [3, 4, 5]])"),
        (np.full(10**6, 0.1, "float32"), "ndarray(shape=(1000000,), dtype=float32, [0.1, 0.1, 0.1, 0.1, ...])"),
        (np.array([Item(), "a"]), "ndarray(shape=(2,), dtype=object, [Item(size=1), 'a'])"),
        (np.ma.array([1.0, 2], mask=[0, 1]), "MaskedArray(shape=(2,), dtype=float64, [1.0, 2.0], mask=[False, True])"),
        ([np.int32(3), np.mean], "[np.int32(3), <function mean>]"),
        (
            SALES,
            "DataFrame(shape=(5, 3), {'units': int64 [1, 2, 3, 4, ...], 'price': float64 [1.5, nan, 3.0, 4.0, ...], "
            "'day': category ['m', 't', 'w', 't', ...]})",
        ),
        (
            SALES.set_index("day").price[:2],
            "Series(name='price', shape=(2,), dtype=float64, [1.5, nan], index='day' ['m', 't'])",
        ),
        ([pd.Timestamp("2020-01-02"), pd.NA], "[Timestamp('2020-01-02 00:00:00'), <NA>]"),
        (Item().weigh, "<method weigh of Item(size=1)>"),
        (functools.partial(Item.weigh, 1, by=str.lower), "partial(<function Item.weigh>, 1, by=<function str.lower>)"),
        (operator.attrgetter("size"), "attrgetter('size')"),
        (eval(compile("lambda item, by: 1", "shop/cart.py", "eval")), "<lambda item, by at cart.py:1>"),
    ],
    ids=range(12),
)
def test_a_value_shows_what_it_holds(value, shown):
    assert show(value) == shown


def test_a_subclasss_code_does_not_run():
    ran = []

    class Grid(np.ndarray):
        __array_finalize__ = __getitem__ = __len__ = __repr__ = lambda *_: ran.append("array")

    class Table(pd.DataFrame):
        _constructor = _constructor_sliced = property(lambda _: ran.append("frame"))

    values = [np.ones(1).view(Grid), Table({"a": [1]})]
    ran.clear()
    assert show(values) == "[Grid(shape=(1,), dtype=float64, [1.0]), Table(shape=(1, 1), {'a': int64 [1]})]"
    assert not ran


def test_an_array_in_memory_that_has_been_closed_is_not_read(tmp_path):
    memory = mmap.mmap(-1, 16)  # as in `SharedMemory`
    shared, mapped = np.ndarray(2, "int64", memory), np.memmap(tmp_path / "data", "int8", "w+", shape=2)
    column, windows = pd.Series(shared, copy=False), np.lib.stride_tricks.sliding_window_view(shared, 1)
    assert show(shared) == "ndarray(shape=(2,), dtype=int64, [0, 0])"
    memory.close()
    mapped._mmap.close()
    assert [show(value) for value in (shared[1:], windows, mapped, column)] == [
        "ndarray(shape=(1,), dtype=int64, <closed>)",
        "ndarray(shape=(2, 1), dtype=int64, <closed>)",
        "memmap(shape=(2,), dtype=int8, <closed>)",
        "Series(shape=(2,), dtype=int64, <closed>)",
    ]


def test_repr_is_called_only_on_request_and_only_where_it_says_more():
    class Unfinished:
        def __repr__(self):
            return self.absent

    shown = show([Item(), Unfinished(), np.ones(1)], calls_repr=True)
    assert shown == "[an item, <Unfinished>, ndarray(shape=(1,), dtype=float64, [1.0])]"


async def test_django_values_are_shown_without_a_query(project):
    project.write("""
        --- shop/__init__.py
        --- shop/models.py
        from django.db import models
        class Author(models.Model):
            password = models.TextField()
        class Book(models.Model):
            title = models.TextField()
            pages = models.IntegerField()
            author = models.ForeignKey(Author, models.CASCADE)
            def __str__(self): return self.author.password
        --- shop/shelf.py
        def arrange(value, key=None):
            pass
        --- test_shop.py
        import django, django.conf
        database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
        django.conf.settings.configure(INSTALLED_APPS=["shop"], DATABASES={"default": database})
        django.setup()
        from django.db import connection, models
        from django.utils.functional import SimpleLazyObject
        from shop.models import Author, Book
        from shop.shelf import arrange
        def test_it():
            with connection.schema_editor() as editor:
                editor.create_model(Author), editor.create_model(Book)
            author = Author.objects.create(password="hunter2")
            Book.objects.create(title="Emma", pages=474, author=author)
            len(fetched := Book.objects.values_list("title"))
            either = models.Q(pages__gt=9) | models.Q(title="Emma")
            values = [author, Book.objects.defer("title").get(), fetched, author.book_set, author.book_set.all()]
            values += [Book.objects.filter(either).exclude(id=2).order_by("-id")[:3], SimpleLazyObject(Book)]
            with connection.execute_wrapper(lambda *query: queries.append(query)):
                queries = []
                for value in values:
                    arrange(value, key=arrange)
            assert not queries
    """)
    async with project.runner() as runner:
        run = await runner.run(Draft(), RunRequest(trace=[EVERYTHING], focus_test="test_shop.py::test_it"))
    [result] = run.results.values()
    assert result.outcome == "passed", result.failure
    calls = result.trace.calls["shop/shelf.py"]
    assert [call.arguments["value"] for call in calls] == [
        "Author(id=1, password=[redacted])",
        "Book(id=1, title=<deferred>, pages=474, author_id=1)",
        "QuerySet([('Emma',)])",
        "<RelatedManager of Book for Author(id=1, password=[redacted])>",
        "<QuerySet of Book, not evaluated, where {'author': Author(id=1, password=[redacted])}>",
        "<QuerySet of Book, not evaluated, where (pages > 9 or title = 'Emma') and not (id = 2), order by ['-id'], "
        "rows [0:3]>",
        "<SimpleLazyObject, not evaluated>",
    ]
    assert calls[0].arguments["key"] == "<function arrange>"


def test_a_row_of_sqlalchemy_shows_its_columns_and_loads_none():
    class Base(orm.DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "user"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        password: orm.Mapped[str]

    Base.metadata.create_all(engine := create_engine("sqlite://"))
    with orm.Session(engine) as session:
        session.add(user := User(password="hunter2", id=1))
        assert show([user, session]) == "[User(id=1, password=[redacted]), <Session>]"
        session.commit()
        assert show(user) == show(user) == "User(id=<expired>, password=<expired>)"
    engine.dispose()


@pytest.mark.parametrize(
    "table",
    [
        SALES[["units", "price"]],
        SALES.units[1:3],
        pd.Series({"a": "x", "b": "y"}, name="length").rename_axis("name"),
    ],
    ids=range(3),
)
def test_the_behaviour_diff_writes_a_table_as_source_that_gives_it_back(table):
    source, names = to_source(table, imports := {}, guesses=True), {}
    exec("\n".join(imports.values()), names)
    assert_equal = pd.testing.assert_series_equal if table.ndim == 1 else pd.testing.assert_frame_equal
    assert_equal(eval(source, names), table)
    assert Describer(ProjectFiles("."), (), may_run_code=True).views(table)[0].text == source


def test_a_table_that_lists_would_not_give_back_is_not_written():
    assert to_source(SALES, guesses=True) is None
