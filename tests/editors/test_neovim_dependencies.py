"""Adding a package, in a real Neovim with the real server and an index on loopback."""

from tests.dependencies.conftest import index, shop  # noqa: F401
from tests.editors.neovim import Neovim
from tests.support.fake_provider import call, edit, propose


def test_a_package_is_approved_and_reaches_the_users_environment_only_on_request(shop, index, model):  # noqa: F811
    shop.set_up(index, "uv")
    model.will(
        [call("add_dependency", packages=["money"])],
        [edit("shop.py", "import units", "import money\nimport units"), propose("Uses money.")],
    )
    with Neovim(shop.root) as nvim:
        nvim.command("edit shop.py")
        nvim.say("Show prices.")
        nvim.sees("chat", "1 Yes")
        nvim.keys("1")
        assert "money" in nvim.sees("chat", "1 Once")
        nvim.keys("1")
        assert "uv.lock" in nvim.sees("review", "verified")
        nvim.until_idle()
        nvim.keys("\\y")
        shown = nvim.sees("chat", "Run it in a terminal")
        assert "> Once\n\n▸ add_dependency" in shown
        assert ("money" in (shop / "uv.lock").read_text(), (shop.site / "money").exists()) == (True, False)
        nvim.command("Proofmend install")
        nvim.sees("chat", "Your environment is updated: uv sync")
        assert (shop.site / "money").exists()
