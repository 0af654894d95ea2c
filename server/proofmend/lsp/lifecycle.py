"""The parts of LSP's lifecycle that pygls leaves out: answering every request, and ending with the editor."""

import asyncio
import logging
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest, JsonRpcServerNotInitialized
from pygls.protocol import LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage

_POLL_SECONDS = 3
_logger = logging.getLogger(__name__)


class AnsweringProtocol(LanguageServerProtocol):
    """A protocol that answers every request, even a malformed one, or one before `initialize` or after `shutdown`."""

    def receive(self, content: object) -> None:
        """Handle the JSON of one frame, whatever it is."""
        if not isinstance(content, dict) or "jsonrpc" not in content:
            request = content.get("id") if isinstance(content, dict) and "method" in content else None
            self.refuse(request, JsonRpcInvalidRequest("This is not a JSON-RPC message."))
            return
        try:
            self.handle_message(self.structure_message(content))
        except Exception as error:
            _logger.exception("A message could not be handled.")
            self._server.report_server_error(error, JsonRpcException)

    def refuse(self, request: object, error: JsonRpcException) -> None:
        """Answer with an error. `request` is the id, or None if that could not be read."""
        self._send_data({"jsonrpc": "2.0", "id": request, "error": {"code": error.code, "message": error.message}})

    def structure_message(self, data: dict[str, Any]) -> Any:
        if "jsonrpc" in data and "method" in data:
            data.setdefault("params", None)
        try:
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" not in data:
                raise
            if "method" in data:
                self._send_response(data["id"], error=error.to_response_error())
            else:  # a malformed answer to a request of ours
                self._handle_response(data["id"], error=error.to_response_error())
            return None

    def handle_message(self, message: RPCMessage | None) -> None:
        if message is None:
            return
        if not (refusal := self._refusal(getattr(message, "method", None))):
            super().handle_message(message)
        elif hasattr(message, "id"):
            self._send_response(message.id, error=refusal.to_response_error())

    def _refusal(self, method: str | None) -> JsonRpcException | None:
        if method in (None, types.EXIT):
            return None
        if self._shutdown:
            return JsonRpcInvalidRequest("The server has been shut down.")
        if self._workspace is None:
            return None if method == types.INITIALIZE else JsonRpcServerNotInitialized("Send initialize first.")
        return JsonRpcInvalidRequest("The server is initialized already.") if method == types.INITIALIZE else None


async def wait_for_editor_exit(process_id: int | None) -> bool:
    """Wait for the editor's process to end, and return True. Return False at once if that did not start us.

    From inside a container the editor cannot be seen, and its id may be another process's.
    """
    import psutil

    editor = next((parent for parent in psutil.Process().parents() if parent.pid == process_id), None)
    while editor and editor.is_running():  # noqa: ASYNC110 (there is no event for it)
        await asyncio.sleep(_POLL_SECONDS)
    return editor is not None
