"""Turns a unified diff that someone else wrote into a draft."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from proofmend.core.text import format_list, pluralize
from proofmend.workspace.draft import Change, Draft, Read
from proofmend.workspace.listing import Listing
from proofmend.workspace.patch_hunks import apply_file_patch
from proofmend.workspace.patch_paths import (
    Origin,
    find_origin_of_new_files,
    find_origins,
    list_needed_names,
    strip_prefixes,
)
from proofmend.workspace.patch_syntax import AlreadyAppliedError, FilePatch, PatchError, parse_patch
from proofmend.workspace.paths import PathError

_WRONG_FOLDER = "Its paths must be relative to the project's folder (`git diff --relative`)."


class _MissingFileError(PatchError):
    """Raised when a patch changes a file that the project does not have."""

    def __init__(self, path: str) -> None:
        super().__init__(f"The patch changes {path}, which is not in the project.", _WRONG_FOLDER)


def draft_from_patch(
    data: bytes,
    resolve: Callable[[str], str],
    read: Read,
    is_executable: Callable[[str], bool] = lambda path: False,
    listing: Listing | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> Draft:
    """Return the draft that a patch makes, or raise `PatchError`.

    `resolve` turns a name from the patch into a path in the project, or refuses it. With a `listing`, the patch may
    have been made in another folder. `notify` is called once if the patch was not taken just as it is written.
    """
    listing = listing or Listing(Path(os.devnull), list)
    files = strip_prefixes(parse_patch(data), listing)
    patcher = _Patcher(files, resolve, read, is_executable)
    if needed := list_needed_names(files):
        draft, remark = _apply_where_it_fits(patcher, needed, listing)
    else:
        draft, remark = _add_files(patcher, [file.name for file in files], listing)
    if not draft:
        raise PatchError("The patch changes nothing.")
    if recounted := sum(hunk.is_recounted for file in files for hunk in file.hunks):
        remark += f" The patch has {pluralize(recounted, 'hunk')} with wrong or no line counts, so it was recounted."
    if remark:
        notify(remark.strip())
    return draft


@dataclass(frozen=True)
class _Patcher:
    """Applies the files of one patch to the project, on the assumption that it was made in a given folder."""

    files: list[FilePatch]
    resolve: Callable[[str], str]
    read: Read
    is_executable: Callable[[str], bool]

    def apply(self, origin: Origin) -> Draft:
        draft, latest = Draft(), dict[str, FilePatch]()
        for file in self.files:
            if latest.get(file.name) == file:
                raise PatchError(f"The patch has the same change to {file.name} twice.", "Leave one of them out.")
            latest[file.name] = file
            draft = self._apply_file(draft, file, origin)
        return draft

    def _apply_file(self, draft: Draft, file: FilePatch, origin: Origin) -> Draft:
        def current(path: str) -> bytes | None:
            return draft[path].new if path in draft else self.read(path)

        source, target = self._find_paths(file, origin, current)
        if source == target and source and current(source) is None and not list_needed_names([file]):
            source = None  # how `diff -N` writes a new file
        # Git describes a copy by the file as it was before the patch.
        old = b"" if source is None else (file.copies and self.read(source)) or current(source)
        if old is None:
            raise _MissingFileError(source or "")
        if target and target != source and current(target) is not None:
            raise AlreadyAppliedError(f"The patch creates {target}, which exists already.")
        new = apply_file_patch(source or target or "", old, file)
        if file.is_dated_as_missing and source == target and not new:
            target = None
        if source and source != target and not file.copies:
            if target is None and new:
                raise PatchError(f"The patch deletes {source}, but that file holds other lines too.")
            draft = draft.with_change(source, Change(old, None))
        if target:
            inherits = file.executable is None and source and source != target and self.is_executable(source)
            draft = draft.with_change(target, Change(current(target), new, True if inherits else file.executable))
        return draft

    def _find_paths(self, file: FilePatch, origin: Origin, read: Read) -> tuple[str | None, str | None]:
        """Return the file that is read and the one that is written."""
        old, new = file.old, file.new
        if old and new and not file.moved_to:
            # `diff -u cart.py.orig cart.py` names two files, but means one.
            with suppress(PathError, PatchError):
                old = new if read(self.resolve(origin.move(new))) is not None else old
            new = old
        return old and self.resolve(origin.move(old)), new and self.resolve(origin.move(new))


def _apply_where_it_fits(patcher: _Patcher, needed: list[str], listing: Listing) -> tuple[Draft, str]:
    """Apply the patch as it is written, or else from the only other folder from which all of it applies."""
    try:
        return patcher.apply(Origin()), ""
    except AlreadyAppliedError:
        raise
    except (PatchError, PathError) as error:
        errors = [error]
    fitting: dict[Origin, Draft] = {}
    for origin in find_origins(needed[:2], listing):
        try:
            draft = patcher.apply(origin)
        except (PatchError, PathError) as error:
            errors.append(error)
        else:
            if draft not in fitting.values():
                fitting[origin] = draft
    if len(fitting) > 1:
        places = format_list((next(iter(draft), "") for draft in fitting.values()), 5)
        raise PatchError(f"The patch fits in more than one folder: {places}.", _WRONG_FOLDER)
    for origin, draft in fitting.items():
        return draft, _describe_origin(origin)
    # An error about a file that was found says more than one about a file that was not.
    raise next((error for error in errors if not isinstance(error, _MissingFileError | PathError)), errors[0])


def _add_files(patcher: _Patcher, names: list[str], listing: Listing) -> tuple[Draft, str]:
    """Apply a patch that only adds files."""
    if not (found := find_origin_of_new_files(names, listing)):
        return patcher.apply(Origin()), ""
    origin, is_certain = found
    if is_certain:
        return patcher.apply(origin), _describe_origin(origin)
    remark = f"The patch puts {names[0]} in a new folder. If it means {origin.move(names[0])}, correct its paths."
    return patcher.apply(Origin()), remark


def _describe_origin(origin: Origin) -> str:
    return f"The patch was made in another folder, so its paths were read {origin}."
