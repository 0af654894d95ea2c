"""The tools beyond those of a fix, each called as the model calls it."""

import re
import secrets

import psutil
import pytest

from proofmend.tools import shell
from tests.support.editor import eventually
from tests.support.tool_driver import tool_driver

SERVER = "python -u -m http.server --bind 127.0.0.1 0"


@pytest.fixture(autouse=True)
def short_start_up(monkeypatch):
    """These tests wait for their jobs themselves."""
    monkeypatch.setattr(shell, "_START_UP_SECONDS", 0.2)


@pytest.fixture
async def use(project, sandbox):
    project.copy_example().write("--- run.sh\necho hi\n--- .env\nTOKEN=abcdefgh12345678\n")
    (project / "run.sh").chmod(0o755)
    (project / "alias.py").symlink_to("shop/cart.py")
    (project / "dos.py").write_bytes(b"def a():\r\n    x = 1\r\n    return x\r\n\r\ndef b():\r\n    return x")
    async with tool_driver(project.commit(), sandbox=sandbox) as driver:
        yield driver


async def test_files_are_moved_and_deleted_but_never_through_a_link_or_over_another(use):
    await use("move_file", path="run.sh", destination="bin/run.sh")
    await use("delete_file", path="dos.py")
    assert "is a link" in await use("delete_file", path="alias.py", fails=True)
    assert "exists" in await use("move_file", path="shop/cart.py", destination="shop/shipping.py", fails=True)
    assert "secrets" in await use("move_file", path=".env", destination="plain.txt", fails=True)
    changes = {path: (change.new, change.executable) for path, change in use.working_copy.draft.items()}
    assert changes == {"bin/run.sh": (b"echo hi\n", True), "dos.py": (None, None), "run.sh": (None, None)}


async def test_a_range_is_replaced_by_its_first_and_last_lines(use):
    said = await use("replace_range", path="dos.py", first="def a", last="return x", new_text="def a():\n    return 1")
    assert said == "Replaced lines 1 to 3 of dos.py."
    assert use.shadow.read("dos.py") == b"def a():\r\n    return 1\r\n\r\ndef b():\r\n    return x"
    assert "2 times" in await use("replace_range", path="dos.py", first="def", last="x", new_text="", fails=True)
    assert "after first" in await use(
        "replace_range", path="dos.py", first="def b", last="def a", new_text="", fails=True
    )


async def test_git_sees_the_draft_and_no_secret(use, project):
    await use.edit("shop/shipping.py", "4.90", "5.90")
    await use("write_file", path="new.py", content="x = 1\n")
    project.edit(".env", "abc", "xyz")
    assert (await use("git", command="status")).split("\n")[1:] == [
        "A new.py (your edit)",
        "M shop/shipping.py (your edit)",
    ]
    diff = await use("git", command="diff", path="shop")
    assert ('+FLAT_RATE = Decimal("5.90")' in diff, "new.py" in diff) == (True, False)
    assert (await use("git", command="log")).endswith("Test: Work")
    assert "no commit" in await use("git", command="log", revision="--output=leak", fails=True)


async def test_commands_remember_their_folder_their_variables_and_their_temporary_files(use):
    await use.run("cd shop; export A=1; B='two\nlines'; unset HOME; echo kept > $TMPDIR/x; exit 3")
    assert await use.run('echo "$A $B ${HOME-unset}" $(basename $PWD); cat $TMPDIR/x') == (
        "1 two\nlines unset shop\nkept\nIt exited with status 0.\nThe folder is shop."
    )
    assert (await use("run_python", code="import os; print(os.environ['A'], os.listdir().count('cart.py'))"))[
        :3
    ] == "1 1"
    await use.run("cd $TMPDIR")
    assert (await use.run("echo x > y; ls x")).startswith("x\n")
    assert not use.working_copy.draft


async def test_what_no_diff_can_hold_stays_for_later_commands_until_the_verdict(use):
    await use.run("mkdir empty pkg; touch data.db; cd empty")
    assert await use.run("echo x > ../pkg/a.py; printf '\\0' > ../data.db; ls") == (
        "It exited with status 0.\nThe folder is empty.\nIt changed: pkg/a.py"
    )
    assert ((await use.run("wc -c < ../data.db"))[0], list(use.working_copy.draft)) == ("1", ["pkg/a.py"])
    await use.working_copy.shell.close()
    assert "its folder has gone" in await use.run("touch wrong")
    assert "No such file" in await use.run("ls data.db")


async def test_a_server_stays_up_for_later_commands_until_it_is_stopped(use):
    said = await use.run(SERVER, background=True)
    assert "still running, as job 1" in said
    while not (port := re.search(r"port (\d+)", said)):
        said = await use("check_job", job=1, wait=1)
    fetch = f"import urllib.request as u; print(u.build_opener(u.ProxyHandler({{}})).open('http://127.0.0.1:{port[1]}/run.sh').read())"
    assert "echo hi" in await use("run_python", code=fetch)
    await use("run_tests")
    assert "echo hi" in await use("run_python", code=fetch)
    assert (await use("check_job", job=1, stop=True)).count("GET /run.sh") == 2
    assert "refused" in await use("run_python", code=fetch)
    assert "No job 1" in await use("check_job", job=1, fails=True)


async def test_only_a_background_job_outlives_its_command_and_not_the_turn(project, sandbox):
    stray, job = marked_sleeps = [f"sleep 9{secrets.randbelow(10**6)}" for _ in range(2)]

    def alive():
        lines = [" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])]
        return [line for line in marked_sleeps if line in lines]

    async with tool_driver(project.copy_example(), sandbox=sandbox) as use:
        await use.run(job, background=True)
        await use.run(f"setsid {stray} >/dev/null 2>&1 & sleep 0.2")
        await eventually(lambda: alive() == [job])
    await eventually(lambda: not alive())


async def test_a_command_that_ends_the_shell_server_does_not_end_the_turn(use):
    assert "killed" in await use.run("kill -9 $PPID")
    assert (await use.run("echo again")).startswith("again")
