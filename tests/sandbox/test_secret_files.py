"""The values in secret files are redacted whatever the files are like, or else the user is told."""

import errno
from pathlib import Path

import pytest

from proofmend.sandbox import secret_files

TOKEN = "zq8Xk2Lm9Pw4Rt7Yv1"


async def begin(project, buffers=None, **settings):
    """Returns a turn that has read the secret files."""
    async with (turn := project.turn(buffers, sandbox="none", **settings)).runner([]):
        return turn


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", [".env", "secrets.toml", "ci.vars"])
async def test_the_encoding_does_not_matter(project, name, encoding):
    (project / name).write_bytes(f'TOKEN="{TOKEN}"\r\n# café\r\n'.encode(encoding))
    turn = await begin(project, env_file=name if name == "ci.vars" else None)
    assert turn.redact(f"a {TOKEN} b") == "a [redacted] b"


async def test_a_secret_with_a_bad_byte_is_hidden_however_a_test_has_decoded_it(project):
    (project / ".env").write_bytes(b"PASSWORD=" + (secret := b"Gr\xfcn42\xe9abc7") + b"\n")
    redact = (await begin(project)).redact
    texts = [secret.decode("utf-8", errors) for errors in ("replace", "ignore", "surrogateescape", "backslashreplace")]
    for text in (*texts, secret.decode("cp1252"), repr(secret)[2:-1], ascii(texts[2])[1:-1]):
        assert redact(f"<{text}>") == "<[redacted]>"


async def test_many_files_large_files_and_unsaved_ones_are_read_and_odd_ones_stop_nothing(project):
    project.make_venv(".env")
    project.write("".join(f"--- keys/{number}.pem\n{TOKEN}{number:020}\n" for number in range(300)))
    (project / "prod.env").write_text(f"# {'x' * 100_000}\nTOKEN=large-{TOKEN}\n")
    (project / "store.jks").write_bytes(bytes(range(256)) * 100)
    (project / "gone.key").symlink_to("nowhere")
    turn = await begin(project, {"new.env": f"TOKEN=unsaved-{TOKEN}".encode()})
    assert turn.redact(f"{TOKEN}{299:020} large-{TOKEN} unsaved-{TOKEN[:6]}...").count("[redacted]") == 3
    assert not any("secrets" in notice for notice in turn.notices)


async def test_a_file_that_is_too_large_to_search_is_named(project, monkeypatch):
    monkeypatch.setattr(secret_files, "MOST_BYTES_READ", 100)
    turn = await begin(project.write(f"--- .env\nTOKEN={TOKEN}\n--- a.key\n{'x' * 99}\n"))
    assert turn.redact(TOKEN) == "[redacted]"
    assert "too much in a.key" in turn.notices[0]


async def test_a_file_that_only_we_cannot_read_stops_the_task(project, monkeypatch):
    def read_bytes(path, real=Path.read_bytes):
        if path.name == ".env":
            raise OSError(errno.EIO, "Input/output error")
        return real(path)

    project.write(f"--- .env\nTOKEN={TOKEN}\n")
    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    assert (await project.explain())["error"]["code"] == "unreadable-secret"
    monkeypatch.setattr("os.access", lambda path, mode: False)
    await begin(project)
