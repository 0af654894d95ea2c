"""Writes the helper files that sandboxed commands need, beside a shadow.

These are a copy of the probe and, if the sandbox cannot mount the shadow, the files that send imports to it.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from proofmend import probe
from proofmend.sandbox.interpreter import Interpreter
from proofmend.shadow.shadow import Shadow
from proofmend.shadow.sync import Content, DirectorySync, Entry, Folder
from proofmend.workspace.snapshot import signature

PROBE = "proofmend_probe"


def install_probe(shadow: Shadow) -> tuple[Path, str]:
    """Copy the probe, and return the folder to put on `sys.path`, and what tells this copy from an earlier one.

    It is renamed so that Proofmend can test itself.
    """
    copy = DirectorySync(shadow.home / "probe", manifest := shadow.home / "probe.json")
    if copy.sync(_read_probe()):
        copy.save()
    return shadow.home / "probe", signature(manifest.stat())


@cache
def _read_probe() -> dict[str, Entry]:
    """Return the probe's files. They are read once, so they go on fitting this process while Proofmend is upgraded."""
    wanted: dict[str, Entry] = {PROBE: Folder()}
    for source in (top := Path(probe.__file__).parent).rglob("*.py"):
        path = PROBE / source.relative_to(top)
        wanted |= {path.parent.as_posix(): Folder(), path.as_posix(): Content(source.read_bytes(), 0o644)}
    return wanted


def write_redirection(folder: Path, shadow: Shadow, python: Interpreter) -> None:
    """Write the files that make imports of the project find the shadow, where it cannot be mounted.

    There are two ways into `probe.redirect`: a `sitecustomize` for any Python that a command starts, and a bare
    virtual environment for `sys.executable`, since `python -I` ignores PYTHONPATH. The caller has already tried to
    create that, as `environment` in `folder`.
    """
    root, scripts = shadow.snapshot.root, folder / "environment" / ("Scripts" if os.name == "nt" else "bin")
    borrowed = [str(root / path) for path in shadow.snapshot.tree.uncopied]
    executable = scripts / ("python.exe" if os.name == "nt" else "python")
    arguments = (str(root), str(shadow.path), borrowed, str(executable))
    install = f"from {PROBE} import redirect; redirect.install(*{arguments!a})"
    (folder / "sitecustomize.py").write_text(f"{install}\nredirect.run_hidden_sitecustomize({str(folder)!a})\n")
    sites = [str(site) for site in (*python.site_folders, shadow.home / "probe")]
    for site in folder.glob("environment/[Ll]ib/**/site-packages"):
        (site / "proofmend.pth").write_text(f"import site; list(map(site.addsitedir, {sites!a})); {install}\n")
    if python.is_virtual:  # tests look for a package's commands beside sys.executable
        for script in python.executable.parent.iterdir():
            with suppress(OSError):
                (scripts / script.name).symlink_to(script)
