"""The `Shadow`: a disposable copy of the project, with a draft applied."""

import os
import secrets
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import AsyncExitStack
from pathlib import Path, PurePosixPath

from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.images import is_image_name
from proofmend.core.log import digest
from proofmend.core.secrets import is_secret_file
from proofmend.core.storage import as_storage_error
from proofmend.shadow.bytecode import BytecodeCache
from proofmend.shadow.capture import CapturedChanges, ChangeCollector
from proofmend.shadow.entries import check_out_entries, list_entries
from proofmend.shadow.sync import Content, Copy, DirectorySync, Entry, Folder
from proofmend.shadow.write_watcher import WriteWatcher
from proofmend.workspace.apply import with_execute_bit
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.ignores import CACHES
from proofmend.workspace.paths import PathError, inside, parents, read_if_there, read_plain_file
from proofmend.workspace.snapshot import Snapshot

_FEWEST_WATCHED_FILES = 1000


class Shadow:
    """A copy of the project that commands can change without harm.

    Between commands it holds the snapshot, the draft, and any scratch files. Only what differs is written again.
    """

    def __init__(
        self,
        home: Path,
        snapshot: Snapshot,
        mounted: bool,
        secret_paths: Iterable[str] = (),
        earlier: "Shadow | None" = None,
    ) -> None:
        """The last turn's shadow in this `home`, if it is given as `earlier`, hands on what it knows of the files."""
        self.home = home
        """The folder that holds the copy, and beside it whatever else belongs to this shadow alone."""
        self.snapshot = snapshot
        self.path = home / "tree" / snapshot.root.name
        self.seen_at = snapshot.root if mounted else self.path
        """The path at which commands find the project."""
        self.bytecode = home / "bytecode"
        self.draft = Draft()
        self.on_release = AsyncExitStack()
        """Whatever uses the shadow adds its clean-up here, to be run before another turn gets the shadow."""
        self._mounted = mounted
        self._is_unchanged = False
        """True while only this class has written since the last restore. A test run always ends with `restore`."""
        self._has_live_commands = False
        """True once the model has run a command, since what that left running may write at any time."""
        self._watcher: WriteWatcher | None = None
        self._own_paths: list[str] | None = None
        self._named_secrets = set(secret_paths)
        self._is_withheld: Callable[[str], bool] = lambda path: False
        self._hidden: set[str] = set()
        self._scratch: frozenset[str] = frozenset()
        """What the model's commands have made that no diff can hold: empty folders, and ignored or binary files."""
        self._redrawn: dict[str, Path] = {}
        """Where the images are kept that commands have written over the snapshot's, which are themselves put back."""
        self._outputs: Mapping[str, Copy] = {}
        """What a build has made of the draft. These files lie over the others while tests run."""
        self._links: Mapping[str, str | None] | None = None
        """While an earlier commit is checked out, the links that differ there."""
        self._sync: DirectorySync = earlier._sync if earlier else DirectorySync(self.path, home / "manifest.json")
        if earlier and mounted and not earlier._has_live_commands:
            self._watcher, earlier._watcher = earlier._watcher, None
        elif earlier:
            earlier.stop_watching()
        self._bytecode_cache = BytecodeCache(home / "distrusted-since", self.path, self.bytecode, self.seen_at)
        self._synced_draft: Draft | None = None
        self._originals: dict[str, bytes | None] = dict(snapshot.buffers)
        """The first content of each file that a draft has touched, so that saving in an editor cannot change it."""
        self._entries = list_entries(snapshot, mounted)
        self._wanted = dict(self._entries)
        self._differing: Set[str] = frozenset()
        """The paths at which `_wanted` may differ from `_entries`."""
        self._was_plain = False
        """The last sync was to `_wanted` itself, and not to an earlier commit or another turn's snapshot."""
        self._source_folders = _list_source_folders(snapshot.tree.files)

    async def set(self, draft: Draft, outputs: Mapping[str, Copy] | None = None) -> None:
        """Make the shadow hold the snapshot with this draft applied, and with the `outputs` of a build."""
        if draft != self.draft or (outputs or {}) != self._outputs:
            self._outputs = outputs or {}
            self._adopt(draft)
            await self._update()

    async def check_out(self, draft: Draft, links: Mapping[str, str | None]) -> None:
        """Make the shadow hold an earlier commit. Unlike a plain draft, that changes links and removes folders."""
        self._links, self._outputs = links, {}
        self._adopt(draft)
        await self._update()

    async def leave_checkout(self) -> None:
        """Make the shadow hold the snapshot again."""
        self._links, self._outputs, self.draft = None, {}, Draft()
        self._originals = await run_in_thread(self._needed_originals)
        await self._update()

    def _needed_originals(self) -> dict[str, bytes | None]:
        """Return the originals that the user's disk no longer has. A checkout adds thousands, which slow each run."""
        snapshot, needed = self.snapshot, dict[str, bytes | None](self.snapshot.buffers)
        for path in self._originals.keys() & snapshot.tree.files.keys() - needed.keys():
            if read_if_there(snapshot.root / path) != self._originals[path]:
                needed[path] = self._originals[path]
        return needed

    async def restore(self) -> None:
        """Discard whatever commands have written."""
        self._is_unchanged = False
        await self._update()

    async def _update(self) -> None:
        self._hidden = set()
        try:
            await run_in_thread(self._sync_files)
        except OSError as error:
            message = f"Cannot copy the project to {self.home}: {error.strerror}."
            advice = "Make room there, or set XDG_CACHE_HOME."
            raise as_storage_error(error) or SetupError("no-storage", message, advice) from None

    async def hide_secrets(self) -> None:
        """Take the secret files out, until the next `capture_changes` or `restore`."""
        self._has_live_commands, self._is_unchanged = True, False
        self._bytecode_cache.distrust()
        self._hidden = {path for path in (*self._entries, *self._originals) if self.is_secret(path)}
        self._hidden -= self.snapshot.tree.folders | self.snapshot.tree.uncopied | self.draft.keys()
        if self._hidden:
            await run_in_thread(self._sync_files)

    async def capture_changes(self, since_ns: int, keep_scratch: bool = False) -> CapturedChanges:
        """Let what a command has written join the draft, unless it is ignored."""
        draft, changes = await run_in_thread(self._collect_changes, since_ns, keep_scratch)
        self._adopt(draft)
        await self.restore()
        return changes

    def move_outputs_to(self, folder: Path) -> dict[str, Copy]:
        """Move the files that a build has written into `folder`, and return them in the form that `set` takes."""
        folder.mkdir(parents=True)
        found = self._sync.walk(lambda path: PurePosixPath(path).name not in CACHES)
        files = [(path, status) for path, status in found if stat.S_ISREG(status.st_mode)]
        outputs = {}
        for path, status in files:
            if not (self._sync.is_untouched(path, status) or path in self._scratch):
                moved = (self.path / path).replace(folder / secrets.token_hex(8))
                outputs[path] = Copy(str(moved), moved.name)
        return outputs

    async def drop_scratch(self) -> None:
        self._redrawn = {}
        if self._scratch:
            self._scratch = frozenset()
            await self.restore()

    def _adopt(self, draft: Draft) -> None:
        self.draft = draft
        self._originals = {path: change.base for path, change in draft.items()} | self._originals

    def is_secret(self, path: str) -> bool:
        return is_secret_file(path) or path in self._named_secrets

    def was_secret(self, path: str) -> bool:
        """Return whether a file of an earlier commit is secret. Unlike `is_secret`, it covers those that are gone."""
        return self.is_secret(path) or self._is_withheld(path)

    def withhold(self, is_withheld: Callable[[str], bool]) -> None:
        """Treat the files that match as secret too."""
        self._is_withheld = is_withheld
        self._named_secrets.update(filter(is_withheld, self.snapshot.tree.files))
        self._own_paths = None

    def save(self) -> None:
        """Save the record of what the shadow holds, so that the next process copies only what has changed."""
        self._sync.save()

    def stop_watching(self) -> None:
        if self._watcher:
            self._watcher.close()

    def resolve(self, name: str) -> str:
        """Return the project-relative path for `name`, which may be absolute or lead through links."""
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
        is_internal = CACHES.intersection(PurePosixPath(path).parts) or ".git" in path.split("/")
        if is_internal or self.snapshot.is_uncopied(path):
            raise PathError(f"{name} is not one of the project's own files.", "It cannot be read or changed this way.")
        return path

    def _is_plain(self, path: str) -> bool:
        """Return whether a path needs no resolving. This is a short cut, as files are read by the thousand."""
        if os.name != "posix" or (name := path.rpartition("/")[2]) == ".git" or name in CACHES:
            return False  # Windows has junctions too
        return not any(os.path.islink(f"{self.path}/{part}") for part in (path, *parents(path)))

    def file_at(self, name: str) -> str:
        """Resolve `name`, and raise `PathError` unless a file is or could be there."""
        path = self.resolve(name)
        advice = "Use another path. One change cannot turn a folder into a file, or a file into a folder."
        if (self.path / path).is_dir():
            raise PathError(f"{path} is a folder.", advice)
        if blocking := next((parent for parent in parents(path) if (self.path / parent).is_file()), None):
            raise PathError(f"{blocking} is a file, not a folder.", advice)
        return path

    def is_executable(self, path: str) -> bool:
        return bool(self._mode(path) & stat.S_IXUSR)

    def counterpart(self, path: Path) -> Path:
        """Return the shadow's copy of a path in the project. A path that has no copy is returned as it is."""
        root = self.snapshot.root
        if path.is_relative_to(root) and not self.snapshot.is_uncopied(path.relative_to(root).as_posix()):
            return self.path / path.relative_to(root)
        return path

    def read(self, path: str) -> bytes | None:
        """Return a file's content with the draft applied, or None if there is no such file."""
        try:
            is_scratch = (path := self.resolve(path)) in self._scratch and path not in self.draft
            return None if is_scratch else read_if_there(self.path / path)
        except PathError:
            return None

    def read_image(self, name: str, most: int) -> bytes | None:
        """Return an image that is not secret, as `read_plain_file` does.

        Unlike `read`, this sees what the model's commands have made, and the folders that are too large to copy.
        """
        try:
            path = self.resolve(name)
            file = self._redrawn.get(path, self.path / path)
        except PathError:
            try:
                path = inside(self.snapshot.root, name)
            except PathError:
                return None
            if not self.snapshot.is_uncopied(path):
                return None
            file = self.snapshot.root / path
        return read_plain_file(file, most) if is_image_name(path) and not self.was_secret(path) else None

    def original(self, path: str) -> bytes | None:
        """Return a file's content as the snapshot has it."""
        return self._originals[path] if path in self._originals else self.read(path)

    @property
    def paths(self) -> list[str]:
        """The user's own files with the draft applied, except for the secret ones."""
        if self._own_paths is None:
            self._own_paths = [path for path in self.snapshot.paths if not self.is_secret(path)]
        draft = dict(self.draft)
        kept = [path for path in self._own_paths if path not in draft]
        return sorted(kept + [path for path in draft if draft[path].new is not None and not self.is_secret(path)])

    def _list_differences(self) -> dict[str, Entry | None]:
        """Return the entries that take the place of the snapshot's. None stands for one that is left out."""
        found: dict[str, Entry | None] = {}
        for path, original in self._originals.items():
            change = self.draft.get(path, Change(original, original))
            if change.new is None:
                if self._links is None or change.base is not None:
                    found[path] = None
                continue
            found[path] = Content(change.new, with_execute_bit(self._mode(path), change.executable))
            found |= dict.fromkeys(parents(path), Folder())
        for path, output in self._outputs.items():
            found |= {path: output, **dict.fromkeys(parents(path), Folder())}
        return found | dict.fromkeys(self._hidden)

    def _update_wanted(self) -> tuple[dict[str, Entry], Set[str] | None]:
        """Return what the shadow is to hold, and the only paths in which that can differ from the last time.

        A large project is synced dozens of times in a turn, so this does not go through all of its entries.
        """
        differences = self._list_differences()
        changed, self._differing = self._differing | differences.keys(), set(differences)
        for path in changed:
            if entry := differences.get(path, self._entries.get(path)):
                self._wanted[path] = entry
            else:
                self._wanted.pop(path, None)
        was_plain, self._was_plain = self._was_plain, self._links is None
        if self._links is not None:
            return check_out_entries(self._wanted, self.snapshot.root, self.draft, self._links), None
        return self._wanted, changed if was_plain else None

    def _mode(self, path: str) -> int:
        file = self.snapshot.tree.files.get(path)
        return file.mode if file else 0o644

    def _sync_files(self) -> None:
        (wanted, changed), watcher = self._update_wanted(), None if self._has_live_commands else self._watcher
        is_unchanged = self._is_unchanged or (watcher is not None and watcher.saw_no_writes())
        self._is_unchanged = False
        try:
            written = self._sync.sync(wanted, self._scratch, is_unchanged, changed if is_unchanged else None)
        except BaseException:
            if watcher:
                watcher.close()  # the writes that it saw are not undone, and it would not report them again
            raise
        self._is_unchanged = not self._has_live_commands
        if self.draft != self._synced_draft:
            self._bytecode_cache.discard_distrusted(self._source_folders | _list_source_folders(self._differing))
            self._synced_draft = self.draft
        if self.draft or self._has_live_commands:
            self._bytecode_cache.distrust()
        if watcher:
            watcher.reset(path for path in written if isinstance(wanted[path], Folder))
        # Without the mount, a file could be written to unseen, through a hard link to it from elsewhere.
        elif self._mounted and not self._watcher and len(wanted) >= _FEWEST_WATCHED_FILES:
            self._watcher = WriteWatcher(self.path, (path for path in wanted if isinstance(wanted[path], Folder)))
        self._bytecode_cache.discard_for(written)

    def count_uncompiled(self, paths: Sequence[str]) -> int:
        """Return about how many of these modules have no bytecode."""
        return self._bytecode_cache.count_uncompiled(paths)

    def _collect_changes(self, since_ns: int, keep_scratch: bool) -> tuple[Draft, CapturedChanges]:
        collector = ChangeCollector(self.path, self._sync, self.snapshot, self.draft, self._originals, self.is_secret)
        # The command's bytecode would outlive it, and need not match its source.
        self._bytecode_cache.discard_since(since_ns, [".", *collector.folders])
        draft, changes, left = collector.collect(self.paths)
        if not keep_scratch:
            return draft, changes
        if left is not None:
            made = left - self._entries.keys() - self.snapshot.buffers.keys()
            self._scratch = frozenset(path for path in made if not self.is_secret(path))
            self._set_aside_images(left - made)
        # A database begins as an empty file, which is text.
        draft = Draft({path: change for path, change in draft.items() if path not in self._scratch})
        return draft, CapturedChanges(changes.kept, tuple(p for p in changes.dropped if p not in self._scratch))

    def _set_aside_images(self, paths: Iterable[str]) -> None:
        for path in filter(is_image_name, paths):
            if self._is_plain(path) and (self.path / path).is_file():
                (folder := self.home / "images-tmp").mkdir(exist_ok=True)
                self._redrawn[path] = (self.path / path).replace(folder / str(digest(os.fsencode(path))))


def _list_source_folders(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path.rpartition("/")[0] for path in paths if path.endswith(".py"))
