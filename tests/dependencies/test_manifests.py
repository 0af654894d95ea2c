"""Reading what the model asks for, and writing it into a manifest."""

import pytest
from packaging.requirements import Requirement

from proofmend.core.secrets import is_secret_variable
from proofmend.dependencies.manifest_edits import add_to_pyproject, add_to_requirements
from proofmend.dependencies.manifests import DependencyError, parse_requirement
from proofmend.workspace.rewrites import keep_untouched_bytes


@pytest.mark.parametrize(
    "text",
    [
        *("", "a b", "-e .", "--index-url=x", ".", "./vendor", "/tmp/x", "x.whl", "x.tar.gz", "x" * 201, "x@^1"),
        *("x @ https://example.invalid/x.whl", "git+https://example.invalid/x", "x\n--pre", "x; os_name=='a --pre'"),
        "x; os_name=='${TOKEN}'",
    ],
)
def test_only_a_name_with_extras_versions_and_a_marker_is_taken(text):
    with pytest.raises(DependencyError, match="no URL, path or option"):
        parse_requirement(text)


def test_a_requirement_is_read_as_people_paste_it():
    assert str(parse_requirement(" 'Rich [jupyter] (>= 13)'\n")) == "Rich[jupyter]>=13"
    assert parse_requirement("tomli; python_version < '3.11'").marker


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "b>=2\n"),
        ("a\n# why\nc\n", "a\nb>=2\n# why\nc\n"),
        ("-r base.txt\nc\na\n", "-r base.txt\nc\na\nb>=2\n"),
        ("B[x]==1  # why\n", "b[x]>=2  # why\n"),
        ("b<1; os_name == 'nt'\n", "b<1; os_name == 'nt'\nb>=2\n"),
    ],
)
def test_a_requirements_file_keeps_its_order_and_comments(old, new):
    assert add_to_requirements(old, Requirement("b>=2")) == new


@pytest.mark.parametrize(
    ("old", "group", "new"),
    [
        ('dependencies = ["a", "c"] # x\n', "", 'dependencies = ["a", "b>=2", "c"] # x\n'),
        ('name = "p"\n', "", 'name = "p"\ndependencies = ["b>=2"]\n'),
        ('name = "p"\n', "dev", 'name = "p"\n\n[dependency-groups]\ndev = ["b>=2"]\n'),
        ("optional-dependencies.test = []\n", "test", 'optional-dependencies.test = ["b>=2"]\n'),
    ],
)
def test_a_pyproject_gets_the_entry_in_the_right_list(old, group, new):
    assert add_to_pyproject(f"[project]\n{old}", Requirement("b>=2"), group, group == "test") == f"[project]\n{new}"


@pytest.mark.parametrize(
    ("old", "expected"),
    [
        (b"\xef\xbb\xbfa\r\nc\n", b"\xef\xbb\xbfa\r\nb\nc\n"),
        (b"a\r\nb", b"a\r\nb\r\nc"),
        ("\ufeffa\r\n".encode("utf-16-le"), "\ufeffa\r\nb\r\nc\r\n".encode("utf-16-le")),
        (None, b"a\nb\nc\n"),
    ],
)
def test_a_rewritten_file_keeps_its_form(old, expected):
    assert keep_untouched_bytes(old, "a\nb\nc\n", "requirements.txt") == expected


def test_an_index_with_a_token_for_a_user_name_is_kept_from_the_tests():
    assert is_secret_variable("PIP_INDEX_URL", "https://0123456789abcdef@example.invalid/simple")
    assert not is_secret_variable("PIP_INDEX_URL", "https://example.invalid/simple")
