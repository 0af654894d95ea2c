"""Patches that were damaged on their way, or made in another folder."""

import random
import re
import textwrap
from functools import partial

import pytest

from proofmend.core.errors import SetupError
from proofmend.workspace.diff import unified_diff
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.listing import Listing
from proofmend.workspace.patch import draft_from_patch
from proofmend.workspace.paths import inside

FILES = {"shop/cart.py": "a\nb\n\nc\n", "shop/twice.py": "x\ny\nx\ny\n", "one/same.py": "s\n", "two/same.py": "s\n"}
HEADER = "--- a/shop/cart.py\n+++ b/shop/cart.py\n"
EDIT = HEADER + "@@ -1,2 +1,2 @@\n a\n-b\n+B\n"
EDITED = {"shop/cart.py": "a\nB\n\nc\n"}
ADD = "--- /dev/null\n+++ {}\n@@ -0,0 +1 @@\n+n\n"
RENAME = "diff --git {0}{2} {1}{3}\nsimilarity index 100%\nrename from {2}\nrename to {3}\n"
MAIL = f"From {'1' * 40} Mon Sep 17 00:00:00 2001\nSubject: Mend\n\n+1 from me\n- b\n---\n cart.py | 2 +-\n\n"


@pytest.fixture
def apply(tmp_path):
    """Applies a patch to a project in the `backend` folder of a repository. Returns the new files and the notices."""
    (tmp_path / ".git").mkdir()

    def apply(patch, files=FILES):
        root, notices, read = tmp_path / "backend", [], {path: text.encode() for path, text in files.items()}.get
        options = {"listing": Listing(root, files.keys), "notify": notices.append}
        draft = draft_from_patch(patch.encode(), partial(inside, root), read, **options)
        return {path: change.new and change.new.decode() for path, change in draft.items()}, notices

    return apply


@pytest.mark.parametrize(
    ("patch", "new", "notice"),
    [
        (f"Try:\n- one\n+ two\n```diff\n{EDIT}```\n---\n- It mends `b`.\n", EDITED, ""),
        (f"{EDIT}\n- It mends `b`.\n", EDITED, ""),
        (f"{MAIL}{EDIT}-- \n2.39.5\n\n{MAIL}{ADD.format('b/n.py')}-- \n2.39.5\n", EDITED | {"n.py": "n\n"}, ""),
        (f"commit {'1' * 40}\n\n{textwrap.indent(ADD.format('b/n.py'), '    ')}\n{EDIT}", EDITED, ""),
        (f"```\n{EDIT}```\nThen:\n  ```\n  @@ -4 +4 @@\n  -c\n  +C\n  ```\n", {"shop/cart.py": "a\nB\n\nC\n"}, ""),
        (textwrap.indent(EDIT, "    ").strip(), EDITED, ""),
        (f"{EDIT}\n-c\n+C\n", {"shop/cart.py": "a\nB\n\nC\n"}, "recounted"),
        (f"{HEADER}@@\n-c\n+C\n@@ def f():\n-a\n+A\n", {"shop/cart.py": "A\nb\n\nC\n"}, "2 hunks"),
        (EDIT.replace("1,2", "1,3") + ADD.format("b/n.py"), EDITED | {"n.py": "n\n"}, "recounted"),
        (EDIT.replace(" a/shop/", " ").replace(" b/shop/", " "), EDITED, "relative to shop/"),
        (EDIT.replace("/shop", "/backend/shop") + ADD.format("b/backend/n"), EDITED | {"n": "n\n"}, "backend/"),
        (re.sub(" [ab]/", " /builds/app/", EDIT), EDITED, "/builds/app/"),
        (re.sub(" [ab]/shop/", r" C:\\app\\shop\\", EDIT), EDITED, "C:/app/"),
        (ADD.format("w/shop/n.py"), {"shop/n.py": "n\n"}, ""),
        (ADD.format("b/docs/n.md"), {"docs/n.md": "n\n"}, ""),
        (ADD.format("b/docs/shop/n.md"), {"docs/shop/n.md": "n\n"}, "If it means shop/n.md"),
        (ADD.format("b/backend/new/n.py"), {"new/n.py": "n\n"}, "backend/"),
        (ADD.format("/builds/app/shop/new/n.py"), {"shop/new/n.py": "n\n"}, "/builds/app/"),
        ("diff --git c/a b.py i/a b.py\nnew file mode 100644\n", {"a b.py": b""}, ""),
        (RENAME.format("", "", "one/same.py", "new/same.py"), {"one/same.py": None, "new/same.py": "s\n"}, ""),
        (RENAME.format("c/", "i/", "cart.py", "a b"), {"shop/cart.py": None, "shop/a b": "a\nb\n\nc\n"}, "shop/"),
    ],
)
def test_a_patch_with_one_meaning_is_read(apply, patch, new, notice):
    found, notices = apply(patch)
    assert found == new
    assert [notice in text for text in notices] == ([True] if notice else [])


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        (f"{EDIT}...\n-c\n+C\n", "Line 8 of the patch .* is in no hunk"),
        (f"{EDIT}\n- c\n", "looks like a change to shop/cart.py"),
        (f"```diff\n- c\n+ C\n```\n{EDIT}", "is in no hunk"),
        (f"@@ -4 +4 @@\n-c\n+C\n{EDIT}", "no file is named"),
        (f"{EDIT}--- a/one/same.py\n+++ b/one/same.py\n", "no `@@` hunk"),
        (f"{EDIT}diff --git a/one/same.py b/one/same.py\nindex 12..34 100644\n", "no `@@` hunk"),
        (f"{EDIT}Only in b/shop: new.py\n", "cannot be applied"),
        (f"{EDIT}Binary files a/logo and b/logo differ\n", "binary"),
        (f"diff --git a/shop/cart.py b/shop/cart.py\nindex 12..34 120000\n{EDIT}", "a link"),
        (EDIT + EDIT, "twice"),
        (f"{HEADER}@@ -1,4 +1,6 @@\n a\n+n\n", "cut off"),
        (f"{HEADER}@@ ... @@\n+n\n", "fits shop/cart.py at lines"),
        ("--- a/shop/twice.py\n+++ b/shop/twice.py\n@@\n-x\n+z\n y\n", "at lines 1, 3"),
        ("--- a/same.py\n+++ b/same.py\n@@ -1 +1 @@\n-s\n+t\n", "one/same.py, two/same.py"),
        (EDIT.replace("/shop", "/backend/shop") + ADD.format("b/frontend/n.js"), "frontend/n.js, which is outside"),
        (EDIT.replace("/shop", "/one/shop"), "not in the project"),
        (EDIT.replace("/shop", "").replace("-b", "-z"), "shop/cart.py does not have the lines"),
    ],
)
def test_a_patch_in_doubt_is_refused(apply, patch, said):
    with pytest.raises(SetupError, match=said):
        apply(patch)


def test_the_files_own_mark_line_ends_and_spaces_stay(apply):
    found, _ = apply(f"{HEADER}@@ -1,3 +1,3 @@\n a\n\n-b\n+B\n", {"shop/cart.py": "\ufeffa \r\n  \r\nb\r\n"})
    assert found == {"shop/cart.py": "\ufeffa \r\n  \r\nB\r\n"}


def _recount(patch, chance):
    def header(found):
        counted = f"@@ -{found[1]},{chance.randint(1, 12)} +{found[1]},{chance.randint(1, 12)} @@"
        return chance.choice([counted, counted, "@@ ... @@", "@@"])

    return re.sub(r"(?m)^@@ -(\d+).*@@", header, patch)


DAMAGE = [
    _recount,
    lambda patch, chance: re.sub(r"(?m)^(---|\+\+\+) [ab]/", rf"\1 {chance.choice(['', 'up/', '/ci/'])}", patch),
    lambda patch, _: re.sub(r"(?m)^ $", "", patch).rstrip("\n") + "\n",
    lambda patch, _: re.sub(r"(?m)^[-+@].*", "\x1b[32m\\g<0>\x1b[m", patch),
    lambda patch, _: f"Here it is:\n\n```diff\n{patch}```\n\n- That is all.\n",
    lambda patch, chance: textwrap.indent(patch, chance.choice(["  ", "\t", "> ", "> > "]), lambda line: True),
    lambda patch, _: re.sub(r"(?m)^(?=.|\n)", lambda at: f"2026-01-02T03:04:05.{at.start()}Z ", patch),
    lambda patch, _: "\ufeff" + patch.replace("\n", "\r\n"),
]


def test_a_damaged_patch_makes_the_same_change_or_is_refused(apply):
    awkward = [
        "",
        "",
        "```",
        "- item",
        "-- ",
        "--- a/x",
        "+++ b/x",
        "@@ -1 +1 @@",
        "> quoted",
        "    pass",
        "10:00:00 x",
    ]
    refused = 0
    for seed in range(400):
        chance = random.Random(seed)

        def make_lines(count, chance=chance):
            lines = (chance.choice([f"v{chance.random()}"] * 20 + awkward) for _ in range(count))
            return [f"{line}\n" for line in lines]

        old = {path: [f"# {path}\n", *make_lines(chance.randint(2, 30))] for path in ("shop/cart.py", "tax.py")}
        new = {path: list(lines) for path, lines in old.items()}
        for lines in [*new.values()] * 2:
            at = chance.randrange(len(lines))
            lines[at : at + chance.randint(0, 2)] = make_lines(chance.randint(1, 3))
        old, new = ({path: "".join(lines) for path, lines in side.items()} for side in (old, new))
        patch = unified_diff(Draft({path: Change(old[path].encode(), new[path].encode()) for path in old}))
        assert apply(patch, old) == (new, []), seed
        for damage in DAMAGE:
            patch = damage(patch, chance) if chance.random() < 0.4 else patch
        try:
            assert apply(patch, old)[0] == new, seed
        except SetupError:
            refused += 1
    assert refused < 10
