"""Each changed file has to be accounted for: it ran, it was read, it was built, or the verdict names it."""

import pytest

from tests.verification.samples.calculator import FIX, TARGET


async def test_a_file_that_ran_does_not_vouch_for_the_others(calc, recording):
    calc.write("""
        --- report.py
        def title():
            return "Sums"
        --- export.py
        def suffix():
            return ".txt"
        --- units.json
        ["m"]
        --- tests/test_report.py
        import export, report
        def test_title():
            assert report.title()
    """)
    edits = ("report.py", "Sums", "Totals"), ("export.py", "txt", "csv"), ("units.json", "m", "km")
    verdict = await recording.verify(calc, calc.patch(FIX, *edits), TARGET, live=True)
    assert (verdict.status, verdict.notes) == (
        "verified",
        ("no passing test ran the changes in export.py, units.json",),
    )


@pytest.mark.parametrize("path", ["fast.c", "fast.pyx", "src/lib.rs"])
async def test_compiled_code_is_not_tested_without_a_build(calc, recording, path):
    verdict = await recording.verify(calc.write(f"--- {path}\nold\n"), calc.patch(FIX, (path, "old", "new")), TARGET)
    assert (verdict.status, verdict.reason_texts[0].startswith(f"{path} needs a build")) == ("inconclusive", True)


GENERATED = """
    --- generate.py
    rate = int(open("rates.txt").read())
    open("rates.py", "w").write(f"# Generated from rates.txt. Do not edit.\\nRATE = {rate}\\n")
    --- rates.txt
    1
    --- rates.py
    # Generated from rates.txt. Do not edit.
    RATE = 1
    --- test_rates.py
    import rates
    def test_rate():
        assert rates.RATE > 1
"""


@pytest.mark.parametrize(
    ("new", "build", "verdict", "said"),
    [
        ("2", [], "inconclusive", "rates.py is made from rates.txt, and was not made again"),
        ("2", ["python generate.py"], "verified", "the tests ran after your build commands"),
        ("0", ["python generate.py"], "failed", "still fails"),
        ("two", ["python generate.py"], "failed", "the build `python generate.py` exited with status 1"),
    ],
)
async def test_a_generators_input_is_tested_only_through_the_build_setting(project, new, build, verdict, said):
    before = project.write(GENERATED).contents()
    result = await project.verify(project.patch(("rates.txt", "1", new)), build=build)
    assert (result["verdict"], said in [*result["reasons"], *result["notes"]][0]) == (verdict, True), result
    assert ("RATE" in result["diff"], project.contents()) == (False, before)


async def test_a_change_to_a_generated_file_needs_review(project, recording):
    verdict = await recording.verify(project.write(GENERATED), project.patch(("rates.py", "= 1", "= 3")))
    assert (verdict.status, "is a generated file" in verdict.reason_texts[0]) == ("needs-review", True)


async def test_a_change_to_an_ignored_file_needs_review(calc, recording):
    verdict = await recording.verify(calc.write("--- .gitignore\ncalc.py\n").commit(), calc.patch(FIX), TARGET)
    assert (verdict.status, "is an ignored file" in verdict.reason_texts[0]) == ("needs-review", True)


async def test_a_fix_to_a_template_that_only_the_test_renders_is_verified(project, recording):
    project.write("""
        --- mail/templates/hello.html
        Hello {{ nmae }}
        --- test_mail.py
        from django.template import Context, Engine
        def test_hello():
            template = Engine(dirs=["mail/templates"]).get_template("hello.html")
            assert template.render(Context({"name": "Ada"})).strip() == "Hello Ada"
    """)
    verdict = await recording.verify(project, project.patch(("mail/templates/hello.html", "nmae", "name")))
    assert (verdict.status, verdict.reasons, verdict.notes) == ("verified", (), ())
