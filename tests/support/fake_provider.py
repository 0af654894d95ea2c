"""A scripted server on loopback that streams the providers' APIs to the real clients. It is not a model."""

import base64
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import anthropic_api, openai_api, responses_api
from tests.support.images import open_base64


def call(name, /, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


def run(command, **options):
    return call("run_command", command=command, **options)


def propose(summary="Mended."):
    return call("propose", summary=summary)


def thinking(text):
    return {"type": "thinking", "thinking": text}


def searching(name, query):
    return {"type": "server_tool_use", "id": name, "name": "web_search", "input": {"query": query}}


def found(name, *urls, error=None):
    pages = [{"type": "web_search_result", "url": u, "title": "A page", "encrypted_content": "c2VhbGVk"} for u in urls]
    failure = {"type": "web_search_tool_result_error", "error_code": error}
    return {"type": "web_search_tool_result", "tool_use_id": name, "content": failure if error else pages}


def citing(text, url):
    citation = {"type": "web_search_result_location", "url": url, "cited_text": text, "encrypted_index": "aQ=="}
    return {"type": "text", "text": text, "citations": [citation]}


@dataclass
class Reply:
    """A block can also be a function, which is called when the stream has come that far.

    `fault` is one of: error-event, dropped, early-end, empty, bad-json, half-json, no-usage, stall.
    """

    blocks: list
    stop: str | None = None
    fault: str | None = None
    cached: int = 0
    searches: int = 0
    stop_details: dict | None = None
    error: dict | None = None
    """What an error-event says, if not that the provider is overloaded."""


@dataclass
class Refusal:
    status: int
    message: str | dict | bytes = "No."
    """A dict is the whole error, and bytes are a web page."""
    headers: dict = field(default_factory=dict)


def _api_of(request):
    path = request["path"].partition("?")[0]
    if path.endswith("/responses"):
        return responses_api
    return openai_api if path.endswith("/chat/completions") else anthropic_api


class FakeProvider:
    KEY = "sk-dummy-key-for-tests"

    def __init__(self):
        self.requests = []
        self.summaries = []
        """The requests without tools, which are answered with `summary`."""
        self.summary = ["A summary."]
        self.keys = []
        """The key that came with each request."""
        self.sizes = []
        """Of each request, in characters. Four count as a token."""
        self.window = 200_000
        self.models = []
        """The names that it lists."""
        self.is_open = False
        """It takes a request without a key, as a local server does."""
        self.overflows = 0
        self.text_only = {}
        """For each model that takes no images, the `Refusal` with which it says so."""
        self.complaints = []
        """What else the real API would have refused."""
        self.stalled = threading.Event()
        self.closing = threading.Event()
        self._script = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"provider": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def will(self, *replies):
        """Each is a `Reply`, a `Refusal`, a list of blocks and strings, or a function from the request to one of those.

        The last is repeated.
        """
        self._script = list(replies)

    def reply_to(self, request, size):
        (self.requests if request.get("tools") else self.summaries).append(request)
        self.sizes.append(size)
        if images := _api_of(request).images(request):
            if refusal := self.text_only.get(request.get("model")):
                return refusal
            if not all(open_base64(data) for _, data in images):
                return Refusal(400, "Could not process image")
        if size // 4 > self.window:
            self.overflows += 1
            return Refusal(400, f"prompt is too long: {size // 4} tokens > {self.window} maximum")
        reply = self.summary
        if request.get("tools"):
            reply = self._script.pop(0) if len(self._script) > 1 else self._script[0]
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, list) else reply

    def told(self, request=-1):
        """The text of each block in a request's last message."""
        return [block.get("content") or block["text"] for block in self.requests[request]["messages"][-1]["content"]]

    def images(self, request=-1):
        """The bytes of each image in a request."""
        return [base64.b64decode(data) for _, data in _api_of(self.requests[request]).images(self.requests[request])]

    def offered(self, request=-1):
        return {tool["name"] for tool in self.requests[request]["tools"]}


def _size_of_image(data):
    """An image counts by its pixels, and here as that many characters."""
    return 4 * min(image.width * image.height // 750, 1600) if (image := open_base64(data)) else 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    provider: FakeProvider

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        is_known = self.path.endswith("/models") and self.headers["authorization"] == f"Bearer {FakeProvider.KEY}"
        is_known |= self.provider.is_open
        self._send_json(200 if is_known else 404, {"data": [{"id": name} for name in self.provider.models]})

    def do_POST(self):
        with suppress(ConnectionError):  # the client was killed, or has given up
            body = self.rfile.read(length := int(self.headers["content-length"]))
            if self.path.endswith("/token"):  # Google's or Anthropic's, for a client that signs in first
                self._send_json(200, {"access_token": FakeProvider.KEY, "expires_in": 3600})
            elif len(body) == length:
                self._answer(json.loads(body) | {"path": self.path}, length)

    def _answer(self, request, size):
        provider, api = self.provider, _api_of(request)
        key = self.headers["x-api-key"] or (self.headers["authorization"] or "").removeprefix("Bearer ")
        provider.keys.append(key)
        if key != FakeProvider.KEY and not (provider.is_open and not key):
            provider.requests.append(request)
            reply = Refusal(401, "invalid x-api-key")
        elif complaint := api.complaint(request):
            provider.complaints.append(complaint)
            reply = Refusal(400, complaint)
        else:
            size += sum(_size_of_image(data) - len(data) for _, data in api.images(request))
            reply = provider.reply_to(request, size)
        if isinstance(reply, Refusal) and isinstance(reply.message, bytes):
            self._begin(reply.status, {"content-type": "text/html", "content-length": len(reply.message)})
            self.wfile.write(reply.message)
            return
        if isinstance(reply, Refusal):
            error = (
                reply.message if isinstance(reply.message, dict) else {"type": "api_error", "message": reply.message}
            )
            self._send_json(reply.status, {"type": "error", "error": error}, reply.headers)
            return
        headers = responses_api.headers(request) if api is responses_api else {}
        self._begin(200, {"content-type": api.content_type(request), "transfer-encoding": "chunked", **headers})
        for data in api.stream(request, reply, size // 4, len(provider.sizes)):
            self._chunk(data)
        if reply.fault == "stall":
            provider.stalled.set()
            while not provider.closing.wait(0.05):
                self._chunk(api.PING)
        elif reply.fault != "dropped":
            self._chunk(b"")

    def _send_json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self._begin(status, {"content-type": "application/json", "content-length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def sign_in_on_disk(tmp_path):
    """Leave what `ant auth login` does, and return its folder."""
    files = {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": FakeProvider.KEY},
    }
    (home := tmp_path / "anthropic").mkdir(0o700)
    for folder, content in files.items():
        (home / folder).mkdir(0o700)
        (file := home / folder / "default.json").touch(0o600)
        file.write_text(json.dumps(content))
    return home
