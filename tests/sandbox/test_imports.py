"""However the project is installed, it is the draft that is imported, in child processes too."""

import pytest

FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "pkg":
            return importlib.util.spec_from_file_location(name, {init!r})
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("style", ["pth", "finder", "link", "PYTHONPATH"])
async def test_an_editable_install(project, sandbox, style, monkeypatch):
    flags = "[[]]" if style == "PYTHONPATH" else '[[], ["-I"]]'
    project.write(f"""
        --- src/pkg/__init__.py
        --- src/pkg/core.py
        def double(x):
            return x
        --- tests/test_it.py
        import subprocess, sys, pytest
        from pkg.core import double

        def test_here():
            assert double(2) == 4

        @pytest.mark.parametrize("flags", {flags})
        def test_in_a_child(flags):
            subprocess.check_call([sys.executable, *flags, "-c", "import pkg.core; assert pkg.core.double(2) == 4"])
    """)
    site = project.make_venv()
    if style == "pth":
        (site / "pkg.pth").write_text(f"{project / 'src'}\n")
    elif style == "finder":
        (site / "pkg_finder.py").write_text(FINDER.format(init=str(project / "src/pkg/__init__.py")))
        (site / "pkg.pth").write_text("import pkg_finder\n")
    elif style == "link":
        (site / "pkg").symlink_to(project / "src/pkg")
    else:
        monkeypatch.setenv("PYTHONPATH", str(project / "src"))
    before = project.contents()
    result = await project.verify(project.patch(("src/pkg/core.py", "return x", "return x * 2")), sandbox=sandbox)
    assert (result["verdict"], result["tests"]["failing"]) == ("verified", [])
    assert {
        path: file for path, file in project.contents().items() if ".venv" not in path.parts
    }.items() <= before.items()


async def test_a_pth_file_that_names_no_folders_is_passed_over(project):
    project.write("--- core.py\nX = 1\n--- test_a.py\nimport core\ndef test_a():\n    assert core.X == 2\n")
    site = project.make_venv()
    (site / "editable.pth").write_text(f"{project / ''}\n")
    (site / "folder.pth").mkdir()
    (project / "model.pth").write_bytes(b"PK\x03\x04\x00\x00 the weights that PyTorch has saved")
    result = await project.verify(project.patch(("core.py", "1", "2")))
    assert result["verdict"] == "verified"
