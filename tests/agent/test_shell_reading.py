"""Permission rules read a command as the shell that runs it does."""

import os
import shutil
import subprocess

import pytest

from proofmend.sandbox.shell_kind import ShellKind
from tests.agent.test_permissions import effect
from tests.support.fake_provider import run
from tests.support.programs import posix_only

BASH, SH, CMD = ShellKind


def effect_with_echo_allowed(command, shell):
    return effect(command, "there is no sandbox", shell, allow=["run_command(echo *)"])


@posix_only
@pytest.mark.parametrize(
    ("program", "command"),
    [
        ("bash", "echo # a comment \\\nmkdir second"),
        ("bash", "echo \\\\\nmkdir second"),
        ("bash", "echo \\\r\nmkdir second"),
        ("bash", "echo \\ #; mkdir second"),
        ("bash", "echo \r#; mkdir second"),
        ("bash", "echo \f#$(mkdir second)"),
        ("bash", "echo <<<\v\nmkdir second"),
        ("bash", "echo; [\nmkdir second\n]"),
        ("bash", "echo [[ ``\nmkdir second"),
        ("bash", "echo `echo \\`mkdir second\\``"),
        ("bash", "echo ${x:-`mkdir second`}"),
        ("bash", "echo \"${x:-'$(mkdir second)'}\""),
        ("bash", "echo; [[ 'a[$(mkdir second)]' -eq 1 ]]"),
        ("bash", "echo <<'E'\n\\\nE\nmkdir second\nE"),
        ("bash", "echo <<E\n  $(mkdir second)\nE"),
        ("bash", "echo <<E\n E\necho '\nE\nmkdir second\n'"),
        ("dash", "echo &>/dev/null mkdir second"),
        ("dash", "echo $'\\' ; mkdir second #'"),
    ],
)
def test_an_allowed_command_cannot_bring_a_second_one(tmp_path, program, command):
    if found := shutil.which(program):
        subprocess.run([found, "-c", command], cwd=tmp_path, capture_output=True, check=False)
        assert os.listdir(tmp_path) == ["second"], "the shell does run a second command"
    assert effect_with_echo_allowed(command, BASH if program == "bash" else SH) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "echo a \\\n  b  # why",
        "echo 'a; `b` $(c)\nd' \"e; \\$(f) $HOME ${x:-g}\n\" h\\ i *.py {a,b} a#b",
        "echo $(echo a) `echo b` $((1 + 2)) 2>&1 >/dev/null",
        "[ -f a ] && echo a\n\nfor n in 1 2; do\n  echo $n\ndone\n",
        "echo <<'E' | echo\nx = `a` + \\\n  $(b)\nE\necho done",
        "echo <<-E\n\tfrom $HOME\n\tE",
        "echo - <<END\n  print(1)\nEND",
        "echo é 店",
    ],
)
@pytest.mark.parametrize("shell", [BASH, SH])
def test_everyday_commands_are_read_with_no_doubt(command, shell):
    assert effect_with_echo_allowed(command, shell) == "allow"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ('echo "a & b | (c) ^" 2>&1 >NUL && @echo 100%', "allow"),
        (r"echo C:\shop\ ; $a `b` #", "allow"),
        ("echo 'a & mkdir second & echo b'", "ask"),
        (r"echo a \& mkdir second", "ask"),
        (r'echo "a\" & mkdir second & echo "b"', "ask"),
        ("echo a # | mkdir second", "ask"),
        ("echo a ^& mkdir second | echo b", "ask"),
        ('echo ^" & mkdir second & echo ^"', "ask"),
        ('echo "%CMDCMDLINE:~-1% & mkdir second"', "ask"),
        ("echo a\nmkdir second", "ask"),
        ("echo a>second", "ask"),
        ("echo a >/dev/null", "ask"),
        ("set PATH=. & echo a", "ask"),
    ],
)
def test_on_windows_only_double_quotes_keep_a_command_whole(command, expected):
    assert effect_with_echo_allowed(command, CMD) == expected


@pytest.mark.parametrize(
    "command",
    [
        "dir & GIT.EXE push",
        r'"C:\Program Files\Git\cmd\git.exe" -C . push origin',
        "(dir || git push)",
        "@g^it p^ush",
        "git,push",
        ">log git push",
        "if exist .git git push",
        'cmd/c "dir & git push"',
        "powershell -Command git push",
        "uv run git.exe push",
        'bash -c "ls; git push"',
    ],
)
def test_on_windows_a_denied_command_is_found_however_it_is_spelt(command):
    assert effect(command, shell=CMD, deny=["run_command(git push *)"], allow=["run_command"]) == "deny"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rd /s /q .", "deny"),
        (r"RMDIR /Q/S c:\users\me\work\shop", "deny"),
        (r"cd /d C:\ & del /s *.*", "deny"),
        ('rd /s "%USERPROFILE%"', "deny"),
        ("format D:", "deny"),
        ("git.exe reset --hard", "deny"),
        (r"rd /s /q build\lib", "allow"),
        ("cd build && del /s *.*", "allow"),
        ("del /s *.pyc", "allow"),
    ],
)
def test_on_windows_plainly_destructive_commands_are_denied(command, expected):
    assert effect(command, shell=CMD, allow=["run_command"]) == expected


async def test_the_model_is_told_of_the_shell_that_runs_its_commands(project, model):
    model.will([run("echo %OS% $BASH")], ["Done."])
    await project.write("--- a.txt\n").say("Go.", allow=["run_command"])
    said, system = model.told()[0], model.requests[0]["system"]
    assert ("Windows_NT" in said, "bash" in said) == ("run in cmd.exe" in system, "run in Bash." in system)
