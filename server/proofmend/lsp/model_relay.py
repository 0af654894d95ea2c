"""Calls the editor's own language models, for a client that has said in its handshake that it has some."""

import asyncio
import secrets
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from proofmend.core.errors import ProviderError
from proofmend.lsp import protocol
from proofmend.lsp.editor import Editor
from proofmend.session_api.relay import EditorModel, PartCallback, RelayedOutcome, RelayedRequest

_SECONDS_TO_LIST = 60


async def list_models(editor: Editor) -> tuple[EditorModel, ...] | None:
    if not editor.has_models:
        return None
    try:
        async with asyncio.timeout(_SECONDS_TO_LIST):
            answer = await _send(editor, protocol.LIST_MODELS, secrets.token_hex(8), {})
    except TimeoutError:
        message = f"VS Code did not list its models within {_SECONDS_TO_LIST} s."
        raise ProviderError("provider-unavailable", message, "Try again when it is less busy.") from None
    return tuple(protocol.ModelList.model_validate(answer).models)


async def call_model(editor: Editor, request: RelayedRequest, on_part: PartCallback) -> RelayedOutcome:
    """Send the request. The client sends each part of the reply as `proofmend/modelPart`, and then answers."""
    call = secrets.token_hex(8)
    editor.model_calls[call] = on_part
    try:
        answer = await _send(
            editor, protocol.CALL_MODEL, call, protocol.ModelCall(id=call, request=request).model_dump()
        )
    finally:
        del editor.model_calls[call]
    return protocol.ModelCallResult.model_validate(answer).outcome


async def pass_on_part(editor: Editor, params: protocol.ModelPart) -> protocol.Empty:
    if on_part := editor.model_calls.get(params.id):  # the call may just have been cancelled
        on_part(params.part)
    return protocol.Empty()


async def _send(editor: Editor, method: str, request_id: str, params: dict[str, Any]) -> object:
    """Return the client's answer. If the wait is cancelled, the client is told to stop too."""
    try:
        return await editor.server.protocol.send_request_async(method, params, request_id)
    except JsonRpcException as error:
        message = f"VS Code could not reach its models ({error.message})."
        raise ProviderError("provider-error", message, "Try again, or reload the window.") from None
    except asyncio.CancelledError:
        editor.server.protocol.notify(types.CANCEL_REQUEST, types.CancelParams(request_id))
        raise
