"""A scripted server on loopback that streams the Anthropic Messages API to the real SDK. It is not a model."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def propose(summary="Mended."):
    return call("propose", summary=summary)


def thinking(text):
    return {"type": "thinking", "thinking": text, "signature": f"signed:{text}"}


@dataclass
class Reply:
    """`fault` is one of: error-event, dropped, early-end, empty, bad-json, stall."""

    blocks: list
    stop: str | None = None
    fault: str | None = None


@dataclass
class Refusal:
    status: int
    message: str = "No."
    headers: dict = field(default_factory=dict)


class StandIn:
    KEY = "sk-dummy-key-for-tests"

    def __init__(self):
        self.requests = []
        self.sizes = []
        """Of each request, in characters."""
        self.complaints = []
        """What the real API would have refused."""
        self.stalled = threading.Event()
        self.closing = threading.Event()
        self._script = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"stand_in": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def will(self, *replies):
        """Each is a `Reply`, a `Refusal`, or a list of blocks and strings. The last is repeated."""
        self._script = [Reply(reply) if isinstance(reply, list) else reply for reply in replies]

    def next_reply(self):
        return self._script.pop(0) if len(self._script) > 1 else self._script[0]

    def told(self, request=-1):
        """The text of each block in a request's last message."""
        return [block.get("content") or block["text"] for block in self.requests[request]["messages"][-1]["content"]]


def _complaint(request):
    asked = []
    for index, message in enumerate(request["messages"]):
        blocks = message["content"]
        if message["role"] != ("user", "assistant")[index % 2]:
            return "roles must alternate"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "messages and text blocks must not be empty"
        if [block.get("tool_use_id") for block in blocks[: len(asked)]] != asked:
            return "each tool_use needs its tool_result at the start of the next message"
        if any(b["type"] == "thinking" and b != thinking(b["thinking"]) for b in blocks):
            return "a thinking block was changed"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
    return None if request["messages"][-1]["role"] == "user" else "the last message must be the user's"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    stand_in: StandIn

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        request, stand_in = json.loads(body), self.stand_in
        stand_in.requests.append(request)
        stand_in.sizes.append(len(body))
        if StandIn.KEY not in (
            self.headers["x-api-key"],
            (self.headers["authorization"] or "").removeprefix("Bearer "),
        ):
            reply = Refusal(401, "invalid x-api-key")
        elif complaint := _complaint(request):
            stand_in.complaints.append(complaint)
            reply = Refusal(400, complaint)
        else:
            reply = stand_in.next_reply()
        if isinstance(reply, Refusal):
            self._refuse(reply)
        else:
            self._stream(reply, request["model"], len(body) // 4)

    def _refuse(self, refusal):
        body = json.dumps({"type": "error", "error": {"type": "api_error", "message": refusal.message}}).encode()
        self._begin(
            refusal.status, {"content-type": "application/json", "content-length": len(body), **refusal.headers}
        )
        self.wfile.write(body)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, kind, **fields):
        data = f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _stream(self, reply, model, tokens):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        if reply.fault != "empty":
            usage = {"input_tokens": tokens, "output_tokens": 1}
            message = {
                "id": "msg",
                "type": "message",
                "role": "assistant",
                "model": model,
                "content": [],
                "usage": usage,
            }
            self._send("message_start", message=message)
            for index, block in enumerate(reply.blocks):
                self._send_block(index, {"type": "text", "text": block} if isinstance(block, str) else block, reply)
        if reply.fault == "stall":
            self.stand_in.stalled.set()
            self.stand_in.closing.wait(120)
        if reply.fault in ("dropped", "stall"):
            return
        if reply.fault == "error-event":
            self._send("error", error={"type": "overloaded_error", "message": "Overloaded"})
        elif reply.fault in (None, "bad-json"):
            uses_tools = any(isinstance(block, dict) and block["type"] == "tool_use" for block in reply.blocks)
            stop = reply.stop or ("tool_use" if uses_tools else "end_turn")
            self._send("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": 50})
            self._send("message_stop")
        self.wfile.write(b"0\r\n\r\n")

    def _send_block(self, index, block, reply):
        if block["type"] == "tool_use":
            start = {**block, "id": f"toolu_{len(self.stand_in.requests)}_{index}", "input": {}}
            text = "{]" if reply.fault == "bad-json" else json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(text)]
        elif block["type"] == "thinking":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            start = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        self._send("content_block_start", index=index, content_block=start)
        for delta in deltas:
            self._send("content_block_delta", index=index, delta=delta)
        self._send("content_block_stop", index=index)


def _pieces(text):
    size = max(16, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]
