"""What the real docker client makes of our flags, as seen by a server of the test's own in the engine's place."""

import json
import os
import socketserver
import tempfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from proofmend.core.errors import SetupError
from proofmend.core.settings import Settings
from proofmend.sandbox.backend import AccessPolicy
from proofmend.sandbox.backends.container import Container, find_engine
from proofmend.sandbox.process import Limits, run_process
from tests.support.programs import needs
from tests.support.repository import program

ANSWERS = {
    "_ping": {},
    "info": {"NCPU": 8, "MemoryLimit": True, "CpuCfsQuota": True, "PidsLimit": True},
    "images/shop:1/json": {"Id": "sha256:" + "5e" * 32, "Config": {"Env": ["PATH=/opt/bin", "OPTIONS=a=b"]}},
}


class Api(BaseHTTPRequestHandler):
    def answer(self):
        path, body = self.path.partition("?")[0], self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append((self.command, self.path, json.loads(body or "null")))
        found = next((value for end, value in ANSWERS.items() if path.endswith(f"/{end}")), None)
        self.send_response(404 if found is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Api-Version", "1.47")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(json.dumps(found or {"message": "No such container or image"}).encode())

    do_GET = do_HEAD = do_POST = do_DELETE = answer  # noqa: N815

    def log_message(self, *arguments):
        pass


@pytest.fixture
def heard(monkeypatch):
    needs("docker")
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/api", Api) as server:
        for name in [name for name in os.environ if name.startswith("DOCKER_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/api")
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        server.heard = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.heard
        server.shutdown()


async def test_the_real_client_asks_for_a_confined_container_and_then_removes_it(heard, tmp_path):
    engine = await find_engine("docker")
    image = await engine.image("shop:1")
    assert image.variables == {"PATH": "/opt/bin", "OPTIONS": "a=b"}
    project, shadow = tmp_path / 'my, "odd": project', tmp_path / "shadow"
    view = AccessPolicy(project, shadow, project, tmp_path, variables={"DATABASE_PASSWORD": "hunter2hunter2"})
    async with Container(engine, image, Settings(max_memory=512, max_processes=10)).launch(["true"], view) as launch:
        await run_process(launch.argv, tmp_path, launch.env, Limits(60, Settings(), tmp_path))

    ((where, asked),) = [(path, body) for method, path, body in heard if method == "POST"]
    host = asked["HostConfig"]
    assert (asked["Image"], asked["User"]) == (image.id, f"{os.getuid()}:{os.getgid()}")
    assert (host["NetworkMode"], host["CapDrop"], host["ReadonlyRootfs"]) == ("none", ["ALL"], True)
    assert (host["Memory"], host["MemorySwap"], host["PidsLimit"], host["NanoCpus"]) == (2**29, 2**29, 80, 7 * 10**9)
    assert [(m["Source"], m["Target"]) for m in host["Mounts"] if not m.get("ReadOnly")] == [
        (str(shadow), str(project))
    ]
    assert "hunter2" not in f"{asked}{launch.argv}{launch.env}"
    method, path, _ = heard[-1]
    assert (method, path.partition("/containers/")[2]) == ("DELETE", f"{where.partition('name=')[2]}?force=1&v=1")


async def test_an_image_that_the_real_client_does_not_find_is_not_pulled(heard):
    with pytest.raises(SetupError, match="docker pull shop:2"):
        await (await find_engine("docker")).image("shop:2")
    assert "POST" not in [method for method, _, _ in heard]


@pytest.mark.parametrize(
    ("is_podman", "is_rootless", "flags"),
    [
        (False, False, ["--user=1001:1002"]),
        (False, True, ["--user=0:0"]),
        (True, False, ["--user=1001:1002"]),
        (True, True, ["--userns=keep-id", "--user=1001:1002"]),
    ],
)
async def test_each_kind_of_engine_writes_files_as_the_user(
    heard, tmp_path, monkeypatch, is_podman, is_rootless, flags
):
    engine = await find_engine("docker")
    image = await engine.image("shop:1")
    monkeypatch.setattr("os.getuid", lambda: 1001)
    monkeypatch.setattr("os.getgid", lambda: 1002)
    engine = replace(engine, program="true", is_podman=is_podman, is_rootless=is_rootless)
    async with Container(engine, image, Settings()).launch([], AccessPolicy(*[tmp_path] * 4)) as launch:
        assert [word for word in launch.argv if word.startswith("--user")] == flags


@pytest.mark.parametrize("indent", [None, 2])
async def test_a_podman_before_4_is_called_too_old(tmp_path, monkeypatch, indent):
    def install(version):
        info = {"host": {"cpus": 2, "security": {"rootless": True}}, "version": {"Version": version}}
        program(tmp_path / "bin/podman", f"echo A warning >&2; echo '{json.dumps(info, indent=indent)}'")

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    install("3.4.4")
    with pytest.raises(SetupError, match=r"Podman 3\.4\.4 is too old"):
        await find_engine("podman")
    install("4.0.0")
    assert (await find_engine("podman")).is_podman
