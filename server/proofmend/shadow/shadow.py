"""A disposable copy of the project. Between commands it holds the snapshot, the draft, and any scratch."""

import os
import secrets
import stat
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path, PurePosixPath

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.secrets import is_secret_file
from proofmend.shadow.capture import CapturedChanges, ChangeCollector
from proofmend.shadow.sync import BYTECODE, Content, Copy, DirectorySync, Entry, Folder, Link, parents, remove
from proofmend.shadow.write_watcher import WriteWatcher
from proofmend.workspace.apply import with_execute_bit
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.paths import PathError, inside, read_if_there
from proofmend.workspace.snapshot import Snapshot, changed_at

_FEWEST_WATCHED_FILES = 1000


class Shadow:
    def __init__(self, home: Path, snapshot: Snapshot, mounted: bool, secret_paths: Iterable[str] = ()) -> None:
        self.home = home
        """Holds the copy, and beside it whatever else belongs to this shadow alone."""
        self.snapshot = snapshot
        self.path = home / "tree" / snapshot.root.name
        self.seen_at = snapshot.root if mounted else self.path
        """Where commands find the project."""
        self.bytecode = home / "bytecode"
        self.draft = Draft()
        self.on_release = AsyncExitStack()
        """For what reads the shadow, and must end before another turn has it."""
        self._mounted = mounted
        self._is_as_left = False
        """Nothing but us has written to it since it was restored. A test run always ends with `restore`."""
        self._has_live_commands = False
        """The model has run a command, and what that has left running may write at any time."""
        self._tripwire: WriteWatcher | None = None
        self._own_paths: list[str] | None = None
        self._named_secrets = set(secret_paths)
        self._hidden: set[str] = set()
        self._scratch: frozenset[str] = frozenset()
        """What the model's commands have made that no diff can hold: empty folders, and ignored or binary files."""
        self._mirror = DirectorySync(self.path, home / "manifest.json")
        self._originals: dict[str, bytes | None] = dict(snapshot.buffers)
        """Of every file that a draft has touched, so that saving in an editor cannot change a turn's ground."""
        self._entries = self._snapshot_entries()

    async def set(self, draft: Draft) -> None:
        if draft != self.draft:
            self._take(draft)
            await self._bring_up_to_date()

    async def restore(self) -> None:
        """Discard whatever commands have written."""
        self._is_as_left = False
        await self._bring_up_to_date()

    async def _bring_up_to_date(self) -> None:
        self._hidden = set()
        try:
            await run_in_thread(self._restore)
        except OSError as error:
            message = f"Cannot copy the project to {self.home}: {error.strerror}."
            raise SetupError("no-storage", message, "Make room there, or set XDG_CACHE_HOME.") from None

    async def without_secrets(self) -> None:
        """Take the secret files out, until the next `capture_changes` or `restore`."""
        self._has_live_commands, self._is_as_left = True, False
        self._hidden = {path for path in (*self._entries, *self._originals) if self.is_secret(path)}
        self._hidden -= self.snapshot.tree.folders | self.snapshot.tree.uncopied | self.draft.keys()
        if self._hidden:
            await run_in_thread(self._restore)

    async def capture_changes(self, since_ns: int, keep_scratch: bool = False) -> CapturedChanges:
        """Let what a command has written join the draft, unless it is ignored."""
        draft, harvest, scratch = await run_in_thread(self._harvest, since_ns)
        if keep_scratch:
            self._scratch = scratch
            # A database begins as an empty file, which is text.
            draft = Draft({path: change for path, change in draft.items() if path not in scratch})
            harvest = CapturedChanges(harvest.kept, tuple(path for path in harvest.dropped if path not in scratch))
        self._take(draft)
        await self.restore()
        return harvest

    async def drop_scratch(self) -> None:
        if self._scratch:
            self._scratch = frozenset()
            await self.restore()

    def _take(self, draft: Draft) -> None:
        self.draft = draft
        self._originals = {path: change.base for path, change in draft.items()} | self._originals

    def is_secret(self, path: str) -> bool:
        return is_secret_file(path) or path in self._named_secrets

    def withhold(self, paths: Iterable[str]) -> None:
        """Treat these as secret too."""
        self._named_secrets.update(paths)
        self._own_paths = None

    def release(self) -> None:
        if self._tripwire:
            self._tripwire.close()
        self._mirror.save()

    def resolve(self, name: str) -> str:
        """The path in the project that `name` means, which may be absolute or lead through links."""
        if name in self.snapshot.tree.files and self._is_plain(name):
            return name
        given = Path(name)
        for root in (self.path, self.snapshot.root):
            if given.is_relative_to(root):
                given = given.relative_to(root)
        if given.is_absolute():
            raise PathError(f"{name} is outside the project.")
        if not self.snapshot.is_uncopied(path := Path(os.path.normpath(given)).as_posix()):
            path = inside(self.path, str(given))
        if (
            self.snapshot.is_uncopied(path)
            or CACHES.intersection(PurePosixPath(path).parts)
            or ".git" in path.split("/")
        ):
            raise PathError(f"{name} is not one of the project's own files.", "It cannot be read or changed this way.")
        return path

    def _is_plain(self, path: str) -> bool:
        """A short cut for the snapshot's own files, which are read by the thousand."""
        if os.name != "posix" or (name := path.rpartition("/")[2]) == ".git" or name in CACHES:
            return False  # Windows has junctions too
        return not any(os.path.islink(f"{self.path}/{part}") for part in (path, *parents(path)))

    def file_at(self, name: str) -> str:
        """As `resolve`, for a place where a file is or could be."""
        path = self.resolve(name)
        if (self.path / path).is_dir():
            raise PathError(f"{path} is a folder.", "")
        if blocking := next((parent for parent in parents(path) if (self.path / parent).is_file()), None):
            raise PathError(f"{blocking} is a file, not a folder.", "")
        return path

    def is_executable(self, path: str) -> bool:
        return bool(self._mode(path) & stat.S_IXUSR)

    def counterpart(self, path: Path) -> Path:
        """Where the shadow has what the project has at `path`. Anything else is where it is."""
        root = self.snapshot.root
        if path.is_relative_to(root) and not self.snapshot.is_uncopied(path.relative_to(root).as_posix()):
            return self.path / path.relative_to(root)
        return path

    def read(self, path: str) -> bytes | None:
        """The file as the draft has it."""
        try:
            is_scratch = (path := self.resolve(path)) in self._scratch and path not in self.draft
            return None if is_scratch else read_if_there(self.path / path)
        except PathError:
            return None

    def original(self, path: str) -> bytes | None:
        """The file as the snapshot has it."""
        return self._originals[path] if path in self._originals else self.read(path)

    @property
    def paths(self) -> list[str]:
        """The user's own files, as the draft has them, but for the secret ones."""
        if self._own_paths is None:
            self._own_paths = [path for path in self.snapshot.paths if not self.is_secret(path)]
        draft = dict(self.draft)
        kept = [path for path in self._own_paths if path not in draft]
        return sorted(kept + [path for path in draft if draft[path].new is not None and not self.is_secret(path)])

    def _snapshot_entries(self) -> dict[str, Entry]:
        root, tree = self.snapshot.root, self.snapshot.tree
        entries: dict[str, Entry] = dict.fromkeys(tree.folders, Folder())
        once = secrets.token_hex(4)
        for path, file in tree.files.items():
            entries[path] = Copy(f"{root}/{path}", file.signature if file.settled else once)
        for path, target in tree.links.items():
            entries[path] = Link(_relocated(root, path, target))
        for path in tree.uncopied:
            mount_point = Folder() if (root / path).is_dir() else Content(b"", 0o644)
            entries[path] = mount_point if self._mounted else Link(str(root / path))
        return entries

    def _wanted(self) -> dict[str, Entry]:
        wanted = dict(self._entries)
        for path, original in self._originals.items():
            change = self.draft.get(path, Change(original, original))
            if change.new is None:
                wanted.pop(path, None)
                continue
            wanted[path] = Content(change.new, with_execute_bit(self._mode(path), change.executable))
            wanted |= dict.fromkeys(parents(path), Folder())
        for path in self._hidden:
            wanted.pop(path, None)
        return wanted

    def _mode(self, path: str) -> int:
        file = self.snapshot.tree.files.get(path)
        return file.mode if file else 0o644

    def _restore(self) -> None:
        wanted, wire = self._wanted(), None if self._has_live_commands else self._tripwire
        is_as_left = self._is_as_left or (wire is not None and wire.saw_no_writes())
        self._is_as_left = False
        try:
            written = self._mirror.sync(wanted, self._scratch, is_as_left)
        except BaseException:
            if wire:
                wire.close()  # what it had seen is not mended, and it would not say so again
            raise
        self._is_as_left = not self._has_live_commands
        if wire:
            wire.reset(path for path in written if isinstance(wanted[path], Folder))
        # Without the mount, a file could be written to unseen, through a hard link to it from elsewhere.
        elif self._mounted and not self._tripwire and len(wanted) >= _FEWEST_WATCHED_FILES:
            self._tripwire = WriteWatcher(self.path)
            self._tripwire.start(path for path, entry in wanted.items() if isinstance(entry, Folder))
        # Python trusts bytecode whose source has the same size and second, as quick edits often do.
        for path in map(PurePosixPath, written):
            if path.suffix == ".py":
                for file in self._bytecode_in([str(path.parent)]):
                    if file.name.startswith(f"{path.stem}."):
                        remove(file)

    def _bytecode_in(self, folders: Iterable[str]) -> list[Path]:
        prefixed = self.bytecode.joinpath(*self.seen_at.parts[1:])
        caches = [cache for folder in folders for cache in (self.path / folder / BYTECODE, prefixed / folder)]
        real = [cache for cache in caches if cache.is_dir() and cache.resolve() == cache]
        return [file for cache in real for file in cache.iterdir() if file.suffix == ".pyc"]

    def _harvest(self, since_ns: int) -> tuple[Draft, CapturedChanges, frozenset[str]]:
        harvester = ChangeCollector(self.path, self._mirror, self.snapshot, self.draft, self._originals, self.is_secret)
        for file in self._bytecode_in([".", *harvester.folders]):
            if changed_at(file.lstat()) >= since_ns:
                remove(file)  # it would outlive the command, and need not match its source
        draft, harvest, left = harvester.gather(self.paths)
        if left is None:
            return draft, harvest, self._scratch
        made = left - self._entries.keys() - self.snapshot.buffers.keys()
        return draft, harvest, frozenset(path for path in made if not self.is_secret(path))


def _relocated(root: Path, path: str, target: str) -> str:
    """The target for a link's copy: in the shadow if it was in the project, and otherwise the same place."""
    folder = (root / path).parent
    absolute = Path(os.path.normpath(folder / target))
    return os.path.relpath(absolute, folder) if absolute.is_relative_to(root) else str(absolute)
