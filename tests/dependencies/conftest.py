import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.package_index import PackageIndex
from tests.support.programs import needs
from tests.support.project import Project

PYPROJECT = """\
[project]
name = "shop"
version = "1"
requires-python = ">=3.9"
dependencies = [
    "units>=1.0",  # for weights
]
"""
INSTALLERS = ("uv", "poetry", "pip", "requirements", "uv pip")


@pytest.fixture
def index(monkeypatch, tmp_path):
    """The only index that any installer knows of. `money` needs `digits`, and its extra `scales` needs `units` 2."""
    for name in list(os.environ):
        if re.fullmatch(r"(?i)(PIP|UV|POETRY)_.*|.*_PROXY|NETRC|XDG_DATA_HOME", name):
            monkeypatch.delenv(name)
    (system := tmp_path / "system/uv").mkdir(parents=True)
    (system / "uv.toml").touch()  # uv reads only the first of the system's files
    (home := tmp_path / "home").mkdir()
    with PackageIndex() as served:
        variables = {
            "HOME": home,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "XDG_CONFIG_DIRS": system.parent,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": served.url,
            "PIP_DISABLE_PIP_VERSION_CHECK": 1,
            "UV_DEFAULT_INDEX": served.url,
            "POETRY_KEYRING_ENABLED": "false",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        served.publish("units", "1.0", "GRAMS = 1000\n")
        served.publish("digits", "1.0")
        served.publish(
            "money",
            "1.5",
            "import digits\ndef show(cents):\n    return f'${cents / 100:.2f}'\ndef main():\n    print(show(5))\n",
            requires=["digits", "units>=2; extra == 'scales'"],
            extras=["scales"],
            entry_points="[console_scripts]\nmoney = money:main\n",
        )
        served.publish("checker", "3.0")
        yield served


class Shop(Project):
    """A project whose environment has `units` 1.0, and whose packages are managed in one of the `INSTALLERS` ways."""

    def set_up(self, index, installer, pyproject=PYPROJECT):
        self.write("""
            --- .gitignore
            .venv
            --- shop.py
            import units

            def weigh(kilos):
                return kilos * units.GRAMS
            --- tests/test_shop.py
            import shop

            def test_weigh():
                assert shop.weigh(2) == 2000
        """)
        self.site = self.make_venv()
        zipfile.ZipFile(io.BytesIO(index.files["units-1.0-py3-none-any.whl"])).extractall(self.site)
        if installer in ("pip", "requirements"):
            (self.site / "pip").mkdir()  # the real one is borrowed, as pytest is
        if installer == "poetry":
            pyproject += f'\n[[tool.poetry.source]]\nname = "own"\nurl = "{index.url}"\n'
            pyproject += "\n[tool.poetry]\npackage-mode = false\n"
        self.manifest = "requirements.txt" if installer == "requirements" else "pyproject.toml"
        (self / self.manifest).write_text("units>=1.0  # for weights\n" if installer == "requirements" else pyproject)
        self.lock_file = f"{installer}.lock" if installer in ("uv", "poetry") else None
        if self.lock_file:
            self.shell(installer, "lock")
        index.publish("units", "2.0", "GRAMS = 1024\n")
        index.requests.clear()
        return self

    def shell(self, program, *arguments, cwd=None):
        """Run a command as the user would, and return its output."""
        command = [program if "/" in program else needs(program), *arguments]
        done = subprocess.run(command, cwd=cwd or self.root, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")
