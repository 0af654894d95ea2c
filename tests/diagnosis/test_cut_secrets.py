"""A secret stays hidden when the text that holds it is shortened for the brief, wherever the cut falls."""

import pytest

from proofmend.analysis.source import Source
from proofmend.core.secrets import Redactor
from proofmend.diagnosis.excerpts import numbered
from proofmend.git.history import Commit
from proofmend.probe.failures import describe_child
from proofmend.probe.project_files import ProjectFiles
from proofmend.workspace.draft import Change, Draft
from tests.diagnosis.in_process import brief_of, gather_evidence

PASSWORD = "correct-horse, battery&staple"
KEY = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"

SHORTENERS = {
    "a commit's subject": lambda text: Commit("0" * 40, (), "", "", text, "").short_subject,
    "a line of source": lambda text: numbered(Source(text), 1),
    "a child's command": lambda text: describe_child(text, 1, "", ProjectFiles("/nowhere")).command,
}


@pytest.mark.parametrize("shorten", SHORTENERS.values(), ids=SHORTENERS)
@pytest.mark.parametrize(("secret", "length"), [(PASSWORD, 8), (KEY, 16)], ids=["known", "shaped like a key"])
def test_no_long_part_of_a_secret_is_left_beside_a_cut(shorten, secret, length):
    redact, was_cut = Redactor([PASSWORD]), False
    for before in range(1, 600, 3):
        short = shorten(f"{'.' * before}{secret}{'.' * (600 - before)}")
        was_cut |= secret not in short and secret[:length] in short
        assert secret[:length] not in redact(short)
        assert secret[-length:] not in redact(short)
    assert was_cut


def test_ordinary_words_beside_a_cut_are_kept():
    text = "test_total_of_2_items [... 1,200 characters cut ...] internationalisation 12345678901234 [...]"
    assert Redactor([PASSWORD])(text) == text


def test_the_end_of_a_private_key_in_a_long_diff_is_hidden(project):
    project.write("--- test_it.py\ndef test_it():\n    assert False\n")
    key = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG\n" * 300 + "-----END PRIVATE KEY-----\n"
    changes = Draft({"notes.txt": Change(b"keys:\n", f"keys:\n{key}".encode())})
    brief = brief_of(project, gather_evidence(project, changes=changes))
    assert ("+[redacted]" in brief, "MIIEvQ" in brief) == (True, False)
