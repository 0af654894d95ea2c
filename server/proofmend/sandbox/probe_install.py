"""The files beside a shadow that commands need: the probe and, without a mount, the redirection of imports."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from proofmend import probe
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.shadow.sync import Content, DirectorySync, Entry, Folder

PROBE = "proofmend_probe"


def install_probe(shadow: Shadow) -> Path:
    """Returns the folder to put on `sys.path`. The probe has a name of its own, so that we can be the project."""
    wanted: dict[str, Entry] = {PROBE: Folder()}
    for source in Path(probe.__file__).parent.glob("*.py"):
        wanted[f"{PROBE}/{source.name}"] = Content(source.read_bytes(), 0o644)
    mirror = DirectorySync(shadow.home / "probe", shadow.home / "probe.json")
    mirror.sync(wanted)
    mirror.save()
    return shadow.home / "probe"


class Redirection:
    """Two ways into `probe.redirect`: a `sitecustomize` for any Python that a command starts, and a bare
    virtual environment for `sys.executable`, since `python -I` ignores PYTHONPATH.
    """

    def __init__(self, shadow: Shadow, python: Interpreter) -> None:
        name = hashlib.sha256(f"{python.executable}{python.version}".encode()).hexdigest()[:8]
        self.folder = shadow.home / "redirect" / name
        self.environment = self.folder / "environment"
        self._shadow = shadow
        self._python = python

    def write(self) -> None:
        """To be called once the bare environment exists, or has failed to."""
        root, scripts = self._shadow.snapshot.root, self.environment / ("Scripts" if os.name == "nt" else "bin")
        borrowed = [str(root / path) for path in self._shadow.snapshot.tree.uncopied]
        executable = scripts / ("python.exe" if os.name == "nt" else "python")
        arguments = (str(root), str(self._shadow.path), borrowed, str(executable))
        install = f"from {PROBE} import redirect; redirect.install(*{arguments!a})"
        self.folder.mkdir(parents=True, exist_ok=True)
        chain = f"redirect.run_hidden_sitecustomize({str(self.folder)!a})"
        (self.folder / "sitecustomize.py").write_text(f"{install}\n{chain}\n")
        sites = [str(folder) for folder in (*self._python.site_folders, self._shadow.home / "probe")]
        for folder in self.environment.glob("[Ll]ib/**/site-packages"):
            (folder / "proofmend.pth").write_text(f"import site; list(map(site.addsitedir, {sites!a})); {install}\n")
        if self._python.is_virtual:  # tests look for a package's commands beside sys.executable
            for script in self._python.executable.parent.iterdir():
                with suppress(OSError):
                    (scripts / script.name).symlink_to(script)
