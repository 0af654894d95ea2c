"""A package index on loopback, which serves wheels that are made on the spot."""

import base64
import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# A build back end that needs nothing, and tells the index that it has run.
BACK_END = """\
import urllib.request, pathlib, shutil
urllib.request.urlopen({url!r}).close()

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    wheel = next(pathlib.Path().glob("*.whl"))
    shutil.copy(wheel, wheel_directory)
    return wheel.name
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "back_end"\nbackend-path = ["."]\n'


def make_wheel(name, version, files, requires=(), extras=(), entry_points="", python=">=3"):
    info = f"{name}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nRequires-Python: {python}\n"]
    metadata += [*(f"Provides-Extra: {e}\n" for e in extras), *(f"Requires-Dist: {r}\n" for r in requires)]
    files = {
        **files,
        f"{info}/METADATA": "".join(metadata),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **({f"{info}/entry_points.txt": entry_points} if entry_points else {}),
    }
    record = "".join(f"{path},sha256={_digest(text)},{len(text)}\n" for path, text in files.items())
    with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
        for path, text in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}.items():
            wheel.writestr(zipfile.ZipInfo(path), text)
    return f"{name}-{version}-py3-none-any.whl", data.getvalue()


def _digest(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


class PackageIndex(ThreadingHTTPServer):
    """`requests` are the paths that were asked for. With a `password`, the user `ann` has to give it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.password = {}, [], None
        self.on_request = lambda: None
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}/simple"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def publish(self, name, version, code="", **metadata):
        file, data = make_wheel(name, version, {f"{name}/__init__.py": f"VERSION = {version!r}\n{code}"}, **metadata)
        self.files[file] = data

    def publish_source(self, name, version):
        """Publish a package without a wheel. `has_seen_a_build` tells whether its code has run."""
        wheel, data = make_wheel(name, version, {f"{name}.py": f"VERSION = {version!r}\n"})
        files = {"back_end.py": self.back_end.encode(), "pyproject.toml": BUILD_SYSTEM.encode(), wheel: data}
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for path, content in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size, member.mtime = len(content), 10**9
                archive.addfile(member, io.BytesIO(content))
        self.files[f"{name}-{version}.tar.gz"] = packed.getvalue()

    @property
    def back_end(self):
        return BACK_END.format(url=f"http://{self.host}/built")

    @property
    def has_seen_a_build(self):
        return "/built" in self.requests


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.strip("/").rpartition("/")[2]
        index.requests.append(self.path)
        index.on_request()
        login = "Basic " + base64.b64encode(f"ann:{index.password}".encode()).decode()
        links = [
            f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
            for file, data in index.files.items()
            if file.partition("-")[0] == name.replace("-", "_")
        ]
        if index.password and self.headers["Authorization"] != login:
            self._reply(401)
        elif name in index.files:
            self._reply(200, index.files[name], "application/octet-stream")
        else:
            self._reply(200 if links or name == "built" else 404, f"<!DOCTYPE html>{''.join(links)}".encode())

    do_HEAD = do_GET  # noqa: N815

    def _reply(self, status, body=b"", kind="text/html"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
