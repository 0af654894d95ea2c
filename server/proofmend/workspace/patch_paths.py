"""Works out which files the names in a patch mean: without their prefixes, and from which folder."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath, PureWindowsPath

from proofmend.workspace.listing import Listing
from proofmend.workspace.patch_syntax import FilePatch, PatchError

_GIT_PREFIXES = frozenset("abciow12")
"""Git's usual prefixes, and those of `diff.mnemonicPrefix`."""


@dataclass(frozen=True)
class Origin:
    """The folder in which a patch was made, as what must be taken from or put before each of its names.

    Both end in a slash, and at most one is set.
    """

    above: str = ""
    """The project's folder, as the patch names it."""
    within: str = ""
    """The project's subfolder in which the patch was made."""

    def __str__(self) -> str:
        return f"relative to {self.within}" if self.within else f"without the leading {self.above}"

    def move(self, name: str) -> str:
        """Return the name as it is from the project's folder."""
        if not name.startswith(self.above):
            message = f"The patch changes {name}, which is outside the project ({self.above})."
            raise PatchError(message, "Leave that file out, or name a folder that holds both as the project.")
        return self.within + name.removeprefix(self.above)


def strip_prefixes(files: list[FilePatch], listing: Listing) -> list[FilePatch]:
    """Return the files with names that have no `a/`, `b/` or other prefix of a diff."""
    shown = [_find_prefixes(file) for file in files]
    stripped = []
    for file, prefixes in zip(files, shown, strict=True):
        old, new = file.old, file.new
        if file.moved_from and file.moved_to:
            old, new = map(_strip_moved_name, file.git_names or (), (file.moved_from, file.moved_to))
        elif any(prefixes) if prefixes else _has_lone_prefix(file, [each for each in shown if each], listing):
            old, new = (name and name.partition("/")[2] for name in (old, new))
        stripped.append(replace(file, old=old and _tidy(old, listing), new=new and _tidy(new, listing)))
    return stripped


def _strip_moved_name(written: str | None, moved: str) -> str:
    """Return a name in a rename or copy. Git's `rename` lines have no prefix, and so show whether the header has."""
    return written.partition("/")[2] if written and written.endswith(f"/{moved}") else moved


def _tidy(name: str, listing: Listing) -> str:
    return name.removeprefix("./").removeprefix(f"{listing.root.as_posix()}/")


def _find_prefixes(file: FilePatch) -> tuple[str, str] | None:
    """Return the prefixes that show when the file's two names are compared, or None if it has only one name."""
    old, new = (file.old, file.new) if file.old and file.new else file.git_names or (None, None)
    if not (old and new) or file.moved_to:
        return None
    (old_top, _, old_rest), (new_top, _, new_rest) = old.partition("/"), new.partition("/")
    is_prefixed = (old_top, new_top) == ("a", "b") or (old_rest == new_rest and old_top != new_top)
    return (old_top, new_top) if old_rest and new_rest and is_prefixed else ("", "")


def _has_lone_prefix(file: FilePatch, others: list[tuple[str, str]], listing: Listing) -> bool:
    """Return whether the only name of a new or deleted file has a prefix, given those of the other files."""
    top, _, rest = file.name.partition("/")
    known = {prefixes[bool(file.new)] for prefixes in others or [("a", "b")]}
    return bool(top and rest) and (top in known or (top in _GIT_PREFIXES and top not in listing.folders))


def list_needed_names(files: list[FilePatch]) -> list[str]:
    """Return the names of which the project must have a file, as opposed to those that the patch may create."""
    changed = [file for file in files if file.moved_to or not file.new or any(h.side(b"-") for h in file.hunks)]
    changed += [file for file in files if not file.hunks]
    return [name for file in changed if file.old for name in (file.old, None if file.moved_to else file.new) if name]


def find_origins(names: list[str], listing: Listing) -> list[Origin]:
    """Return the other folders from which one of these names leads to something in the project."""
    origins = []
    for name in dict.fromkeys(names):
        origins += [Origin(above=name.removesuffix(path)) for path in listing.find_shorter(name)[:1]]
        origins += [Origin(within=path.removesuffix(name)) for path in listing.find_longer(name)]
    return list(dict.fromkeys(origins))


def find_origin_of_new_files(names: list[str], listing: Listing) -> tuple[Origin, bool] | None:
    """Return another folder from which these new files would need fewer new folders, and whether that is certain.

    No content can confirm the folder. It is certain only for a path from another machine, or from the top of the
    repository that the project is in.
    """

    def count_new_folders(origin: Origin) -> int:
        folders = {str(folder) for name in names for folder in PurePosixPath(origin.move(name)).parents}
        return len(folders - listing.folders - {"."})

    if not (as_written := count_new_folders(Origin())):
        return None
    from_top = Origin(above=f"{listing.place_in_repository}/")
    is_from_top = listing.place_in_repository and all(name.startswith(from_top.above) for name in names)
    # Edits that are on disk already are shown to us as a patch, and their folders are then not in the listing.
    if is_from_top and count_new_folders(from_top) < as_written and not (listing.root / names[0]).parent.is_dir():
        return from_top, True
    for origin in find_origins([str(folder) for folder in PurePosixPath(names[0]).parents[:-1]], listing):
        if all(name.startswith(origin.above) for name in names) and count_new_folders(origin) < as_written:
            return origin, bool(PureWindowsPath(origin.above).root)
    return None
