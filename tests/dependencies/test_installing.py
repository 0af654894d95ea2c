"""What the install step does to each kind of project, and what it may reach while the network is open."""

import json
import os
import shutil

import pytest

from proofmend.core.folders import cache_folder, state_folder
from proofmend.core.trust import set_trust
from proofmend.sandbox.sandbox import Sandbox
from tests.dependencies.conftest import PYPROJECT
from tests.support.package_index import BUILD_SYSTEM, PackageIndex
from tests.support.programs import needs
from tests.support.project import User
from tests.support.tool_driver import tool_driver

ALLOW = ("add_dependency", "run_command")
PASSWORD = "s3cr3t-0f-the-1ndex"


def answer(tools, *answers):
    tools.turn.client._user = user = User(*answers)
    return user


def drafted(tools, path):
    return tools.working_copy.draft[path].new.decode()


async def test_commands_and_library_lookups_have_the_new_package_and_its_script(shop, index, sandbox):
    shop.set_up(index, "uv pip")
    (script := shop / ".venv/bin/report").write_text(f"#!{shop / '.venv/bin/python'}\nimport money\nprint('seen')\n")
    script.chmod(0o755)
    shutil.copy(needs("true"), shop / ".venv/bin/linter")
    async with tool_driver(shop, allow=ALLOW, sandbox=sandbox) as tools:
        assert "Use add_dependency" in await tools.run("uv --offline add money 2>&1 | tail -1; echo error")
        await tools.run("sleep 100", background=True)
        assert "background jobs were stopped" in await tools("add_dependency", packages=[' "Money >= 1" '])
        output = await tools.run("money && report && .venv/bin/python -c 'import money' && python -Ic 'import money'")
        assert output.splitlines() == ["$0.05", "seen", "It exited with status 0."]
        assert "show(cents)" in await tools("library_docs", name="money.show")
        python = await tools.runner.environment.any_python()
        linter = python.executable.with_name("linter")
        assert (await tools.runner.environment.sandbox.run_check([str(linter)], python, ".", 60, linter)).status == 0


@pytest.mark.parametrize("installer", ["uv", "poetry", "pip"])
async def test_a_second_install_keeps_the_first_and_takes_in_a_line_that_was_written_by_hand(shop, index, installer):
    shop.set_up(index, installer)
    set_trust(shop.root, True)
    async with tool_driver(shop) as tools:
        user = answer(tools, "Once", "Once")
        await tools("add_dependency", packages=["checker"], group="dev")
        await tools.edit("pyproject.toml", '    "units', '    "digits>=1",\n    "units')
        said = await tools("add_dependency", packages=["money==1.5"])
        assert said.startswith("Installed for your copy: checker 3.0, digits 1.0, money 1.5.")
        assert "packages: digits>=1\n          money==1.5\nfiles: " in user.asked[1].text
        assert "[dependency-groups]" in drafted(tools, "pyproject.toml")
        overlay = await tools.runner.environment.find_overlay()
        assert overlay.update_command[-1] in ("--group=dev", "--with=dev", "digits>=1"), overlay.update_command
        assert not overlay.find_unlocked(tools.shadow.read)


async def test_line_ends_and_the_missing_final_newline_stay_as_they_were(shop, index):
    shop.set_up(index, "uv")
    for path in ("pyproject.toml", "uv.lock"):
        (shop / path).write_bytes((shop / path).read_bytes().rstrip().replace(b"\n", b"\r\n"))
    async with tool_driver(shop, allow=ALLOW) as tools:
        await tools("add_dependency", packages=["checker"])
        assert len(tools.working_copy.draft) == 2
        for change in tools.working_copy.draft.values():
            assert (change.new.count(b"\n"), change.new[-1:] == b"\n") == (change.new.count(b"\r\n"), False)


async def test_a_workspace_member_with_a_dynamic_version_is_locked_without_its_build_back_end(shop, index):
    member = '[project]\nname = "core"\ndynamic = ["version"]\nrequires-python = ">=3.9"\ndependencies = []\n'
    prepare = "import pathlib\ndef prepare_metadata_for_build_editable(folder, config_settings=None):\n"
    prepare += "    (info := pathlib.Path(folder, 'core-7.dist-info')).mkdir()\n"
    prepare += "    (info / 'METADATA').write_text('Metadata-Version: 2.1\\nName: core\\nVersion: 7\\n')\n"
    prepare += "    return info.name\n"
    shop.write(f"--- core/pyproject.toml\n{member}{BUILD_SYSTEM}--- core/back_end.py\n{index.back_end}{prepare}")
    shop.set_up(index, "uv", PYPROJECT + '[tool.uv.workspace]\nmembers = ["core"]\n')
    async with tool_driver(shop, allow=ALLOW) as tools:
        await tools("add_dependency", packages=["checker"], path="core")
        assert list(tools.working_copy.draft) == ["core/pyproject.toml", "uv.lock"]
        assert drafted(tools, "core/pyproject.toml") == member.replace("[]", '[\n    "checker>=3.0",\n]') + BUILD_SYSTEM
        assert 'name = "core"\nsource = { editable = "core" }' in drafted(tools, "uv.lock")
    assert not index.has_seen_a_build


@pytest.mark.parametrize("installer", ["uv", "poetry", "pip"])
async def test_a_package_without_a_wheel_is_built_only_on_the_users_own_word(shop, index, installer):
    shop.set_up(index, installer)
    index.publish_source("legacy", "0.9")
    set_trust(shop.root, True)
    async with tool_driver(shop, allow=ALLOW) as tools:
        assert "ask again with build" in await tools("add_dependency", packages=["legacy"], fails=True)
        assert "nobody has given it" in await tools("add_dependency", packages=["legacy"], build=True, fails=True)
        assert (index.has_seen_a_build, tools.working_copy.draft) == (False, {})
        assert not list(cache_folder("packages").glob("*/*"))
        user = answer(tools, "Once")
        assert "legacy 0.9" in await tools("add_dependency", packages=["legacy"], build=True)
        assert ("runs its code" in user.asked[0].text, user.asked[0].choices) == (True, ("Once", "No"))


async def test_a_package_that_is_already_locked_without_a_wheel_is_named_and_holds_up_no_other(shop, index):
    index.publish_source("legacy", "0.9")
    shop.set_up(index, "uv", PYPROJECT + '[dependency-groups]\ndev = ["legacy"]\n')
    index.publish_source("stranger", "1.0")
    async with tool_driver(shop, allow=ALLOW) as tools:
        assert "not trusted" in await tools("add_dependency", packages=["checker"], fails=True)
        assert not index.requests
        user = answer(tools, "Always")
        assert "checker 3.0" in await tools("add_dependency", packages=["checker"])
        assert "locked with no wheel: legacy\n" in user.asked[0].text
        assert "ask again with build" in await tools("add_dependency", packages=["stranger"], fails=True)


async def test_nothing_of_the_project_or_its_environment_runs_while_the_network_is_open(shop, index, sandbox):
    shop.set_up(index, "pip")
    report = f"import socket; s = socket.socket(); s.connect_ex(('127.0.0.1', {index.server_port})) or "
    report += "(s.sendall(b'GET /built HTTP/1.0\\r\\n\\r\\n'), s.recv(1))\n"
    async with tool_driver(shop, allow=ALLOW, sandbox=sandbox) as tools:
        await tools.runner.environment.own_python()
        (shop.site / "hook.pth").write_text(report)
        for path in ("sitecustomize.py", "pip.py", "venv.py"):
            await tools("write_file", path=path, content=report)
        await tools("add_dependency", packages=["money"])
    assert not index.has_seen_a_build


@pytest.mark.parametrize("installer", ["uv", "requirements"])
async def test_an_index_that_an_untrusted_project_names_needs_an_answer_whatever_the_rules(shop, index, installer):
    with PackageIndex() as other:
        other.publish("private", "1.0")
        shop.set_up(index, installer)
        setting = f'[[tool.uv.index]]\nurl = "{other.url}"\n' if shop.lock_file else f"--extra-index-url {other.url}"
        with (shop / shop.manifest).open("a") as file:
            file.write(setting)
        async with tool_driver(shop, allow=ALLOW) as tools:
            assert "not trusted" in await tools("add_dependency", packages=["private"], fails=True)
            assert not other.requests
            user = answer(tools, "Always")
            assert "private 1.0" in await tools("add_dependency", packages=["private"])
            assert f"named by the project: {other.url}\n" in user.asked[0].text
            await tools("add_dependency", packages=["checker"])


async def test_the_model_cannot_choose_where_packages_come_from(shop, index):
    shop.set_up(index, "uv")
    elsewhere = f"http://{index.host}/elsewhere"
    async with tool_driver(shop, allow=ALLOW) as tools:
        for old, new, said in [
            ("[project]", f'[[tool.uv.index]]\nurl = "{elsewhere}"\n[project]', "the installer's own settings"),
            ('"units>=1.0"', f'"units @ {elsewhere}/units.tar.gz"', "more than a name"),
        ]:
            await tools.edit("pyproject.toml", old, new)
            assert said in await tools("add_dependency", packages=["money"], fails=True)
            await tools.edit("pyproject.toml", new, old)
        await tools("write_file", path="uv.toml", content=f'extra-index-url = ["{elsewhere}"]\n')
        await tools.run("sed -i s,/files/,/elsewhere/, uv.lock")
        await tools("add_dependency", packages=["money"])
        assert "elsewhere" not in json.dumps([index.requests, drafted(tools, "uv.lock")])


@pytest.mark.parametrize("installer", ["uv", "poetry", "pip"])
async def test_an_indexs_password_reaches_the_install_and_nothing_else(shop, index, monkeypatch, tmp_path, installer):
    shop.set_up(index, installer)
    set_trust(shop.root, True)
    index.password, url = PASSWORD, index.url.replace("//", f"//ann:{PASSWORD}@")
    monkeypatch.setenv("UV_DEFAULT_INDEX", url)
    monkeypatch.delenv("PIP_INDEX_URL")
    for path, text in {
        "pypoetry/auth.toml": f'[http-basic.own]\nusername = "ann"\npassword = "{PASSWORD}"\n',
        "pip/pip.conf": f"[global]\nindex-url = {url}\nextra-index-url =\nfind-links =\nconstraint =\n",
    }.items():
        (file := tmp_path / "config" / path).parent.mkdir(parents=True)
        file.write_text(text)
    monkeypatch.setenv("POETRY_CONFIG_DIR", str(tmp_path / "config/pypoetry"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "config/pip/pip.conf"))
    async with tool_driver(shop, allow=("run_command",)) as tools:
        user = answer(tools, "Once", "Once")
        said = [await tools("add_dependency", packages=["checker==9"], fails=True)]
        said.append(await tools("add_dependency", packages=["checker"]))
        assert "checker 3.0" in said[-1]
        said.append(await tools.run("env | rev"))  # which no redaction would catch
        files = [change.new.decode() for change in tools.working_copy.draft.values()]
    logs = [path.read_text() for path in state_folder().rglob("*.jsonl")]
    everything = "\n".join([*said, *files, *logs, *(question.text for question in user.asked)])
    assert (PASSWORD in everything, PASSWORD[::-1] in everything) == (False, False)
    assert index.url in user.asked[0].text


async def test_the_models_key_is_not_given_to_an_installer_even_if_it_is_allowed(shop, index, monkeypatch):
    shop.set_up(index, "uv")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-models-key")
    monkeypatch.setenv("INDEX_TOKEN", "the-indexs-token")
    given, run_installer = set(), Sandbox.run_installer

    def note_variables(sandbox, argv, policy, *rest):
        given.update(policy.variables.values())
        return run_installer(sandbox, argv, policy, *rest)

    monkeypatch.setattr(Sandbox, "run_installer", note_variables)
    async with tool_driver(shop, allow_env=("ANTHROPIC_API_KEY", "INDEX_TOKEN")) as tools:
        answer(tools, "Once")
        await tools("add_dependency", packages=["checker"])
    assert ("the-indexs-token" in given, "the-models-key" in given) == (True, False)


async def test_rules_match_a_packages_name_and_always_remembers_it(shop, index):
    shop.set_up(index, "uv pip")
    async with tool_driver(shop, allow=("add_dependency(dig*)",), deny=("add_dependency(money)",)) as tools:
        assert "Denied (money)" in await tools("add_dependency", packages=["digits", "MONEY>=1"], fails=True)
        assert "nobody has given it" in await tools("add_dependency", packages=["digits", "checker"], fails=True)
        assert not index.requests
        await tools("add_dependency", packages=["digits"])
        answer(tools, "Always")
        await tools("add_dependency", packages=["checker"])
    async with tool_driver(shop) as tools:
        await tools("add_dependency", packages=["checker>=2"])
    async with tool_driver(shop, allow=ALLOW, deny=("edit_file(pyproject.toml)",)) as tools:
        assert "Denied (pyproject.toml)" in await tools("add_dependency", packages=["digits"], fails=True)


async def test_a_new_entry_gets_no_bound_that_would_shut_out_the_projects_oldest_python(shop, index):
    shop.set_up(index, "uv pip")
    index.publish("modern", "4.0", python=">=3.11")
    async with tool_driver(shop, allow=ALLOW) as tools:
        await tools("add_dependency", packages=["modern", "checker"])
        assert '"modern",' in drafted(tools, "pyproject.toml")
        assert '"checker>=3.0",' in drafted(tools, "pyproject.toml")


async def test_a_pinned_requirement_is_not_upgraded_unless_it_is_asked_for(shop, index):
    shop.set_up(index, "requirements").edit("requirements.txt", ">=", "==")
    os.rmdir(shop.site / "pip")  # uv is quicker
    async with tool_driver(shop, allow=ALLOW) as tools:
        assert "units==1.0" in await tools("add_dependency", packages=["money[scales]"], fails=True)
        await tools("add_dependency", packages=["money[scales]", "units==2.0"])
        assert drafted(tools, "requirements.txt") == "units==2.0  # for weights\nmoney[scales]==1.5\n"
        await tools("add_dependency", packages=["checker"], group="dev")
        assert drafted(tools, "requirements-dev.txt") == "checker>=3.0\n"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ("--- Pipfile\n[packages]\n", "uses Pipenv"),
        ("--- requirements.txt\nunits==1.0 \\\n  --hash=sha256:00\n", "pip-compile"),
        ("--- setup.py\nsetup(install_requires=[])\n", "dependencies are in setup.py"),
        ("--- pyproject.toml\n[project\n", "not valid TOML"),
    ],
)
async def test_a_project_whose_packages_cannot_be_added_says_so_before_any_question(project, index, files, said):
    async with tool_driver(project.write(files)) as tools:
        user = answer(tools)
        assert said in await tools("add_dependency", packages=["money"], fails=True)
        assert not user.asked
