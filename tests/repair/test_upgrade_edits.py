"""Which uses of an old name are replaced, and how each is written. Nothing here runs a test."""

import ast

import pytest

from proofmend.analysis.source import Source
from proofmend.diagnosis.name_hints import read_name_hint
from proofmend.probe.look_up_names import LibraryName
from proofmend.repair.upgrades.codebase import Codebase
from proofmend.repair.upgrades.imported_names import NameChange, NewName, find_unused_imports
from proofmend.repair.upgrades.local_names import AttributeChange, KeywordChange, OptionChange, list_arguments
from tests.support.project import parse_files

# As NumPy, pandas, SciPy, Pillow, Django, pydantic, SQLAlchemy and the standard library word them.
MESSAGES = [
    ("`np.Inf` was removed in the NumPy 2.0 release. Use `np.inf` instead.", "Inf", ["np.inf"]),
    ("`np.NINF` was removed in the NumPy 2.0 release. Use `-np.inf` instead.", "NINF", ["-np.inf"]),
    (
        "module 'numpy' has no attribute 'float'.\n`np.float` was a deprecated alias for the builtin `float`. To avoid "
        "this error in existing code, use `float` by itself. If you wanted the scalar type, use `np.float64` here.",
        "float",
        ["float"],
    ),
    (
        "the `interpolation=` argument to percentile was renamed to `method=`, which has more",
        "interpolation",
        ["method"],
    ),
    ("Invalid frequency: 15T. Failed to parse: ValueError('Invalid frequency: T. Did you mean min?')", "T", ["min"]),
    (
        "'Q-DEC' is deprecated and will be removed in a future version, please use 'QE-DEC' instead.",
        "Q-DEC",
        ["QE-DEC"],
    ),
    (
        "DataFrame.backfill/Series.backfill is deprecated. Use DataFrame.bfill/Series.bfill instead",
        "backfill",
        ["DataFrame.bfill"],
    ),
    (
        "Please import `pearsonr` from the `scipy.stats` namespace; the other is deprecated",
        "pearsonr",
        ["scipy.stats.pearsonr"],
    ),
    (
        "'scipy.sparse.linalg.cg' keyword argument `tol` is deprecated in favor of `rtol` and will be removed",
        "tol",
        ["rtol"],
    ),
    (
        "ANTIALIAS is deprecated. Use LANCZOS or Resampling.LANCZOS instead.",
        "ANTIALIAS",
        ["LANCZOS", "Resampling.LANCZOS"],
    ),
    ("force_text() is deprecated in favor of force_str().", "force_text", ["force_str"]),
    ("CheckConstraint.check is deprecated in favor of `.condition`.", "check", ["condition"]),
    (
        "`BaseSettings` has been moved to the `pydantic-settings` package. See",
        "BaseSettings",
        ["pydantic_settings.BaseSettings"],
    ),
    (
        "`pydantic.utils:to_camel` has been moved to `pydantic.alias:to_pascal`. So",
        "to_camel",
        ["pydantic.alias.to_pascal"],
    ),
    ("The `dict` method is deprecated; use `model_dump` instead. Deprecated in V2.0", "dict", ["model_dump"]),
    (
        "The ``base()`` function is now available as sqlalchemy.orm.base(). (since: 2.0)",
        "base",
        ["sqlalchemy.orm.base"],
    ),
    ("Please use assertEqual instead.", "", ["assertEqual"]),
    ("'DataFrame' object has no attribute 'iteritems'", "iteritems", []),
]


@pytest.mark.parametrize(("message", "old", "new"), MESSAGES)
def test_a_message_names_the_replacement(message, old, new):
    hint = read_name_hint(message)
    assert (hint.old, list(hint.new)) == (old, new)


@pytest.mark.parametrize(
    "message",
    [
        "`np.asfarray` was removed in the NumPy 2.0 release. Use `np.asarray` with a proper dtype instead.",
        "`ptp` was removed from the ndarray class in NumPy 2.0. Use np.ptp(arr, ...) instead.",
        "utcnow() is deprecated. Use timezone-aware objects to represent datetimes: datetime.now(datetime.UTC).",
        "setDaemon() is deprecated, set the daemon attribute instead",
        "Address already in use",
    ],
)
def test_advice_that_is_more_than_a_name_is_no_replacement(message):
    assert read_name_hint(message) is None


def read(text):
    files = {path: Source(content) for path, content in parse_files(text).items()}
    return Codebase(list(files), files.__getitem__)


def apply(change, before):
    places = list(change.find_places(before, lambda file, node: node not in before.guarded(file)))
    after = before.with_edits(places)
    after = after.with_edits(find_unused_imports(before, after))
    return {file: source.content for file, source in after.changed.items()}


def rename(old, new, module=None, prefix="", was=None, now=None):
    parts = tuple(filter(None, new.split(".")))
    name = NewName(parts, tuple(module.split(".")) if module else parts[:-1], prefix)
    return NameChange(tuple(old.split(".")), name, was or LibraryName(), now or LibraryName())


INF, FLOAT = rename("numpy.Inf", "numpy.inf"), rename("numpy.float", "builtins.float")
NINF, MAPPING = rename("numpy.NINF", "numpy.inf", prefix="-"), rename("collections.Mapping", "collections.abc.Mapping")
BLUR = rename("scipy.ndimage.filters.blur", "scipy.ndimage.blur")
SPELLINGS = {
    "an alias": (INF, "import numpy as xp\nx = xp.Inf  # xp.Inf", "import numpy as xp\nx = xp.inf  # xp.Inf"),
    "an f-string": (INF, "import numpy\nx = f'é {numpy.Inf}'", "import numpy\nx = f'é {numpy.inf}'"),
    "a from-import": (
        INF,
        "from numpy import Inf, e\nx = Inf\ndef f(Inf):\n    return Inf",
        "from numpy import inf, e\nx = inf\ndef f(Inf):\n    return Inf",
    ),
    "a from-import with a name of its own": (INF, "from numpy import Inf as BIG", "from numpy import inf as BIG"),
    "a new name that is taken": (
        INF,
        "from numpy import Inf\ndef f(inf):\n    return inf < Inf",
        "from numpy import inf as Inf\ndef f(inf):\n    return inf < Inf",
    ),
    "a new name that is imported": (INF, "from numpy import inf, Inf\nx = Inf", "from numpy import inf\nx = inf"),
    "both in one import": (INF, "from numpy import Inf, inf\nx = Inf", "from numpy import inf\nx = inf"),
    "a star": (INF, "from numpy import *\nx = Inf", "from numpy import *\nx = inf"),
    "an optional library": (
        INF,
        "try:\n    import numpy as np\nexcept ImportError:\n    np = None\nx = np.Inf",
        "try:\n    import numpy as np\nexcept ImportError:\n    np = None\nx = np.inf",
    ),
    "a builtin": (FLOAT, "import os\nimport numpy as np\nx = np.float(1)", "import os\nx = float(1)"),
    "an imported builtin": (FLOAT, "from numpy import e, float\nx = float(e)", "from numpy import e\nx = float(e)"),
    "a hidden builtin": (
        FLOAT,
        "import numpy\ndef f(float):\n    return numpy.float(numpy.e)",
        "import builtins\n\nimport numpy\ndef f(float):\n    return builtins.float(numpy.e)",
    ),
    "a builtin beside a star": (
        FLOAT,
        "import numpy\nfrom os import *\nx = numpy.float(numpy.e)",
        "import numpy\nfrom os import *\nx = float(numpy.e)",
    ),
    "a negative": (
        NINF,
        "import numpy as np\nx = np.NINF ** 2, np.NINF",
        "import numpy as np\nx = (-np.inf) ** 2, -np.inf",
    ),
    "an imported negative": (NINF, "from numpy import NINF\nx = NINF", "from numpy import inf\nx = -inf"),
    "a submodule": (
        MAPPING,
        "import collections\nx = collections.Mapping",
        "import collections\nimport collections.abc\nx = collections.abc.Mapping",
    ),
    "a moved import": (
        MAPPING,
        "from collections import Mapping, deque  # both",
        "from collections import deque  # both\nfrom collections.abc import Mapping",
    ),
    "a module that is no longer needed": (
        BLUR,
        "from scipy.ndimage import filters\nx = filters.blur(1)",
        "import scipy.ndimage\nx = scipy.ndimage.blur(1)",
    ),
    "a module that is already there": (
        BLUR,
        "from scipy import ndimage as nd\nx = nd.filters.blur(1)",
        "from scipy import ndimage as nd\nx = nd.blur(1)",
    ),
    "a renamed module": (
        rename("lib.old", "lib.new", "lib.new"),
        "import lib.old\nfrom lib.old import a\nfrom lib import old as o\nx = lib.old.b",
        "import lib.new\nfrom lib.new import a\nfrom lib import new as o\nx = lib.new.b",
    ),
}


@pytest.mark.parametrize(("change", "before", "after"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_name_is_replaced_however_it_is_spelt(change, before, after):
    assert apply(change, read(f"--- a.py\n{before}\n")) == {"a.py": f"{after}\n"}


@pytest.mark.parametrize(
    "code",
    [
        "import sympy as np\nx = np.Inf",
        "import numpy as np\ndef f(np):\n    return np.Inf",
        "import numpy as np\nx = 'np.Inf', np.ma.Inf",
        "import numpy as np\nnp.Inf = np.inf",
        "import numpy as np\nx = np.Inf if hasattr(np, 'Inf') else 1e999",
        "import numpy as np\nif np.__version__ < '2':\n    x = np.Inf",
        "import numpy as np\ndef f():\n    if NUMPY_2:\n        return 1\n    return np.Inf",
        "try:\n    from numpy import Inf\nexcept ImportError:\n    Inf = 1e999",
        "import numpy as np\nwith pytest.raises(AttributeError):\n    np.Inf",
    ],
)
def test_another_thing_or_code_for_another_version_is_left(code):
    assert apply(INF, read(f"--- a.py\n{code}\n")) == {}


def test_a_name_that_other_files_import_keeps_working():
    before = read("""
        --- pkg/__init__.py
        --- pkg/compat.py
        import numpy as np
        from numpy import Inf
        --- pkg/use.py
        from .compat import Inf, np
        x = Inf, np.Inf
        --- pkg/star.py
        from pkg.compat import *
        x = np.Inf, Inf
    """)
    assert apply(INF, before) == {
        "pkg/compat.py": "import numpy as np\nfrom numpy import inf as Inf\n",
        "pkg/use.py": "from .compat import Inf, np\nx = Inf, np.inf\n",
        "pkg/star.py": "from pkg.compat import *\nx = np.inf, Inf\n",
    }


def test_a_call_whose_arguments_would_mean_something_else_is_left():
    was = LibraryName(positional=["name", "mode", "encoding"])
    now = LibraryName(positional=["file", "mode", "buffering", "encoding"], keywords=["mode", "encoding"])
    before = read("--- a.py\nimport codecs\ncodecs.open(a, encoding=c)\ncodecs.open(a, b, c)\n")
    after = apply(rename("codecs.open", "builtins.open", was=was, now=now), before)
    assert after == {"a.py": "import codecs\nopen(a, encoding=c)\ncodecs.open(a, b, c)\n"}


def find_on_failed_line(codebase, kind):
    source = codebase.source("a.py")
    return [node for node in ast.walk(source.tree) if isinstance(node, kind) and "failed" in source.line(node.lineno)]


def list_changed_lines(change, before):
    return [
        line.strip() for line in apply(change, before)["a.py"].splitlines() if line not in before.source("a.py").content
    ]


def test_an_attribute_is_replaced_only_on_objects_of_the_same_class():
    before = read("""
        --- a.py
        import pandas as pd
        def first(frame, style):
            a = frame.applymap(str)  # failed
            return frame.applymap(int), style.applymap(int)
        def second(frame: pd.DataFrame):
            return frame.applymap(len)
        def third(frame):
            other = pd.DataFrame()
            return frame.applymap(abs), other.applymap(abs)
    """)
    change = AttributeChange("applymap", "map", (("a.py", find_on_failed_line(before, ast.Attribute)[0]),), "DataFrame")
    assert list_changed_lines(change, before) == [
        "a = frame.map(str)  # failed",
        "return frame.map(int), style.applymap(int)",
        "return frame.map(len)",
        "return frame.applymap(abs), other.map(abs)",
    ]


def test_an_inherited_method_is_replaced_in_classes_with_the_same_base():
    before = read("""
        --- a.py
        import other, unittest
        class Base(unittest.TestCase):
            def one(self): self.assertEquals(1)  # failed
        class Child(Base):
            def two(self): self.assertEquals(2)
        class Stranger(other.Checks):
            def three(self): self.assertEquals(3)
        def four(case: Child, stranger: Stranger):
            if case: case.assertEquals(4)
            stranger.assertEquals(5)
    """)
    change = AttributeChange("assertEquals", "assertEqual", (("a.py", find_on_failed_line(before, ast.Attribute)[0]),))
    assert [line.partition(": ")[2][:19] for line in list_changed_lines(change, before)] == [
        "self.assertEqual(1)",
        "self.assertEqual(2)",
        "case.assertEqual(4)",
    ]


def test_a_keyword_is_replaced_in_calls_of_the_same_function():
    before = read("""
        --- a.py
        import pydantic
        from pydantic import Field as F
        a = pydantic.Field(regex="a")  # failed
        b = F(regex="b")
        c = search(regex="c")
        d = F(regex="d", pattern="d")
    """)
    change = KeywordChange("regex", "pattern", (("a.py", find_on_failed_line(before, ast.Call)[0]),))
    assert list_changed_lines(change, before) == ['a = pydantic.Field(pattern="a")  # failed', 'b = F(pattern="b")']


def test_an_option_is_replaced_where_it_goes_to_the_same_parameter():
    before = read("""
        --- a.py
        import pandas as pd
        a = pd.date_range(freq="M", name="M")  # failed
        b = pd.date_range(freq=f"{M}M"), pd.date_range(freq="%dM" % 2), pd.date_range(freq="MS")
        c = pd.period_range(freq="M")
        def d(step="2M"):
            return pd.date_range(freq=step)
        def e(both="M"):
            return pd.date_range(freq=both), pd.period_range(freq=both)
    """)
    change = OptionChange("M", "ME", (list_arguments("a.py", find_on_failed_line(before, ast.Call)[0])[0],))
    assert list_changed_lines(change, before) == [
        'a = pd.date_range(freq="ME", name="M")  # failed',
        'b = pd.date_range(freq=f"{M}ME"), pd.date_range(freq="%dME" % 2), pd.date_range(freq="MS")',
        'def d(step="2ME"):',
    ]
