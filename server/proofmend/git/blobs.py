"""A changed file as git holds it, in a commit or the index, and the change carried over to that version."""

from pathlib import PurePosixPath
from typing import NamedTuple

from proofmend.core.errors import SetupError
from proofmend.git.repository import Repository
from proofmend.workspace.draft import Change, Draft, StaleError

_PLAIN, _EXECUTABLE = "100644", "100755"


class TreeEntry(NamedTuple):
    mode: str
    blob: str


class Versions:
    def __init__(self, repository: Repository, name: str, change: Change) -> None:
        self.path = repository.prefix + name
        self._repository = repository
        self._name = name
        self._change = change
        for folder in PurePosixPath(self.path).parents[:-1]:
            if (repository.top / folder / ".git").exists():
                raise SetupError("not-committable", f"{name} belongs to the repository {folder}.", "Commit it there.")

    async def in_commit(self, commit: str | None) -> TreeEntry | None:
        rows = await self._rows("ls-tree", "-z", commit) if commit else []
        return next((TreeEntry(mode, blob) for mode, _, blob in rows), None)

    async def in_index(self) -> TreeEntry | None:
        rows = await self._rows("ls-files", "-z", "--stage")
        if any(stage != "0" for *_, stage in rows):
            raise SetupError("not-committable", f"{self._name} has an unresolved conflict.", "Resolve it first.")
        # `git add -N` leaves an empty entry, which stands for none.
        is_promised = self._change.base is None and rows and not await self._content(rows[0][1])
        return TreeEntry(*rows[0][:2]) if rows and not is_promised else None

    async def merged_into(self, entry: TreeEntry | None, which_lines: str) -> tuple[Change, bool]:
        """The change to that version of the file, and whether it makes it the same as the user's."""
        if entry and entry.mode not in (_PLAIN, _EXECUTABLE):
            raise SetupError("not-committable", f"To git, {self._name} is not a plain file.", "Commit it by hand.")
        theirs = await self._content(entry.blob) if entry else None
        base, new = [await self._as_git_keeps(data, theirs) for data in (self._change.base, self._change.new)]
        try:
            merged = Change(theirs, _carried(base, new, theirs), self._change.executable)
        except StaleError:
            what = f"lines of {self._name} {which_lines}" if entry else f"{self._name}, which has never been committed"
            message = f"The proposal changes {what}, so it cannot be committed alone."
            raise SetupError("not-committable", message, "Commit it by hand, with your own changes.") from None
        return merged, merged.new == new

    async def stored(self, change: Change, earlier: TreeEntry | None) -> TreeEntry | None:
        if change.new is None:
            return None
        kept = earlier.mode if earlier else _PLAIN
        mode = kept if change.executable is None else _EXECUTABLE if change.executable else _PLAIN
        return TreeEntry(mode, await self._hashed(change.new, "--no-filters"))

    async def _as_git_keeps(self, data: bytes | None, kept: bytes | None) -> bytes | None:
        """Through its filters. A file that was committed with CRLF is one whose line ends git leaves alone."""
        if data is None:
            return None
        clean = await self._content(await self._hashed(data, f"--path={self.path}"))
        return data if kept and b"\r\n" in kept and clean == data.replace(b"\r\n", b"\n") else clean

    async def _hashed(self, data: bytes, option: str) -> str:
        return (await self._repository.git("hash-object", "-w", "--stdin", option, given=data)).text

    async def _content(self, blob: str) -> bytes:
        return (await self._repository.git("cat-file", "blob", blob)).output

    async def _rows(self, *command: str) -> list[list[str]]:
        listing = (await self._repository.git("--literal-pathspecs", *command, "--", self.path)).text
        return [row.partition("\t")[0].split() for row in listing.split("\0") if row]


def _carried(base: bytes | None, new: bytes | None, onto: bytes | None) -> bytes | None:
    """Raises `StaleError`."""

    def carry(change: Change, content: bytes | None) -> bytes | None:
        return Draft({"": change}).rebased(lambda _: content).get("", Change(content, content)).new

    try:
        return carry(Change(base, new), onto)
    except StaleError:  # it may be there already, beside a line that differs, and the two then look like one hunk
        return carry(Change(base, new), carry(Change(new, base), onto))
