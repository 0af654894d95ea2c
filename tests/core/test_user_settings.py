"""The model is changed in the user's own file, and nothing else is."""

import stat

import pytest

from proofmend.core.configuration import user_file
from proofmend.core.errors import SetupError
from proofmend.core.user_settings import save_user_model

SERVER = '[mcpServers.a]\ncommand = "a"\nenv = { model = "kept" }'


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("", "ollama:a", 'model = "ollama:a"\n'),
        (f"# Mine\n{SERVER}", "ollama:a", f'model = "ollama:a"\n# Mine\n{SERVER}'),
        ("\ufeffmaxCost = 1\r\n", "ollama:a", '\ufeffmodel = "ollama:a"\r\nmaxCost = 1\r\n'),
        ("maxCost=1\r\nmodel  =  'b' # why\r\n", "ollama:a", "maxCost=1\r\nmodel  =  'ollama:a' # why\r\n"),
        (f"# Mine\nmodel = 'b'\n\n{SERVER}", None, f"# Mine\n\n{SERVER}"),
    ],
)
def test_every_other_byte_stays(before, name, after):
    user_file().write_bytes(before.encode())
    save_user_model(name)
    assert user_file().read_bytes() == after.encode()


def test_a_link_into_the_users_dotfiles_and_its_mode_stay(tmp_path):
    (real := user_file().replace(tmp_path / "dotfile")).chmod(0o640)
    user_file().symlink_to(real)
    save_user_model("ollama:a")
    assert user_file().is_symlink()
    assert (real.read_text().splitlines()[0], stat.S_IMODE(real.stat().st_mode)) == ('model = "ollama:a"', 0o640)


def test_a_broken_file_is_left_alone():
    user_file().write_text("deny = [")
    with pytest.raises(SetupError, match="cannot be read"):
        save_user_model("ollama:a")
    assert user_file().read_text() == "deny = ["
