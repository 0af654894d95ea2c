"""The part of the server that runs tasks. It takes as long to import as all the rest, so it is loaded afterwards."""

from proofmend.lsp.commands import Commands
from proofmend.lsp.diagnostics import DiagnosticsPublisher
from proofmend.lsp.editor import Editor
from proofmend.lsp.operations import Operations
from proofmend.lsp.panel import Panel
from proofmend.lsp.reviews import Reviews


class Services:
    def __init__(self, editor: Editor, board: DiagnosticsPublisher) -> None:
        self.calls = Operations(editor)
        reviews = Reviews(editor, board)
        self.commands = Commands(editor, board, self.calls, reviews)
        self.panel = Panel(editor, self.calls, self.commands, reviews)
