"""Compares an editor's text with the file on disk, and works out the bytes that saving it would write."""

from proofmend.workspace.replace import replace
from proofmend.workspace.text import Text, with_line_ends

BOM = "\ufeff"


def same_text(a: str, b: str) -> bool:
    """Compare two texts, ignoring what editors change on opening a file: its BOM, line ends and final newline."""
    if a == b:
        return True
    a, b = (with_line_ends(text.removeprefix(BOM)).removesuffix("\n") for text in (a, b))
    return a == b


def bytes_if_saved(text: str, saved: bytes | None, name: str) -> bytes | None:
    """Return the bytes that saving `text` would write, or None if the file would stay as it is."""
    if saved is None:
        return Text("").encode(text, name) if text.strip() else None
    on_disk = Text.decode(saved, name)
    if same_text(text, on_disk.content):
        return None
    return on_disk.encode(replace(on_disk.content, (0, len(on_disk.content)), text.removeprefix(BOM)), name)
