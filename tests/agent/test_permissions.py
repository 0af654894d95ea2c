"""Rules, and the questions that they lead to."""

from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from unittest import mock

import pytest

from proofmend.agent.permissions import Permissions, PermissionTarget
from proofmend.core.errors import SetupError
from proofmend.core.events import Asked, ShellState, ToolCalled
from proofmend.core.settings import Settings
from proofmend.sandbox.shell_kind import ShellKind
from proofmend.tools import permission_targets
from proofmend.tools.registry import ALL_NAMES
from tests.support.fake_provider import call, edit, run
from tests.support.project import User

ROOTS = {ShellKind.CMD: PureWindowsPath(r"C:\Users\Me\work\Shop")}


def effect(command, risk=None, shell=ShellKind.BASH, **rules):
    context = SimpleNamespace(
        environment=SimpleNamespace(sandbox=SimpleNamespace(risk=risk, backend=None)),
        working_copy=SimpleNamespace(shell=SimpleNamespace(state=ShellState())),
        shadow=SimpleNamespace(snapshot=SimpleNamespace(root=ROOTS.get(shell, PurePosixPath("/home/me/work/shop")))),
    )
    permissions = Permissions(Settings(**rules), ALL_NAMES)
    with mock.patch.object(permission_targets, "find_shell_kind", return_value=shell):
        targets = permission_targets.command(context, {"command": command})
    effects = {permissions.decide("run_command", None, target).effect for target in targets}
    return next(effect for effect in ("deny", "ask", "allow") if effect in effects)


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "ls && git push origin",
        "ls; git  push | cat",
        "echo $(git push)",
        'echo "a `git push` b"',
        "diff <(git push) x",
        "(cd x; { git push; }) &",
        "if true; then git push; fi",
        "for b in a; do git push $b; done",
        "f() { git push; }; f",
        "X=$(git push)",
        "export X=$(git push)",
        "cat <<E\n$(git push)\nE",
        "find . -exec git push {} \\;",
        "find . -name x -execdir ls {} + -ok git push ';'",
        "ls | xargs -n 1 git push",
        "A=1 env -u B C=2 timeout -s KILL 5 nice -n 3 git push",
        "bash -ec 'ls; git push'",
        "sh -c \"sh -c 'git push'\"",
        "eval git push",
        "trap 'git push' EXIT",
        "uv run --with x git push",
        "/usr/bin/git -C . push",
        "\"git\" 'pu'sh",
        "g\\it \\\npush",
        "git >log push",
    ],
)
def test_a_denied_command_is_found_wherever_it_stands(command):
    assert effect(command, deny=["run_command(git push *)"], allow=["run_command"]) == "deny"


@pytest.mark.parametrize(
    "command", ["echo git push", "grep 'git push' x", "git pushy", "ls # git push", "cat <<'E'\n`git push`\nE"]
)
def test_a_mention_of_it_is_not(command):
    assert effect(command, deny=["run_command(git push *)"]) == "allow"


@pytest.mark.parametrize("command", ["$CMD push", "gi? push", "echo x | sh", "eval $X", "ls 'open", "cat <<E\n`x`\nE"])
def test_what_cannot_be_read_is_asked_about_only_where_there_are_rules_to_keep(command):
    assert (effect(command), effect(command, deny=["run_command(git push *)"])) == ("allow", "ask")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest -q 2>&1 >/dev/null | tail -n 3", "allow"),
        ("pytest && curl x", "ask"),
        ("pytest $(curl x)", "ask"),
        ("pytest > ~/.bashrc", "ask"),
        ("LD_PRELOAD=x pytest", "ask"),
        ("PATH=.; pytest", "ask"),
        ("./pytest", "ask"),
        ("find . -exec curl {} +", "ask"),
        ("find . -exec tail {} +", "allow"),
    ],
)
def test_without_a_sandbox_every_part_must_be_allowed(command, expected):
    allow = ["run_command(pytest *)", "run_command(tail *)", "run_command(find *)"]
    assert effect(command, risk="there is no sandbox", allow=allow) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"allow": ["run_command(git log -n 1)"], "deny": ["*"]}, "deny"),
        ({"allow": ["run_command(git log *)"], "ask": ["run_command(git *)"]}, "allow"),
        ({"allow": ["run_command(git *)"], "ask": ["run_command(git log *)"]}, "ask"),
        ({"allow": ["run_command"], "ask": ["run_*"]}, "allow"),
        ({"allow": ["run_command(git *)"], "ask": ["run_command(git *)"]}, "ask"),
        ({"ask": ["edit_file"]}, "allow"),
    ],
)
def test_deny_wins_and_then_the_more_specific_rule(rules, expected):
    assert effect("git log -n 1", **rules) == expected


@pytest.mark.parametrize(
    "command",
    [
        *(f"rm -rf {path}" for path in ("/", "/*", "~", '"$HOME"/', ".", "./*", "*", "..", "/usr", ".git", "a/..")),
        "cd x && /bin/rm --recursive ~/",
        *("rm -rf /home/me/work/shop", 'rm -rf "$(pwd)"', "rm -rf /usr/lib", "cd a; cd ..; rm -rf *", "cd; rm -r *"),
        *("find . -delete", "find -delete", "find . -mindepth 1 -delete", "git push --force-with-lease"),
        "dd if=/dev/zero of=/dev/sda",
        "mkfs.ext4 x",
        "sudo ls",
        "chmod -R 777 /",
        "git reset --hard",
        "git clean -fdx",
        "git checkout -- .",
        "git push -f",
        ":(){ :|:& };:",
    ],
)
def test_plainly_destructive_commands_are_denied_even_under_a_broad_allowance(command):
    assert effect(command, allow=["run_command"]) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf build ./dist /tmp/x",
        "rm *.log",
        "cd build && rm -rf *",
        "command -v sudo",
        "find . -name '*.pyc' -delete",
        "git clean -n",
        "git checkout x.py",
        "ls -R .",
    ],
)
def test_everyday_ones_are_not(command):
    assert effect(command) == "allow"


def test_an_exact_rule_lifts_a_default_denial():
    assert effect("git clean -fd", allow=["run_command(git clean -fd)"]) == "allow"


@pytest.mark.parametrize(
    ("rule", "said"),
    [("run_comand(ls)", "Did you mean run_command?"), ("Bash", "The tools are"), ("x(", "TOOL(PATTERN)")],
)
async def test_a_rule_that_names_no_tool_is_an_error(project, rule, said):
    error = (await project.say("Look.", deny=[rule]))["error"]
    assert (error["code"], said in error["next_step"]) == ("bad-rule", True)


async def test_a_rule_on_paths_holds_for_every_way_to_them(project, model):
    project.copy_example().write("--- private/plans.txt\nclassified\n").commit()
    (project / "alias.py").symlink_to("shop/cart.py")
    changes = [
        edit("alias.py", "class Line", "class Row"),
        call("write_file", path="tests/../shop/new.py", content=""),
        call("move_file", path="tests/test_cart.py", destination="shop/t.py"),
        run("echo x >> shop/cart.py"),
    ]
    reads = [
        call("read_file", path="private/plans.txt"),
        call("search", pattern="classified"),
        run("grep -r classif private"),
    ]
    model.will([*changes, *reads], ["Done."])
    result = await project.say("Go.", deny=["edit_file(shop/*)", "read_file(private/*)"], allow=["run_command"])
    assert (result["diff"], "classified" in "".join(model.told())) == ("", False)
    assert [text.startswith("Denied") for text in model.told()] == [True, True, True, False, True, False, False]
    assert "so that was undone: shop/cart.py" in model.told()[3]


async def test_the_defaults_ask_nothing_in_a_sandbox(project, model, bubblewrap):
    model.will([run("ls | wc -l; $SHELL -c true"), call("run_python", code="print(6 * 7)")], ["Done."])
    await project.copy_example().say("Go.", user=(user := User()))
    assert (user.asked, model.told()[1]) == ([], "42\nIt exited with status 0.")


async def test_a_question_pauses_the_whole_reply_and_each_answer_does_what_it_says(project, model):
    reply = [call("take_note", note="First."), run("echo one"), run("echo two"), run("echo three")]
    model.will(reply, ["Done."], reply, ["Done."])
    await project.copy_example().say("Go.", ask=["run_command"], user=User("Once", "Always", "use printf"))
    assert [type(e) for e in project.events if isinstance(e, Asked | ToolCalled)] == [Asked] * 3 + [ToolCalled] * 4
    assert [text.split("\n")[0] for text in model.told()] == [
        "Noted.",
        "one",
        "two",
        "The user refused this, and says: use printf",
    ]

    result = await project.say("Go.", ask=["run_command"])
    assert ["nobody has given it" in text for text in model.told()] == [False, True, False, True]
    assert result["summary"] == "Done."


async def test_an_untrusted_project_can_tighten_the_rules_but_not_loosen_them(project, model):
    project.write('--- pyproject.toml\n[tool.proofmend]\nask = ["run_command"]\nallow = ["run_command(ls)"]\n')
    model.will([run("ls")], ["Done."])
    result = await project.say("Go.")
    assert ("sets allow, which is ignored" in result["notices"][0], "nobody has given it" in model.told()[0]) == (
        True,
        True,
    )


async def test_always_is_for_one_whole_command(project, model):
    model.will(*([run(f"cat <<'E'\n{text}\nE")] for text in ("one", "two", "one")), ["Done."])
    await project.write("--- a.txt\n").say("Go.", ask=["run_command"], user=(user := User("Always", "No")))
    assert (len(user.asked), model.told()[0][:3]) == (2, "one")


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        ("*.{pem,key}", ["a.pem", "certs/b.key"], ["a.py", "a.pemkey"]),
        ("{./data, logs}/*", ["data/a", "logs", "logs/b/c"], ["src/data/a"]),
        ("**/*.{csv,db}", ["a.csv", "x/y/b.db"], ["a.py"]),
        ("src/**/local.py", ["src/local.py", "src/a/local.py"], ["src/nonlocal.py"]),
        ("{{cookiecutter.name}}/*", ["{{cookiecutter.name}}/a.py"], ["a.py"]),
        ("odd{1,2}.txt", ["odd{1,2}.txt", "odd2.txt"], ["odd.txt"]),
        ("{,a.py}", ["a.py"], ["b.py", ""]),
    ],
)
def test_a_rule_on_paths_takes_braces_as_a_glob_does(pattern, denied, allowed):
    permissions = Permissions(Settings(deny=[f"read_file({pattern})"]), ALL_NAMES)
    effects = [permissions.decide("read_file", None, PermissionTarget(path)).effect for path in (*denied, *allowed)]
    assert effects == ["deny"] * len(denied) + ["allow"] * len(allowed)


def test_a_rule_on_commands_takes_braces_and_each_alternative_is_as_specific_as_its_own_text():
    rules = {
        "allow": ["run_command(git {status,log,push} *)"],
        "ask": ["run_command(git *)", "run_command(git push up *)"],
    }
    assert [effect(f"git {words}", **rules) for words in ("log", "commit", "push up")] == ["allow", "ask", "ask"]
    assert effect("find . -exec wc {} +", deny=["run_command(find * {} +)"]) == "deny"


def test_a_rule_that_stands_for_too_many_is_refused():
    with pytest.raises(SetupError, match="stands for over 500 patterns"):
        Permissions(Settings(deny=["read_file({1..999999999})"]), ALL_NAMES)
