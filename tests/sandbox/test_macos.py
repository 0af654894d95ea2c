"""The macOS back end, as far as Linux can show it. No profile is loaded: a stand-in only starts the command."""

import ctypes
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from proofmend.core.settings import Settings
from proofmend.sandbox import backend as backend_module
from proofmend.sandbox import process
from proofmend.sandbox.backend import AccessPolicy
from proofmend.sandbox.backends import selection
from proofmend.sandbox.backends.seatbelt import Seatbelt, profile
from tests.sandbox.test_access import needing
from tests.sandbox.test_confinement import shell
from tests.sandbox.test_other_systems import as_on
from tests.support.repository import program


@pytest.fixture
def macos(tmp_path, monkeypatch):
    """Return the settings that choose the stand-in. As on macOS, the table of connections cannot be read."""
    backend = Seatbelt(str(program(tmp_path / "sandbox-exec", 'shift 2; exec "$@"')))

    async def open_unchecked(*arguments):
        return backend

    def refuse(kind):
        raise psutil.AccessDenied

    monkeypatch.setitem(selection.BACK_ENDS, "sandbox-exec", open_unchecked)
    monkeypatch.setattr(psutil, "net_connections", refuse)
    return {"sandbox": "sandbox-exec"}


def rules_for(**access):
    return profile(AccessPolicy(Path("/p"), Path('/s "x"'), Path("/s"), Path("/t"), **access)).split("\n")


def test_the_profile_denies_by_default_and_opens_no_way_to_the_variables_of_others():
    rules = rules_for()
    assert rules[:2] == ["(version 1)", "(deny default)"]
    about_processes = [rule for rule in rules if "process-info" in rule]
    assert about_processes == ["(deny process-info*)", "(allow process-info* (target same-sandbox))"]
    (sysctls,) = (rule for rule in rules if "sysctl-read" in rule)
    prefixes = tuple(sysctls.split('"')[1::2])
    assert ("hw.ncpu".startswith(prefixes), "kern.procargs2".startswith(prefixes)) == (True, False)
    assert any(rule.startswith('(allow file-write* (subpath "/s \\"x\\"") (subpath "/t") ') for rule in rules)


def test_a_hidden_file_seems_absent_and_no_writable_folder_can_be_replaced():
    *_, writing, pinning, _, _, hiding, _ = rules_for(hidden=(Path("/p/.git/config"),), writable=(Path("/w"),))
    assert hiding == '(deny file-read-data (with errno ENOENT) (subpath "/p/.git/config"))'
    assert pinning == '(deny file-write-unlink (literal "/s \\"x\\"") (literal "/t") (literal "/w"))'
    assert writing.startswith("(allow file-write* "), "of two rules that match, the later wins"


@pytest.mark.parametrize(
    ("service", "remotes", "looks_up"),
    [("localhost:5432", ["localhost:5432"], False), ("db.example.invalid:5432", ["*:5432"], True), ("*", [], True)],
)
def test_names_are_looked_up_only_if_another_machine_is_allowed(service, remotes, looks_up):
    rules = rules_for(network=(service,))
    assert [rule.split('"')[1] for rule in rules if "remote" in rule] == remotes
    assert any("mDNSResponder" in rule for rule in rules) == looks_up
    assert ("(allow network*)" in rules) == (service == "*")


@pytest.mark.parametrize("status", [0, -1])
def test_the_self_check_asks_the_kernel_for_our_variables(tmp_path, monkeypatch, capsys, status):
    asked = []

    class Library:
        def sysctl(self, name, length, *others):
            asked.append(name[:length])
            return status

    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server, monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", lambda name: Library())
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(sys, "argv", ["-c", "absent", "absent/planted", server.getsockname()[1], "77"])
        exec(selection._SELF_CHECK_SCRIPT, {})
    assert (asked, "Proofmend's environment" in capsys.readouterr().out) == ([[1, 49, 77]], status == 0)


async def test_the_home_folder_has_only_what_is_allowed_and_takes_no_writes(project, macos, tmp_path, monkeypatch):
    project.write("--- ../home/.gitconfig\n[broken\n--- ../home/.config/git/config\n[broken\n")
    project.write("--- ../home/data/deep/rates.txt\nrates\n")
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    command = "git config --list >/dev/null && mkdir ~/scratch && cat ~/data/deep/rates.txt"
    result = await shell(project, command, allow_folders=["~/data", "~/data/deep"], **macos)
    assert (result.output, (home / "scratch").exists()) == ("rates\n", False)
    assert (home / "data/deep/rates.txt").read_text() == "rates\n"


@pytest.mark.parametrize("choice", ["sandbox-exec", "none"])
async def test_the_temporary_folder_has_a_name_that_leaves_room_for_a_socket(project, macos, monkeypatch, choice):
    as_on("darwin", backend_module, monkeypatch)
    name, real = (await shell(project, 'echo "$TMPDIR"; cd "$TMPDIR" && pwd -P', sandbox=choice)).output.split()
    assert (len(name) < 30, Path(real).name, os.path.lexists(name)) == (True, "shell-tmp", False)


def test_library_paths_outlast_the_shell_that_sets_the_caps(tmp_path, monkeypatch):
    as_on("darwin", process, monkeypatch)
    variables = {"DYLD_FALLBACK_LIBRARY_PATH": "/opt/it's $here", "OTHER": "1"}
    argv = process.Limits(None, Settings(), tmp_path).wrap(["/usr/bin/printenv", *variables], False, variables)
    assert subprocess.run(argv, env={}, capture_output=True, text=True, check=False).stdout == "/opt/it's $here\n"


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("PermissionError(1, 'Operation not permitted', '/tmp/absent/out.txt')", "write only in the project"),
        ("OSError(1, \"Connect to ('192.0.2.7', 443): Operation not permitted\")", "--allow-network 192.0.2.7:443"),
        ("OSError(8, 'nodename nor servname provided, or not known')", "cannot look up a host"),
    ],
)
async def test_a_denial_in_the_words_of_macos_is_not_given_to_a_model(project, macos, model, error, advice):
    found = (await project.write(f"--- test_it.py\ndef test_it():\n    raise {error}\n").fix(**macos))["error"]
    assert (found["code"], advice in found["message"], model.requests) == ("sandbox-blocked", True, [])


async def test_a_local_service_that_is_down_is_not_blamed_on_the_sandbox(project, macos):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = (await needing(project, unused.getsockname()).fix(**macos))["error"]
    assert (error["code"], "--allow-network" in error["message"]) == ("service-down", False)
