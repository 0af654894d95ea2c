"""Finishing a rename or a move that the user has begun."""

import pytest

from proofmend.analysis.modules import Modules
from proofmend.analysis.source import Source
from proofmend.repair.edits import apply_edits
from proofmend.repair.refactoring.detect import Move, Rename, detect_refactorings
from proofmend.repair.refactoring.moves import follow_moves
from proofmend.repair.refactoring.renames import follow_renames
from proofmend.workspace.draft import Change, Draft
from tests.support.project import changed_lines, parse_files

SHOP = """
    --- shop/__init__.py
    from . import cart, post
    --- shop/money.py
    def tax(x):
        return x / 5
    class Purse:
        def get(self):
            return 1
    --- shop/cart.py
    from .money import Purse, tax
    def total(x):
        return x + tax(x)
    def first(options):
        return Purse().get() + options.get("a")
    --- shop/post.py
    from shop import money
    def second(purse):
        return purse.get()
    def fee():
        return money.tax(5)
    --- test_shop.py
    import shop
    def test_total():
        assert shop.cart.total(10) + shop.post.fee() == 13
    def test_purse():
        assert shop.cart.first({"a": 1}) + shop.post.second(shop.money.Purse()) == 3
"""


def added(result):
    return [line[1:].strip() for line in changed_lines(result["diff"]) if line[0] == "+"]


async def test_a_rename_is_carried_through_several_files(project):
    result = await project.write(SHOP).commit().edit("shop/money.py", "tax", "levy").fix()
    assert added(result) == ["from .money import Purse, levy", "return x + levy(x)", "return money.levy(5)"]
    assert (result["verdict"], "rename of `tax` to `levy`" in result["summary"]) == ("verified", True)


async def test_a_method_is_renamed_only_where_a_failure_shows_that_it_is_meant(project):
    result = await project.write(SHOP).commit().edit("shop/money.py", "get", "count").fix()
    assert added(result) == ['return Purse().count() + options.get("a")', "return purse.count()"]
    assert result["verdict"] == "verified"


async def test_a_failure_that_a_finished_rename_uncovers_is_named(project):
    project.write(SHOP + "    raise LookupError('no settings')\n").commit().edit("shop/money.py", "tax", "levy")
    result = await project.fix()
    assert "is not enough: test_shop.py still fails (LookupError: no settings)" in result["reasons"][0]
    assert not result["diff"]


async def test_a_fault_in_the_set_up_that_it_uncovers_is_reported_as_one(project):
    project.write(SHOP + "    import absent_package\n").commit().edit("shop/money.py", "tax", "levy")
    assert (await project.fix())["error"]["code"] == "missing-package"


async def test_a_file_that_a_broken_conftest_kept_from_loading_is_not_said_to_have_failed_before(project):
    project.write(SHOP + "    --- conftest.py\n    import shop\n    --- test_tax.py\n    from shop.money import tax\n")
    result = await project.commit().edit("shop/money.py", "tax", "levy").fix("test_shop.py::test_total")
    assert (result["verdict"], result["tests"]["undecided"]) == ("inconclusive", ["test_tax.py"])


async def test_a_failure_is_found_again_after_an_added_import_has_shifted_it(project):
    project.write("""
        --- lib.py
        def half(x): return x / 2
        class Purse:
            def get(self): return 4
        def use(purse):
            fee = half(2)
            return purse.get() + fee
        def other(purse): return purse.get("a")
        --- test_it.py
        import lib
        def test_it():
            assert lib.use(lib.Purse()) == 5
    """)
    project.commit().edit("lib.py", "def half(x): return x / 2\n", "").edit("lib.py", "def get", "def count")
    result = await project.write("--- sums.py\ndef half(x): return x / 2\n").fix()
    assert (result["verdict"], added(result)[-1]) == ("verified", "return purse.count() + fee")


async def test_nothing_is_imported_from_a_file_whose_name_cannot_be_spelt(project):
    project.write("--- lib.py\nA = 3\ndef f(): return A\n--- test_it.py\nimport lib\ndef test_it():\n    lib.f()\n")
    result = await project.commit().edit("lib.py", "A = 3\n", "").write("--- load-data.py\nA = 3\n").fix()
    assert (result["verdict"], result["diff"]) == ("failed", "")


async def test_the_tests_follow_a_rename_only_on_request_and_then_with_the_code_and_the_new_values(project):
    project.write("""
        --- lib.py
        def tax(): return 1
        --- app.py
        from lib import tax
        --- test_it.py
        import app
        from lib import tax
        def test_it():
            assert tax() == 1
    """)
    result = await project.commit().edit("lib.py", "tax(): return 1", "levy(): return 2").fix()
    assert (result["diff"], "--update-test (Update this test) finishes it" in result["reasons"][1]) == ("", True)
    result = await project.fix(update_test=True)
    assert (result["verdict"], added(result)) == ("needs-review", [*["from lib import levy"] * 2, "assert levy() == 2"])


async def test_a_rename_in_another_file_is_followed_only_once_a_failure_names_it(project):
    project.write("""
        --- a.py
        def one(): return 1
        --- b.py
        def two(): return 2
        --- c.py
        def three(): return 3
        --- app.py
        from a import one
        from b import two
        --- nightly.py
        from c import three
        --- test_it.py
        def test_it():
            import app
    """)
    project.commit().edit("a.py", "one", "uno").edit("b.py", "two", "dos").edit("c.py", "three", "tres")
    assert added(await project.fix()) == ["from a import uno", "from b import dos"]


async def test_the_brief_shows_a_change_to_a_module_that_was_never_imported(project):
    project.write(SHOP + "    --- shop/rates.py\n    LOW = 1\n").commit().edit("shop/money.py", "def tax", "def _")
    brief = (await project.edit("shop/rates.py", "LOW = 1", "def tax(x): pass").explain())["brief"]
    assert ("-def tax(x):" in brief, "+def tax(x): pass" in brief) == (True, True)


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("def f(a): pass", "def g(a, b=1): pass", [("f", "g", "global")]),
        ("def f(a=1): pass", "def f(b=1): pass", [("a", "b", "parameter")]),
        ("RATE = 1", "LEVY = 1", [("RATE", "LEVY", "global")]),
        ("RATE = 1", "RAET = 1", []),
        ("def f(): pass", "def g(): pass\nf = g", []),
        ("def f(): pass", "def g(): pass\ndef h(): pass", []),
        ("def f(): pass", "def g(: pass", []),
        ("def backup(db): return list(db)", "def wipe(db): db.clear()", []),
        (
            "def f(): return 1\ndef h(): pass",
            "def g(): return 1\ndef k(): pass",
            [("f", "g", "global"), ("h", "k", "global")],
        ),
        ("def f(keep=False): pass", "def f(delete=True): pass", []),
        ("WAIT = env('a', 5)", "TRIES = env('b', 5)", []),
        ("class C:\n def f(s): pass", "class C:\n def g(s): pass", [("f", "g", "method")]),
        pytest.param("A = 1", "A = " + " + ".join(["'a'"] * 1200), [], id="a very long expression"),
    ],
)
def test_what_counts_as_a_rename(old, new, found):
    changes = Draft({"lib.py": Change(old.encode(), new.encode())})
    assert [(rename.old, rename.new, rename.kind) for rename in detect_refactorings(changes)] == found


@pytest.mark.parametrize(
    ("left", "home", "new", "found"),
    [
        ("", "b.py", "A = 3", [Move("a.py", "A", "b.py")]),
        ("WORKERS = 3", "b.py", "A = 3", [Move("a.py", "A", "b.py")]),
        ("", "b.py", "A = 500", []),
        ("", "test_a.py", "A = 3", []),
        ("", "load-data.py", "A = 3", []),
    ],
)
def test_what_counts_as_a_move(left, home, new, found):
    assert (
        detect_refactorings(Draft({"a.py": Change(b"A = 3", left.encode()), home: Change(None, new.encode())})) == found
    )


def followed(change, text, *also, file="p/user.py", package="--- p/__init__.py\nfrom .a import *\n"):
    files = parse_files(f"{package}--- p/a.py\nclass C: pass\n--- p/b.py\ng = 1\n--- p/c.py\ndef f(): pass\n") | {
        file: text
    }
    modules = Modules(list(files), {path: Source(content) for path, content in files.items()}.get)
    found = (follow_moves if isinstance(change, Move) else follow_renames)([change, *also], modules)
    return apply_edits(text, {edit for path, edit in found if path == file})


def check_that_the_marks_follow(rename, text, **where):
    assert followed(rename, text.replace("§", rename.old), **where) == text.replace("§", rename.new)


RENAME = Rename("p/a.py", "f", "g", "global")
MOVE = Move("p/a.py", "f", "p/b.py")


@pytest.mark.parametrize(
    "text",
    [
        "import p as q\nq.§(q.a.§, other.f, 'f')",
        "from p import §\n__all__ = ['§']\ndef h(f):\n    return f\n§()",
        "from .a import § as h\nh(f)",
        "from .a import § as §",
        "from .c import f\nf()",
        "patch('p.a.§'), patch('p.c.f'), patch('p.§'), open('p.f')",
        "from .a import g\n§()",
        "from .a import §\nclass Line:\n    f: int = 0\n    def h(self): return §(self.f)",
        "from .a import §\nlambda f: f, [f for f in §()], [§ for x in y], [(k := §) for x in y]",
        "from .a import §\n@§\ndef h(x: §, f=§):\n    return f",
        "from .a import §\ndef h():\n    from .c import f\n    return lambda: f",
        "from .a import §\ndef h():\n    match x:\n        case [f]: return f",
        "def h():\n    from .a import §\n    §()\ndef k(): f",
        "from .a import *\n§()",
        "from .a import *\nfrom .c import f\nf()",
        "from p import a\ndef h(a): return a.f\na.§",
    ],
)
def test_which_uses_follow_a_rename(text):
    check_that_the_marks_follow(RENAME, text)


def test_which_uses_follow_it_in_its_own_file():
    text = "def g(): pass\ndef h():\n    global §\n    § = §()\ndef k():\n    g = f()\n"
    check_that_the_marks_follow(RENAME, text, file="p/a.py")


@pytest.mark.parametrize(
    "rest",
    [
        "def h():\n    g = f()",
        "def g(): return f()",
        "g(f)",
        "from .c import g",
        "from .b import *",
        "class K:\n    f = f",
        "if not f:\n    f = None",
    ],
)
def test_a_file_keeps_the_old_name_if_either_name_means_something_else_there(rest):
    assert followed(RENAME, f"from .a import f\n{rest}") == f"from .a import g as f\n{rest}"


def test_two_names_that_become_one_word_stay_apart():
    text = followed(RENAME, "from .a import f\nfrom .c import h\n", Rename("p/c.py", "h", "g", "global"))
    assert text == "from .a import g as f\nfrom .c import g as h\n"


@pytest.mark.parametrize(
    ("rename", "file", "text"),
    [
        (Rename("p/a.py", "round", "g", "global"), "p/a.py", "def g(x): return round(x)"),
        (Rename("p/a.py", "f", "g", "method", "C"), "p/a.py", "class C(dict):\n def g(self): super().f()"),
        (Rename("app/json.py", "dumps", "g", "global"), "main.py", "import json\njson.dumps"),
        (Rename("x/utils.py", "f", "g", "global"), "y/main.py", "from utils import f"),
    ],
)
def test_what_may_mean_something_else_is_left(rename, file, text):
    assert followed(rename, text, file=file, package="--- app/json.py\n--- x/utils.py\n--- y/utils.py\n") == text


def test_a_package_does_not_hide_its_module():
    rename = Rename("p/a.py", "f", "b", "global")
    assert followed(rename, "from .a import f", file="p/__init__.py") == "from .a import b as f"


def test_overrides_follow_a_method():
    text = """
from p import C
class D(C):
    @property
    def §(self): return super().§
    @§.setter
    def §(self, value): other.f = value
    class Inner:
        def h(self): return self.f
class E(D[int]):
    § = False
    def h(self): return self.§
class WithItsOwn(C):
    def g(self): return self.f() + 1
class Unrelated:
    def f(self): pass
"""
    check_that_the_marks_follow(Rename("p/a.py", "f", "g", "method", "C"), text)


def test_which_calls_follow_a_parameter():
    check_that_the_marks_follow(Rename("p/a.py", "x", "y", "parameter", "f"), "from p import f\nf(§=x), dict(x=1)")
    check_that_the_marks_follow(Rename("p/a.py", "x", "y", "parameter", "C.f"), "from p import f\nf(x=1)")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from p.a import f  # why\n", "from p.b import f  # why\n"),
        ("from .a import e, f as g\r\n", "from .a import e\r\nfrom .b import f as g\r\n"),
        ("from .a import (\n    f,\n    g,\n)\n", "from .a import (\n    g,\n)\nfrom .b import f\n"),
        ("if x:\n    from .a import f, g  # why\n", "if x:\n    from .a import g  # why\n    from .b import f\n"),
        ("from .a import f\nfrom .b import h\n", "from .b import h, f\n"),
        ("from .a import e, f\nfrom .b import (\n  h,\n)\n", "from .a import e\nfrom .b import (\n  h,\n  f,\n)\n"),
        ("from .a import f\nfrom .b import f\n", "from .b import f\n"),
        ("from .c import f\n", "from .c import f\n"),
        ("from .a import f; A = 3\nfrom .b import h\n", "from .b import f; A = 3\nfrom .b import h\n"),
        ("from .b import h\nfrom .a import f; A = 3\n", "from .b import h, f\npass; A = 3\n"),
        ("from .a import f\nf()\nfrom .b import h\n", "from .b import f\nf()\nfrom .b import h\n"),
        ("from .a import (\n  e,  # why\n  f,\n)\n", "from .a import (\n  e,  # why\n)\nfrom .b import f\n"),
        ("from .a import (e, f,  # why\n  h)", "from .a import (e, # why\n  h)\nfrom .b import f"),
        ("if x: from .a import e, f", "if x: from .a import e; from .b import f"),
    ],
)
def test_imports_follow_a_move(old, new):
    assert followed(MOVE, old) == new


@pytest.mark.parametrize(("block", "left"), [("", " pass\n"), (" f()\n", " f()\n")])
def test_the_new_home_stops_importing_it(block, left):
    assert followed(MOVE, f"if x:\n from .a import f\n{block}", file="p/b.py") == f"if x:\n{left}"


@pytest.mark.parametrize("above", [".", "p."])
def test_a_move_in_a_namespace_package(above):
    assert followed(MOVE, f"from {above}a import f", package="") == f"from {above}b import f"


def test_a_name_does_not_join_an_import_that_is_moving_on():
    text = followed(MOVE, "from .a import f\nfrom .b import h\n", Move("p/b.py", "h", "p/c.py"))
    assert text == "from .b import f\nfrom .c import h\n"
