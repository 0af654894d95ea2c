"""The script that `proofmend completion` prints works in a real Bash."""

import subprocess

import pytest

from tests.support.programs import posix_only

ASK = """
source "$1"; shift
COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
_shtab_proofmend; printf '%s\\n' "${COMPREPLY[@]}"
"""


@posix_only
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ex", ["explain"]),
        ("fix --upd", ["--update-test"]),
        ("fix test_", ["test_a.py"]),
        ("verify --patch ch", ["change.diff"]),
        ("chat --mode p", ["plan"]),
        ("fix --sandbox bu", ["bubblewrap"]),
    ],
)
def test_bash_completes_commands_options_paths_and_choices(project, tmp_path, typed, offered):
    project.write("--- test_a.py\n\n--- change.diff\n\n")
    (script := tmp_path / "completion.bash").write_text(project.main("completion", "bash").stdout)
    command = ["bash", "-c", ASK, "-", script, "proofmend", *typed.split()]
    assert subprocess.run(command, cwd=project.root, capture_output=True, text=True).stdout.split() == offered


def test_an_unknown_shell_is_refused_with_the_known_ones(project):
    done = project.main("completion", "cmd")
    assert done.returncode == 2
    assert "zsh" in done.stderr
