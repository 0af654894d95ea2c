"""An editor that only times a server's answers. It has no LSP library, whose cost would hide the server's."""

import itertools
import json
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

_TIMEOUT_SECONDS = 300


class TimedEditor:
    """Starts a server, speaks LSP to it, and notes when each answer comes."""

    def __init__(self, command: Sequence[str], root: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.started = time.perf_counter()
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[tuple[float, Any]]] = {}
        self._writing = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        folders = [{"uri": self.root.as_uri(), "name": "project"}]
        capabilities = {"window": {"workDoneProgress": True}}
        self.request("initialize", {"processId": None, "capabilities": capabilities, "workspaceFolders": folders})
        self.notify("initialized", {})
        return self

    def __exit__(self, *error: object) -> None:
        self.process.terminate()
        self.process.wait()

    @property
    def age(self) -> float:
        return time.perf_counter() - self.started

    def start(self, method: str, params: object) -> Future[tuple[float, Any]]:
        """Send a request. The future gives the time at which the answer's last byte came, and its result."""
        self._waiting[number := next(self._numbers)] = future = Future()
        self._send({"id": number, "method": method, "params": params})
        return future

    def request(self, method: str, params: object) -> tuple[float, Any]:
        """Send a request, and return the seconds that it took and its result."""
        sent = time.perf_counter()
        answered, result = self.start(method, params).result(_TIMEOUT_SECONDS)
        return answered - sent, result

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    def command(self, name: str, **argument: object) -> Future[tuple[float, Any]]:
        return self.start("workspace/executeCommand", {"command": f"proofmend.{name}", "arguments": [argument]})

    def configure(self, **settings: object) -> None:
        self.notify("workspace/didChangeConfiguration", {"settings": {"proofmend": {"compareBudget": 0, **settings}}})

    def document(self, path: str) -> dict[str, str]:
        return {"uri": (self.root / path).as_uri()}

    def open(self, path: str) -> None:
        item = {**self.document(path), "languageId": "python", "version": 0, "text": (self.root / path).read_text()}
        self.notify("textDocument/didOpen", {"textDocument": item})

    def replace_line(self, path: str, line: int, text: str) -> None:
        span = {"start": {"line": line, "character": 0}, "end": {"line": line + 1, "character": 0}}
        document = {**self.document(path), "version": next(self._numbers)}
        change = {"range": span, "text": f"{text}\n"}
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [change]})

    def _send(self, message: Mapping[str, object]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def _listen(self) -> None:
        output = self.process.stdout
        while header := output.readline():
            while output.readline().strip():
                pass
            body, came = output.read(int(header.split()[1])), time.perf_counter()
            message = json.loads(body)
            if "method" not in message:
                future = self._waiting.pop(message["id"])
                if "error" in message:
                    future.set_exception(RuntimeError(message["error"]))
                else:
                    future.set_result((came, message["result"]))
            elif "id" in message:
                result = {"success": True} if message["method"] == "window/showDocument" else None
                self._send({"id": message["id"], "result": result})
