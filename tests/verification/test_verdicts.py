"""Each row of the table of verdicts."""

import json

import pytest

RIGHT = ("shop/shipping.py", "subtotal > FREE_FROM", "subtotal >= FREE_FROM")
TARGET = "tests/test_cart.py::test_free_shipping_starts_at_fifty"


@pytest.fixture
def shop(project):
    return project.copy_example()


def test_verify_applies_a_verified_patch_from_a_file(shop, tmp_path):
    (tmp_path / "fix.diff").write_text(shop.patch(RIGHT))
    done = shop.main("verify", "--patch", tmp_path / "fix.diff", TARGET, "--apply", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["verdict"], result["applied"]) == (0, "verified", True)
    assert RIGHT[2] in (shop / RIGHT[0]).read_text()


async def test_tests_that_failed_before_do_not_count_against_a_draft(shop, recording):
    shop.write("--- tests/test_old.py\ndef test_old():\n    assert 0\n--- tests/test_unloadable.py\n1 / 0\n")
    verdict = await recording.verify(shop, shop.patch(RIGHT), TARGET)
    assert verdict.status == "verified"
    assert sorted(verdict.tests.failed_before) == ["tests/test_old.py::test_old", "tests/test_unloadable.py"]


@pytest.mark.parametrize(
    ("test", "how"),
    [
        ("def test_it():\n    assert not hasattr(shipping, 'NEW')", "now fails"),
        ("@pytest.mark.skipif(hasattr(shipping, 'NEW'), reason='')\ndef test_it(): pass", "is now skipped"),
        ("def test_it():\n    if hasattr(shipping, 'NEW'): pytest.xfail()", "is now skipped"),
        ("if not hasattr(shipping, 'NEW'):\n    def test_it(): pass", "is gone"),
        ("if hasattr(shipping, 'NEW'): pytest.skip(allow_module_level=True)\ndef test_it(): pass", "is now skipped"),
        ("assert not hasattr(shipping, 'NEW')\ndef test_it(): pass", "now fails"),
        ("def test_it():\n    if hasattr(shipping, 'NEW'): os._exit(0)", "now fails"),
    ],
)
async def test_another_test_that_gets_worse_fails_the_draft(shop, recording, test, how):
    shop.write(f"--- tests/test_other.py\nimport os, pytest\nfrom shop import shipping\n{test}\n")
    verdict = await recording.verify(shop, shop.patch(RIGHT, (RIGHT[0], "FLAT_RATE =", "NEW = FLAT_RATE =")), TARGET)
    assert (verdict.status, list(verdict.tests.fixed), len(verdict.tests.broken)) == ("failed", [TARGET], 1)
    assert how in verdict.reason_texts[0]


async def test_a_test_that_only_fails_after_others_is_still_broken_by_the_draft(shop, recording):
    shop.write(
        "--- tests/test_later.py\nfrom shop import shipping\ndef test_it(): assert 'seen' not in vars(shipping)\n"
    )
    leak = (RIGHT[0], "    if subtotal", "    global seen\n    seen = True\n    if subtotal")
    verdict = await recording.verify(shop, shop.patch(RIGHT, leak), TARGET, live=True)
    assert (verdict.status, list(verdict.tests.broken)) == ("failed", ["tests/test_later.py::test_it"])


async def test_a_test_that_always_fails_after_others_is_not(shop, recording):
    shop.write(
        "--- tests/test_z.py\nseen = []\ndef test_a():\n    seen.append(1)\ndef test_b():\n    assert not seen\n"
    )
    verdict = await recording.verify(shop, shop.patch(RIGHT), TARGET)
    assert (verdict.status, list(verdict.tests.failed_before)) == ("verified", ["tests/test_z.py::test_b"])


async def test_a_target_that_passes_only_now_and_then_with_the_draft(project, recording):
    project.write("--- lib.py\ndef f():\n    return 0\n--- test_f.py\nimport lib\ndef test_f():\n    assert lib.f()\n")
    body = "import os\n    if os.path.exists('m'):\n        return os.remove('m')\n    return open('m', 'w')"
    assert (await recording.verify(project, project.patch(("lib.py", "return 0", body)))).status == "inconclusive"


async def test_a_change_that_no_test_runs_is_inconclusive(shop, recording):
    shop.edit(*RIGHT).edit("shop/cart.py", "    def total", "    def unused(self):\n        return 1\n\n    def total")
    verdict = await recording.verify(shop, shop.patch(("shop/cart.py", "return 1\n", "return len(self.lines)\n")))
    assert (verdict.status, verdict.reason_texts) == (
        "inconclusive",
        ["no passing test ran the changed code in shop/cart.py"],
    )


@pytest.mark.parametrize(
    ("test", "live"),
    [
        ("import lib\ndef test_it():\n    assert lib.VALUE == 4", True),
        (
            "import subprocess, sys\ndef test_it():\n"
            "    subprocess.check_call([sys.executable, '-c', 'import lib; assert lib.VALUE == 4'])",
            False,
        ),
    ],
    ids=["at import", "in a child"],
)
async def test_changed_code_counts_as_run(project, recording, test, live):
    project.write(f"--- lib.py\ndef double(x):\n    return x\nVALUE = double(2)\n--- test_it.py\n{test}\n")
    patch = project.patch(("lib.py", "return x", "return x + x"))
    assert (await recording.verify(project, patch, live=live)).status == "verified"


async def test_a_change_to_a_copy_that_is_not_the_imported_one_is_inconclusive(project, recording):
    project.write("--- src/pkg/__init__.py\nX = 1\n--- tests/test_x.py\nimport pkg\ndef test_x():\n    assert pkg.X\n")
    site = project.make_venv()
    (site / "pkg").mkdir()
    (site / "pkg/__init__.py").write_text("X = 1\n")
    verdict = await recording.verify(project, project.patch(("src/pkg/__init__.py", "1", "0")))
    assert verdict.status == "inconclusive"
    assert "they import" in verdict.reason_texts[0]


async def test_renaming_the_target_needs_review(shop, recording):
    rename = ("tests/test_cart.py", "starts_at_fifty", "starts_above_fifty")
    verdict = await recording.verify(
        shop, shop.patch(rename, ("tests/test_cart.py", 'Decimal("50.00")', 'Decimal("54.90")')), TARGET
    )
    assert (verdict.status, list(verdict.tests.broken)) == ("needs-review", [])


async def test_a_test_that_comes_with_the_patch_can_be_named(shop):
    new = (
        "tests/test_cart.py",
        "def test_an_empty",
        "def test_new():\n    assert not Cart().lines\n\n\ndef test_an_empty",
    )
    result = await shop.verify(shop.patch(RIGHT, new), "tests/test_cart.py::test_new")
    assert (result["verdict"], result["tests"]["fixed"]) == ("verified", ["tests/test_cart.py::test_new"])


async def test_ids_that_differ_from_run_to_run_have_not_vanished(shop, recording):
    shop.write(
        "--- tests/test_ids.py\nimport pytest, uuid\n"
        "@pytest.mark.parametrize('x', [str(uuid.uuid4())])\ndef test_x(x): pass\n"
    )
    assert (await recording.verify(shop, shop.patch(RIGHT), TARGET)).status == "verified"


@pytest.mark.parametrize(("full", "ran"), [(False, 6), (True, 8)])
async def test_only_what_fits_the_budget_runs_unless_the_user_asks_for_all(shop, full, ran):
    shop.write("""
        --- tests/test_slow.py
        import time
        from shop import shipping
        def test_slow():
            time.sleep(2)
        def test_late():
            pass
        --- tests/test_z_far.py
        def test_far():
            pass
    """)
    result = await shop.verify(shop.patch(RIGHT), TARGET, regression_budget=2, full=full)
    assert (result["verdict"], result["tests"]["ran"], result["tests"]["collected"]) == ("verified", ran, 8)
    assert any("--full" in note for note in result["notes"]) is not full
