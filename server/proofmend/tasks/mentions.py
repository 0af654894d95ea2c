"""Turns what the user points at into text and images for the model: their selection, and each file or symbol."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path, PurePosixPath

from proofmend.analysis.imports import module_parts
from proofmend.analysis.source import Source, source_of
from proofmend.core.cancel import run_in_thread
from proofmend.core.errors import SetupError
from proofmend.core.events import Focus, ModelInputAdded, Notice, Started
from proofmend.core.images import LARGEST_FILE, Image, image_format, is_image_name, prepare_image
from proofmend.core.messages import ImagePart
from proofmend.core.secrets import Redactor
from proofmend.core.text import format_list, truncate_middle
from proofmend.diagnosis.excerpts import numbered
from proofmend.shadow.shadow import Shadow
from proofmend.tasks.mention_syntax import Mention, find_mentions, locate
from proofmend.tasks.outside_files import is_kept_from_model, read_outside_file
from proofmend.tasks.pasted_images import find_pasted_image
from proofmend.tasks.turn import Turn
from proofmend.workspace.paths import PathError
from proofmend.workspace.text import NotTextError, Text

_MOST_MENTIONS = 30
_MOST_IMAGES = 10
_MOST_MATCHES = 3
_MOST_LISTED = 100
_AROUND_A_LINE = 20
_LOG_ENDINGS = (".log", ".txt", ".out")
_LONGEST_LOG = 2_000_000


@dataclass(frozen=True)
class UserMessage:
    """A message whose mentions are to be resolved."""

    text: str
    typed: str
    """The part that the user wrote. The rest, such as a repository's command file, cannot attach an outside file."""
    focus: Focus | None = None

    @classmethod
    def of(cls, request: Started) -> "UserMessage":
        arguments = "".join(request.slash_command.split(maxsplit=1)[1:])
        return cls(request.text, request.own_words or arguments, request.focus)


@dataclass(frozen=True)
class ResolvedMentions:
    """What the user has pointed at, for the model."""

    text: str
    files: list[str]
    """The project's files that the text quotes from."""
    images: tuple[ImagePart, ...]
    outside_files: Mapping[str, str]
    """The blob that holds each text from outside the project whole, by its path and lines."""

    def attach_to(self, text: str) -> ModelInputAdded:
        """Return the input for the model that has these attachments. `text` is to include `self.text`."""
        return ModelInputAdded(text, images=self.images, outside_files=self.outside_files)


async def resolve_mentions(turn: Turn, shadow: Shadow, message: UserMessage, characters: int) -> ResolvedMentions:
    """Return what a message points at, in about so many characters. The user is told of all that is not attached."""
    resolver = _Resolver(shadow, turn.redact, turn.conversation.put_blob)
    text = await run_in_thread(resolver.resolve, message, characters)
    for notice in resolver.notices:
        turn.emit(Notice(notice))
    images = tuple(image.store(turn.conversation.put_blob) for image in resolver.images.values())
    files = list(dict.fromkeys(path for path, _ in resolver.places))
    return ResolvedMentions(text, files, images, resolver.outside_blobs)


def read_mentioned_logs(shadow: Shadow, message: UserMessage) -> list[str]:
    """Return the text of each mentioned file that may be a log. Of a long one it is the end, where the report is."""
    logs: dict[str | Path, bytes] = {}
    for mention in _list_mentions(message)[:_MOST_MENTIONS]:
        if not mention.name.endswith(_LOG_ENDINGS):
            continue
        if isinstance(place := _place_of(shadow, mention), str):
            logs |= {path: shadow.read(path) or b"" for path in _find_files(shadow, place)}
        elif mention.is_typed:
            with suppress(SetupError):
                logs[place] = read_outside_file(place, shadow)
    return [data[-_LONGEST_LOG:].decode(errors="replace") for data in logs.values()]


class _Resolver:
    """Collects the files, images and notices for one message."""

    def __init__(self, shadow: Shadow, redact: Redactor, put_blob: Callable[[bytes], str]) -> None:
        self.places: dict[tuple[str, range | None], str] = {}
        """The title for each piece of the project that is quoted."""
        self.images: dict[str, Image] = {}
        self.outside_blobs: dict[str, str] = {}
        self.notices: list[str] = []
        self._shadow = shadow
        self._redact = redact
        self._put_blob = put_blob
        self._outside: dict[tuple[Path, range | None], Source] = {}
        self._remarks: list[str] = []
        self._unknown: list[str] = []

    def resolve(self, message: UserMessage, characters: int) -> str:
        if (focus := message.focus) and focus.path in self._shadow.paths:
            if focus.first:
                lines = range(focus.first, (focus.last or focus.first) + 1)
                self.places[focus.path, lines] = "The user's selection in "
            else:
                self._remarks.append(f"The user has {focus.path} open.")
        mentions = _list_mentions(message)
        if any(mention.is_typed for mention in mentions[_MOST_MENTIONS:]):
            self.notices.append(f"Only the first {_MOST_MENTIONS} mentions of a message are attached.")
        for mention in mentions[:_MOST_MENTIONS]:
            try:
                if pasted := find_pasted_image(mention.name):
                    self._add_pasted(pasted)
                elif isinstance(place := _place_of(self._shadow, mention), str):
                    self._add_own(place, mention)
                else:
                    self._add_outside(place, mention)
            except SetupError as error:
                self.notices.append(f"Not attached: {error}")
                self._remarks.append(f"Not attached: {error.message}")
        self._note_passed_over(message)
        if self._unknown:
            self.notices.append(
                f"There is no file {format_list(self._unknown)} in the project, or it may hold secrets."
            )
        return "\n\n".join([*self._remarks, *self._quote(characters)])

    def _note_passed_over(self, message: UserMessage) -> None:
        """Tell the user how to attach each outside file that a sentence only names. A program is not meant."""
        attached = {path for path, _ in self._outside}
        named = (mention for mention in find_mentions(message.typed) if not mention.is_meant_to_attach)
        for mention in islice(named, _MOST_MENTIONS):
            place = _place_of(self._shadow, mention)
            if isinstance(place, str) or place in attached or not os.path.isfile(place):
                continue
            if not (os.access(place, os.X_OK) and not place.suffix) and not is_kept_from_model(place, self._shadow):
                self.notices.append(f"{place} is not attached. To let the model read it, put @ before its path.")

    def _add_pasted(self, file: Path) -> None:
        """Its name is a digest that no other text can hold, so it counts even in the midst of pasted output."""
        try:
            self._add_image(file.name, file.read_bytes())
        except OSError:
            raise SetupError("bad-image", f"{file.name} is no longer stored.", "Paste the image again.") from None

    def _add_own(self, name: str, mention: Mention) -> None:
        shadow = self._shadow
        if is_image_name(name):
            paths = [name] if (data := shadow.read_image(name, LARGEST_FILE)) else _find_files(shadow, name)
            for path in paths:
                self._add_image(path, data or shadow.read_image(path, LARGEST_FILE) or b"")
            self._unknown += [name] if not paths and mention.form == "at" else []
        elif files := _find_files(shadow, name):
            self.places |= {(path, _line_range(mention)): "" for path in files}
        elif inside := [path for path in shadow.paths if PurePosixPath(path).is_relative_to(name)]:
            self._remarks.append(f"{name} holds {format_list(inside, _MOST_LISTED)}.")
        elif symbols := list(islice(_find_symbols(shadow, name), _MOST_MATCHES)):
            self.places |= dict.fromkeys(symbols, "")
        elif mention.form == "at" and ("/" in mention.name or name.endswith(".py")):
            self._unknown.append(name)

    def _add_outside(self, path: Path, mention: Mention) -> None:
        if not mention.is_typed:
            if os.path.isfile(path):
                why = "it is outside the project, and the mention is in pasted output or in text that you did not type"
                self.notices.append(f"{path} is not attached: {why}. Mention it in a paragraph of your own.")
        elif os.path.isdir(path):
            if mention.form == "at":
                self._list_outside_folder(path)
        elif os.path.exists(path) or mention.form == "at" or (mention.form == "dropped" and is_image_name(path.name)):
            data = read_outside_file(path, self._shadow)
            if is_image_name(path.name) or image_format(data):
                self._add_image(str(path), data)
            else:
                self._outside[path, _line_range(mention)] = Source(self._redact(_decode(data, path)))
            self.notices.append(f"Attached from outside the project: {path}")

    def _list_outside_folder(self, folder: Path) -> None:
        try:
            paths = sorted(islice(folder.iterdir(), 10 * _MOST_LISTED))
        except OSError as error:
            raise SetupError("bad-path", f"{folder} cannot be read: {error.strerror}.") from None
        names = [path.name for path in paths if not is_kept_from_model(path, self._shadow)]
        listed = format_list(names, _MOST_LISTED) or "nothing that you may see"
        self._remarks.append(f"{folder} holds {listed}. You can read only the files that the user mentions there.")
        self.notices.append(f"{folder} is outside the project, so only its list of names is attached.")

    def _add_image(self, name: str, data: bytes) -> None:
        if name not in self.images and len(self.images) == _MOST_IMAGES:
            message = f"{name} is over the limit of {_MOST_IMAGES} images in a message."
            raise SetupError("bad-image", message, "Send it in the next one.")
        self.images[name] = prepare_image(data, name)

    def _quote(self, characters: int) -> Iterator[str]:
        share = characters // max(1, len(self.places) + len(self._outside))
        for (path, lines), title in self.places.items():
            body = _number_lines(source_of(self._shadow.read(path)), lines)
            yield f"# {title}{path}\n{truncate_middle(body, share)}"
        for (file, lines), source in self._outside.items():
            yield self._quote_outside(file, lines, source, share)

    def _quote_outside(self, file: Path, lines: range | None, source: Source, characters: int) -> str:
        """Return the quotation, and store the text. The model's tools cannot read the file, but can read that copy."""
        numbers = _clip(lines, source)
        name = f"{file}:{numbers[0]}-{numbers[-1]}" if lines and numbers else str(file)
        text = "\n".join(line.rstrip("\r\n") for line in source.lines[numbers.start - 1 : numbers.stop - 1])
        self.outside_blobs[name] = blob = self._put_blob(text.encode(errors="replace"))
        title = f'# {name}, from outside the project. Only read_output has it, under the name "{blob}"'
        return f"{title}\n{truncate_middle(_number_lines(source, lines), characters)}"


def _list_mentions(message: UserMessage) -> list[Mention]:
    """Return the distinct mentions. Only those in the user's own words count as typed, or as dropped at all."""
    own = [mention for mention in find_mentions(message.typed) if mention.is_meant_to_attach]
    typed = [mention for mention in own if mention.is_typed]
    others = (replace(mention, is_typed=False) for mention in find_mentions(message.text) if mention.form == "at")
    distinct: dict[object, Mention] = {}
    for mention in (*typed, *own, *others):
        distinct.setdefault((mention.name, mention.first, mention.last), mention)
    return list(distinct.values())


def _place_of(shadow: Shadow, mention: Mention) -> str | Path:
    """Return a name in the project, or else the path of what is outside it.

    A path that is written as one in the project stays there, so a repository's link cannot lead the user out of it.
    """
    if not mention.is_absolute_or_above:
        return mention.name
    root = shadow.snapshot.root
    path = locate(mention.name, root)
    inner = next((each for each in (path, Path(os.path.realpath(path))) if each.is_relative_to(root)), None)
    return inner.relative_to(root).as_posix() if inner else path


def _decode(data: bytes, path: Path) -> str:
    try:
        return Text.decode(data, str(path)).content
    except NotTextError:
        if b"\0" in data or data.startswith(b"%PDF"):
            raise NotTextError(f"{path} is neither text nor an image.", "Convert it to one of those.") from None
        return data.decode(errors="replace")


def _find_files(shadow: Shadow, name: str) -> list[str]:
    try:
        if (path := shadow.resolve(name)) in shadow.paths:
            return [path]
        if path.endswith(_LOG_ENDINGS) and not shadow.is_secret(path) and shadow.read(path):  # git often ignores logs
            return [path]
    except PathError:
        return []
    return [path for path in shadow.paths if path.endswith(f"/{name}")][:_MOST_MATCHES]


def _line_range(mention: Mention) -> range | None:
    if mention.first is None:
        return None
    if mention.last is None:
        return range(mention.first - _AROUND_A_LINE, mention.first + _AROUND_A_LINE + 1)
    return range(mention.first, mention.last + 1)


def _find_symbols(shadow: Shadow, name: str) -> Iterator[tuple[str, range]]:
    """Yield the file and lines of each definition whose full name, such as shop.cart.Cart.total, ends in `name`."""
    last = re.escape(name.rpartition(".")[2].encode())
    defines = re.compile(rb"(?m)(?:def|class) +%s\b|^%s *[:=]" % (last, last))
    for path in shadow.paths:
        if path.endswith(".py") and (match := defines.search(data := shadow.read(path) or b"")):
            source, module = source_of(data), ".".join(("", *module_parts(path)))
            for found in source.definitions:
                if f"{module}.{found.name}".endswith(f".{name}"):
                    yield path, found.lines
            is_variable = match[0].endswith((b":", b"=")) and f"{module}.{name.rpartition('.')[2]}".endswith(f".{name}")
            if is_variable and (statement := source.statement_at(data.count(b"\n", 0, match.start()) + 1)):
                yield path, range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)


def _clip(lines: range | None, source: Source) -> range:
    whole = range(1, len(source.lines) + 1)
    return whole if lines is None else range(max(1, lines.start), max(1, min(lines.stop, whole.stop)))


def _number_lines(source: Source, lines: range | None) -> str:
    shown = (numbered(source, number, longest=2000) for number in _clip(lines, source))
    return "\n".join(shown) or "(there is no text there)"
