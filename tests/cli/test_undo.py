"""Taking back an applied proposal, and nothing else."""

import json
import subprocess

import pytest

from tests.support.cli import run_json
from tests.support.repository import accept

RIGHT = ("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
FIX = {RIGHT[0]: (RIGHT[1].encode(), RIGHT[2].encode())}


@pytest.fixture
def shop(project):
    return project.copy_example()


def test_undo_takes_back_only_the_proposals_hunks(shop):
    (shop / "shop/shipping.py").chmod(0o755)
    accept(shop.root, FIX)
    shop.edit("shop/shipping.py", "from decimal", "# Mine.\nfrom decimal")
    assert not run_json(shop, "undo", "--dry-run")["applied"]
    assert "Undone in shop/shipping.py" in shop.main("undo").stdout
    text = (shop / "shop/shipping.py").read_text()
    assert (text.startswith("# Mine.\n"), RIGHT[1] in text) == (True, True)
    assert (shop / "shop/shipping.py").stat().st_mode & 0o777 == 0o755
    assert run_json(shop, "undo")["error"]["code"] == "nothing-to-undo"


def test_undo_brings_back_a_moved_script_with_its_mode(shop):
    (shop / "run.sh").write_bytes(b"caf\xe9\r\n")
    (shop / "run.sh").chmod(0o755)
    before = shop.contents()
    move = "diff --git a/run.sh b/go.sh\nsimilarity index 100%\nrename from run.sh\nrename to go.sh\n"
    patch = f"{move}diff --git a/{RIGHT[0]} b/{RIGHT[0]}\n{shop.patch(RIGHT)}"
    task = run_json(shop, "verify", "--patch", "-", "--apply", given=patch)["id"]
    assert (shop / "go.sh").stat().st_mode & 0o777 == 0o755
    assert run_json(shop, "undo", task)["applied"]
    assert shop.contents() == before


def test_undo_is_refused_where_the_user_has_changed_the_same_lines(shop):
    accept(shop.root, FIX)
    before = shop.edit("shop/shipping.py", ">= FREE_FROM:", ">= FREE_FROM:  # mine").contents()
    result = run_json(shop, "undo")
    assert (result["status"], result["error"]["code"], shop.contents()) == (2, "stale", before)


def test_undo_takes_the_end_of_an_id_and_names_the_conversation(project):
    project.write("--- a\nold\n--- b\nold\n")
    first, _ = (accept(project.root, {name: (b"old", b"new")}) for name in "ab")
    assert json.loads(project.main("undo", first[-4:], "--json").stdout)["id"] == first
    assert [(project / name).read_text() for name in "ab"] == ["old\n", "new\n"]


def test_two_tasks_at_once_apply_the_fix_once(shop):
    both = [
        subprocess.Popen(shop.command("fix", "--apply"), cwd=shop.root, stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    shown = [process.communicate()[0] for process in both]
    assert sum("Applied to" in text for text in shown) == 1
    assert all("verified" in text or "passing" in text for text in shown)
    assert (shop / "shop/shipping.py").read_text().count(RIGHT[2]) == 1
