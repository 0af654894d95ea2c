from typing import get_args

from proofmend.core.settings import Settings
from proofmend.sandbox.backends import selection


def test_the_setting_names_every_back_end():
    assert set(get_args(Settings.model_fields["sandbox"].annotation)) == {"auto", "none", *selection.BACK_ENDS}


async def test_a_system_with_no_back_end_goes_on_and_says_so(monkeypatch):
    monkeypatch.setattr(selection, "_BY_PLATFORM", {})
    notices = []
    assert not (await selection.choose_backend(Settings(), notices.append)).confines
    assert notices[0].text.startswith("There is no sandbox: Proofmend has none for this system.")
