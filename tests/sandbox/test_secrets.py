import json
import os
from pathlib import Path

import pytest

from proofmend.core.secrets import Redactor, is_secret_file, is_secret_variable
from tests.support.fake_provider import FakeProvider, call, edit, propose
from tests.support.tool_driver import shell_of

PASSWORD = "Zq81-correct-horse-battery-staple-7731"
IN_THE_URL = "n0t-f0r-the-m0del"


def test_a_project_whose_tests_load_dotenv_works_and_the_model_never_sees_it(project, model, bubblewrap):
    project.write(f"""
        --- .env
        DB_PASSWORD={PASSWORD}
        DATABASE_URL=postgres://shop:{IN_THE_URL}@db/shop
        --- lib.py
        def is_long(text):
            return len(text) < 10
        --- test_it.py
        import dotenv, lib
        def test_it():
            settings = dotenv.dotenv_values(".env")
            print(settings)
            assert lib.is_long(settings["DB_PASSWORD"]), settings["DB_PASSWORD"] + " is short"
    """).commit()
    project.git("remote", "add", "origin", "https://me:in-the-remote@example.invalid/x")
    project.edit(".env", "@db/", "@other/")
    (project / "alias.txt").symlink_to(".env")
    looks = [call("read_file", path=path) for path in (".env", "alias.txt")]
    looks += [call("search", pattern="DB_PASSWORD="), call("run_tests"), call("write_file", path=".env", content="")]
    looks += [call("run_command", command=c) for c in ("cat .env alias.txt | rev", "git show HEAD:.env; git remote -v")]
    model.will(looks, [edit("lib.py", "<", ">"), propose()])
    result = project.json("fix")
    log = Path(os.environ["XDG_STATE_HOME"], "proofmend/conversations", f"{result['id']}.jsonl").read_text()
    everything = json.dumps([model.requests, result, log])
    assert (result["verdict"], ".env" in result["diff"]) == ("verified", False)
    assert "DB_PASSWORD=[redacted]" in model.told()[-1]
    for secret in (PASSWORD[:10], PASSWORD[-10:], PASSWORD[::-1], IN_THE_URL, "in-the-remote"):
        assert secret not in everything


async def test_an_env_file_reaches_the_tests_but_not_the_models_commands_and_our_key_reaches_neither(
    project, model, bubblewrap
):
    project.write(f"""
        --- ci.vars
        export MODE=ci
        SHOP_SECRET='{PASSWORD}'
        --- test_it.py
        import os
        def test_it():
            assert (os.environ["MODE"], len(os.environ["SHOP_SECRET"])) == ("ci", {len(PASSWORD)})
            assert "ANTHROPIC_API_KEY" not in os.environ
    """)
    settings = {"env_file": "ci.vars", "allow_env": ["ANTHROPIC_API_KEY"]}
    assert (await project.fix(**settings))["verdict"] == "passing"
    async with project.runner(**settings) as runner:
        finished = (
            await shell_of(runner).run("(env; cat ci.vars /proc/*/environ) | rev", await runner.environment.python(), 9)
        ).finished
    assert "PATH="[::-1] in finished.output
    assert not any(secret[::-1] in finished.output for secret in (PASSWORD, FakeProvider.KEY))


async def test_secret_files_of_other_kinds_are_redacted_and_plain_words_in_them_are_not(project):
    secrets = [
        "pw-of-the-db-9",
        "/k3Jd8-starts-with-a-slash",
        "T0123/B0456/a1b2c3d4e5f6g7h8i9j0k1",
        "yaml made up 4455",
        "in-a-folder-77",
    ]
    project.write(f"""
        --- .env
        DB_PWD={secrets[0]}
        AWS_SECRET_ACCESS_KEY={secrets[1]}
        ALERTS=https://hooks.example.invalid/{secrets[2]}
        CACHE_KEY_PREFIX=shop_cache
        --- secrets.yaml
        password: "{secrets[3]}"
        --- .envs/.local/.postgres
        POSTGRES_PASSWORD={secrets[4]}
        --- test_it.py
        def test_it():
            raise ValueError("".join(open(name).read() for name in (".env", "secrets.yaml", ".envs/.local/.postgres")))
    """)
    brief = (await project.explain())["brief"]
    assert ([secret for secret in secrets if secret in brief], "=shop_cache" in brief) == ([], True)


async def test_a_local_that_is_named_like_a_secret_is_hidden_unless_it_is_the_tests_own_example(project):
    project.write("""
        --- test_it.py
        def test_it():
            api_key, password = "-".join(["from", "the", "keyring"]), "just an example"
            assert 0
    """)
    assert "api_key=[redacted], password='just an example'" in (await project.explain())["brief"]


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("assert 'Zq81-correct...y-staple-7731' == ''", "assert '[redacted]...[redacted]' == ''"),
        ("token ghp_" + "a1" * 18, "token [redacted]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----!", "[redacted]!"),
        ("------BEGIN PRIVATE KEY-----\n-MIIB\n-QUJD\n------END PRIVATE KEY-----!", "-[redacted]!"),
        ("1|-----BEGIN PRIVATE KEY-----\n2>MIIB\n3|QUJD\n4|-----END PRIVATE KEY-----!", "1|[redacted]!"),
        ("import postgres", "import postgres"),
    ],
)
def test_redaction(text, redacted):
    assert Redactor([PASSWORD, "postgres", "1"])(text) == redacted


def test_what_counts_as_secret():
    assert all(
        map(is_secret_file, [".env", "app/.env.local", "prod.env", "tls/server.key", "id_ed25519", ".aws/config"])
    )
    assert not any(map(is_secret_file, [".env.example", "secrets.py", "keys.py", "environment.yml", "id_rsa.pub"]))
    assert all(is_secret_variable(name, "x") for name in ["GITHUB_TOKEN", "PGPASSWORD", "SSH_AUTH_SOCK", "STRIPE_KEY"])
    assert not any(
        is_secret_variable(name, "x")
        for name in ["PWD", "OLDPWD", "PATH", "KEYMAP", "GIT_AUTHOR_NAME", "TOKENIZERS_PARALLELISM"]
    )
    assert is_secret_variable("DATABASE_URL", "postgres://me:pw@db/x")
