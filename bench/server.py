"""A berm server of the benchmark's own, and a client that adds little time of its own."""

import contextlib
import json
import os
import shutil
import struct
import subprocess
import time
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path


class Server:
    def __init__(self, berm: Path, environment: dict[str, str], port: int) -> None:
        self.berm = berm
        self.environment = environment
        created = subprocess.check_output([berm, "key", "create", "bench", "--json"], env=environment)
        self.token = json.loads(created)["token"]
        self.connection = HTTPConnection("127.0.0.1", port)

    def call(self, method: str, path: str, body: object = None) -> dict[str, str]:
        self.connection.request(method, path, json.dumps(body) if body else None, {"X-API-Key": self.token})
        reply = self.connection.getresponse()
        text = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {text!r}")
        return dict(json.loads(text or "{}"))

    @contextlib.contextmanager
    def sandbox(self) -> Iterator[dict[str, str]]:
        created = self.call("POST", "/v2/sandboxes", {"templateID": "base", "timeout": 3600})
        try:
            yield created
        finally:
            self.call("DELETE", f"/sandboxes/{created['sandboxID']}")

    def start_request(self, sandbox: dict[str, str], argv: list[str]) -> bytes:
        """What E2B's SDKs send to run a command."""
        message = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False}).encode()
        head = (
            "POST /process.Process/Start HTTP/1.1\r\nHost: localhost\r\n"
            f"E2b-Sandbox-Id: {sandbox['sandboxID']}\r\nX-Access-Token: {sandbox['envdAccessToken']}\r\n"
            f"Content-Type: application/connect+json\r\nContent-Length: {5 + len(message)}\r\n\r\n"
        )
        return head.encode() + struct.pack(">BI", 0, len(message)) + message

    def run_command(self, request: bytes) -> None:
        """On the connection that made the sandbox."""
        self.connection.sock.sendall(request)
        reply = b""
        while not reply.endswith(b"\r\n0\r\n\r\n"):
            if not (more := self.connection.sock.recv(65536)):
                raise RuntimeError(f"the reply broke off: {reply!r}")
            reply += more
        if b'"exit status 0"' not in reply:
            raise RuntimeError(f"the command failed: {reply!r}")


@contextlib.contextmanager
def serving(programs: Path, images: Path, folder: Path, ca_file: Path, port: int) -> Iterator[Server]:
    """Under the default policy. `folder` must be on the images' filesystem."""
    shutil.copytree(images, folder / "state/images", copy_function=os.link)
    (folder / "config/policies").mkdir(parents=True)
    (folder / "config/policies/default.yaml").write_text("version: 1\n")
    settings = {"version": 1, "listen": f"127.0.0.1:{port}", "upstream": {"ca_file": str(ca_file)}}
    (folder / "config/berm.yaml").write_text(json.dumps(settings))
    environment = {"BERM_STATE": str(folder / "state"), "BERM_CONFIG": str(folder / "config")}
    launcher = subprocess.Popen([programs / "berm", "serve"], env=environment)
    try:
        while not (folder / "state/berm.sock").exists():
            if launcher.poll() is not None:
                raise RuntimeError("the server did not start")
            time.sleep(0.01)
        yield Server(programs / "berm", environment, port)
    finally:
        launcher.terminate()
        launcher.wait()
